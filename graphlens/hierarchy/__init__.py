"""A model's nodes as a tree of groups: its graphs, scopes and repeated blocks, and what each of them costs."""
