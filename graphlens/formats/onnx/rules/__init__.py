"""What can be wrong with the names in an ONNX file. The behaviour quoted is onnx 1.24's and onnxruntime 1.32's."""

from ....naming.findings import rules_in
from . import annotations, definitions, references, scoping

RULES = rules_in(definitions, scoping, references, annotations)
