"""Running a graph and its compiled library on TVM's graph executor."""
