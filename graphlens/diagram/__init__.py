"""What to show (outline, view, scene), how it looks (dot), and where it goes (layout, svg)."""
