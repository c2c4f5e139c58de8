"""What the runtimes of ONNX models share.

A runtime computes every operator, but cannot report what happens inside If, Loop, Scan and function calls. So the
worker steps through those itself, and hands the runtime the nodes between them as small models, the parts.
"""
