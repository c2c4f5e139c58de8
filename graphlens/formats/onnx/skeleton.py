"""A model without its weights: large tensors become references to their place in the file."""

from __future__ import annotations

from typing import BinaryIO

import onnx

from ...files.content import Content
from ..wire import Field, encode, fields

INLINE_FIELD = "graphlens.field"
"""An external-data key that marks a tensor as lying in the model file itself, and names the field it came from."""

RAW_DATA = 9
_KEPT_UP_TO = 4096  # Shape inference reads small tensors, such as Reshape's target.
_MAX_DEPTH = 100  # Protobuf's own limit.
_DATA_FIELDS = {RAW_DATA, 4, 10}  # Packed float_data and double_data have the layout of raw_data.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "tensor"},
    "function": {7: "node"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 11: "graph"},
}


def parse_skeleton(content: Content) -> onnx.ModelProto:
    """Parse a binary model without reading its large tensors, which become references that `Weights` follows."""
    with content.open() as stream:
        return onnx.ModelProto.FromString(_strip(stream, 0, content.size, "model", 0))


def _strip(stream: BinaryIO, start: int, end: int, message: str, depth: int) -> bytes:
    if depth > _MAX_DEPTH:
        raise ValueError("its graphs are nested too deeply")
    if message == "tensor":
        return _strip_tensor(stream, start, end)
    parts, children = [], _CHILDREN[message]
    for field in fields(stream, start, end, skip_up_to=_KEPT_UP_TO):
        _require_whole(field, end)
        if field.end - field.payload > _KEPT_UP_TO and field.number in children:
            inner = _strip(stream, field.payload, field.end, children[field.number], depth + 1)
            parts += [_read(stream, start, field.start), encode(field.number, inner)]
            start = field.end
    return b"".join([*parts, _read(stream, start, end)])


def _strip_tensor(stream: BinaryIO, start: int, end: int) -> bytes:
    data = []
    for field in fields(stream, start, end):
        _require_whole(field, end)
        if field.number in _DATA_FIELDS:
            data.append(field)
        if len(data) > 1:
            break
    if len(data) != 1 or data[0].end - data[0].payload <= _KEPT_UP_TO:
        return _read(stream, start, end)
    field = data[0]
    reference = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
    place = {INLINE_FIELD: field.number, "offset": field.payload, "length": field.end - field.payload}
    for key, value in place.items():
        reference.external_data.add(key=key, value=str(value))
    return _read(stream, start, field.start) + _read(stream, field.end, end) + reference.SerializeToString()


def _require_whole(field: Field, end: int) -> None:
    if field.end > end:
        raise ValueError(f"it ends {field.end - end:,} bytes too early")


def _read(stream: BinaryIO, start: int, end: int) -> bytes:
    stream.seek(start)
    return stream.read(end - start)
