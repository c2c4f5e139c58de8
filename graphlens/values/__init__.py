"""Values: getting them from a worker process, storing them and summarising them."""
