"""The dtype and shape of each tensor, from annotations and onnx's shape inference."""
