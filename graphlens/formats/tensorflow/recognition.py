"""Telling TensorFlow's containers by their first bytes, without its protos."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ..source import Source
from ..wire import Field, fields

_GRAPH_TEXT = re.compile(r"(\s|#.*\n)*+(node|library|versions)\s*:?\s*[{<\[]")
_SAVED_TEXT = re.compile(r"(\s|#.*\n)*+(saved_model_schema_version\s*:|meta_graphs\s*:?\s*[{<\[])")
_OP = re.compile(rb"[A-Za-z_][\w>.-]*")


def saved_model_in(folder: Path) -> Path | None:
    return next((path for name in ("saved_model.pb", "saved_model.pbtxt") if (path := folder / name).is_file()), None)


def is_text(source: Source) -> bool:
    return bool(_GRAPH_TEXT.match(source.opening) or _SAVED_TEXT.match(source.opening))


def is_saved_model(source: Source) -> bool:
    """In binary: schema version 1, then a MetaGraphDef where ONNX would have its producer's name."""
    return bool(_SAVED_TEXT.match(source.opening) or re.match(rb"\x08\x01\x12[\x80-\xff]*.[\n\x12]", source.head, re.S))


def recognises(source: Source) -> bool:
    if source.folder:
        return saved_model_in(source.folder) is not None
    if source.content is None:
        is_graph = type(source.live).__name__ == "GraphDef" and hasattr(source.live, "SerializeToString")
        return is_graph or source.is_instance("tensorflow", "ConcreteFunction")
    if is_text(source) or is_saved_model(source):
        return True
    with source.content.open() as stream, suppress(ValueError):
        for field in islice(fields(stream, 0, source.content.size), 5):
            if field.number == 1:
                return field.delimited and _is_node(stream, field)
    return False


def _is_node(stream: BinaryIO, node: Field) -> bool:
    """A clean parse proves nothing in protobuf. A NodeDef has an op second, and a device where ONNX has its op."""
    parts = {}
    with suppress(ValueError):  # A truncated file is still recognised, so that the error can say so.
        for field in islice(fields(stream, node.payload, node.end), 100):
            stream.seek(field.payload)
            parts[field.number] = stream.read(min(field.end - field.payload, 200)) if field.delimited else b""
    return bool(_OP.fullmatch(parts.get(2, b""))) and not parts.get(4, b"").isalnum()
