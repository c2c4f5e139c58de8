"""TVM's graph executor: graph JSON, parameters, archives and debug dumps."""
