"""The models that experiments run, made from the nodes of ONNX models. Importing this is slow, as onnx is."""
