"""TVM's graph executor."""
