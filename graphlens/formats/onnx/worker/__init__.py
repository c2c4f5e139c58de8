"""Drives onnxruntime. It computes every operator; the worker only steps through If, Loop, Scan and function calls,
since onnxruntime cannot report what happens inside them."""
