"""Telling TensorFlow's containers by their first bytes, without its protos."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from ..source import Source
from ..wire import Field, fields

_GRAPH_TEXT = re.compile(r"(\s|#.*\n)*+((node|library|versions|debug_info)\s*:?\s*[{<\[]|version\s*:\s*\d)")
_SAVED_TEXT = re.compile(r"(\s|#.*\n)*+(saved_model_schema_version\s*:|meta_graphs\s*:?\s*[{<\[])")
_META_GRAPH_FIELDS = range(1, 8)
_OP = re.compile(rb"[A-Za-z_][\w>.-]*")


def saved_model_in(folder: Path) -> Path | None:
    return next((path for name in ("saved_model.pb", "saved_model.pbtxt") if (path := folder / name).is_file()), None)


def is_text(source: Source) -> bool:
    return bool(_GRAPH_TEXT.match(source.opening) or _SAVED_TEXT.match(source.opening))


def is_saved_model(source: Source) -> bool:
    """Whether the source is a SavedModel's file, in text or in binary with its fields in any order.

    The message has only a schema version and MetaGraphDefs. ONNX has its producer's name under the same number.
    """
    if source.content is None or _SAVED_TEXT.match(source.opening):
        return source.content is not None
    parts: list[Field] = []
    with source.content.open() as stream, suppress(ValueError):  # A truncated file is still recognised.
        outer = list(islice(fields(stream, 0, source.content.size), 20))
        metas = [field for field in outer if field.number == 2]
        if metas and all((field.number, field.delimited) in ((1, False), (2, True)) for field in outer):
            parts.extend(islice(fields(stream, metas[0].payload, metas[0].end), 20))
    return bool(parts) and all(part.delimited and part.number in _META_GRAPH_FIELDS for part in parts)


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
