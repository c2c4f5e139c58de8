"""Two recordings, call by call."""
