"""Recording the calls that a running program makes to its models, and replaying them."""
