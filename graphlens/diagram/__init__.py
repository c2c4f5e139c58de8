"""What to show (tree, view, scene), how it looks (dot), and where it goes (layout, svg)."""
