"""What to do about the causes: nodes to restore, passes to disable, their code, and a model for a bug report."""
