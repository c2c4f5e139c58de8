"""TVM: the graph executor up to 0.19, and the virtual machine that runs Relax."""
