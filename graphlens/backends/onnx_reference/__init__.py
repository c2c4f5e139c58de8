"""The reference evaluator that comes with onnx. It is slow, but always there."""
