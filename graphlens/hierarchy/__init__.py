"""A model's nodes as a tree of groups: its graphs, its scopes, and segments of long node lists."""
