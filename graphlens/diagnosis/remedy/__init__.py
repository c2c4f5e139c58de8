"""What to do about the causes: nodes to restore, passes to disable, and a model for a bug report."""
