"""The regions between the tensors that two models share, and what replaying them shows."""
