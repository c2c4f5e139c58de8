"""Compiling a Relax module, and running it on TVM's virtual machine."""
