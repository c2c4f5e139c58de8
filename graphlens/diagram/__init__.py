"""Diagrams. A view says which groups are open, a scene lists its cards and links, and Graphviz lays that out as SVG."""
