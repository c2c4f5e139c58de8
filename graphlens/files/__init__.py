"""Reading a file as it was when loaded, and writing one whole or not at all."""
