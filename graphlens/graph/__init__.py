"""The format-free core: nodes, their output slots, and the names that lead to them."""
