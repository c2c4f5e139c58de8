"""How b's graph and weights differ from a's."""
