"""Models written from the regions of two ONNX models."""
