"""OpenVINO's IR: an .xml of layers and edges, and a .bin of weights."""
