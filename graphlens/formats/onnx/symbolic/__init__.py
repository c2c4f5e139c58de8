"""Sizes that onnx's inference leaves unknown, though the graph implies them, in terms of the inputs' symbols."""
