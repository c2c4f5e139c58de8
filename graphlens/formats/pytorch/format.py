"""PyTorch's entry in the list of formats."""

import sys
from collections.abc import Mapping
from typing import Any

from ...graph.records import Node
from ..base import Document, Format
from ..source import Source
from .archive import is_archive
from .targets import TORCH_ONNX


def _recognises(source: Source) -> bool:
    if isinstance(source.live, Mapping):  # A state dict, which is refused by its name.
        return any(hasattr(value, "detach") for value in source.live.values())
    if source.content:
        return is_archive(source.content, source.head)
    return source.is_instance("torch", "Module", "ExportedProgram")


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source)


def _attribute_defaults(_: Document, node: Node) -> dict[str, Any]:
    """From the operator's schema. A file does not hold them, so they are known only where torch is in use."""
    operator = getattr(sys.modules.get("torch"), "ops", None) if node.op.startswith("aten.") else None
    for part in node.op.split("."):
        operator = getattr(operator, part, None)
    arguments = getattr(getattr(operator, "_schema", None), "arguments", ())
    return {each.name: each.default_value for each in arguments if each.default_value is not None}


PYTORCH = Format(
    "pytorch", "PyTorch", ".pt2", _recognises, _read, (TORCH_ONNX,), attribute_defaults=_attribute_defaults
)
