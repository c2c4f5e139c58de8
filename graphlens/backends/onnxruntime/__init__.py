"""ONNX Runtime, at any optimisation level and on any of its providers."""
