"""A comparison as text, tables and a plot."""
