"""ONNX, read from its protobuf so that faulty names survive."""
