"""The files of a saved model: itself, and its weights if they have to move."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path

import onnx

from ...errors import GraphLensError, ValueUnavailable
from ...files.atomic import Files
from ...files.content import Span
from .protos import bodies, copied, stored_tensors
from .read import Reading
from .weights import is_external, is_referenced, point_to

_ALIGNMENT = 4096
_PROTOBUF_LIMIT = (2 << 30) - (64 << 20)


def files(reading: Reading, path: Path) -> Files:
    """External data stays where it is if the model is saved beside the original, and is copied otherwise."""
    proto, weights = copied(reading.proto), reading.weights
    referenced = list(filter(is_referenced, stored_tensors(bodies(proto))))
    inline = [tensor for tensor in referenced if not is_external(tensor)]
    stays = weights.path is not None and weights.path.parent.resolve() == path.parent.resolve()
    moved = [] if stays else list(filter(is_external, referenced))
    if sum(weights.span(tensor).length for tensor in inline) > _PROTOBUF_LIMIT:
        inline, moved = [], moved + inline
    for tensor in inline:
        weights.embed(tensor)
    data_path = path.with_name(f"{path.name}.data")
    try:
        spans = [weights.span(tensor) for tensor in moved]
    except ValueUnavailable as error:
        raise GraphLensError(f"{error} Without it, the model can be saved only in its own folder.") from error
    offset = 0
    for tensor, span in zip(moved, spans, strict=True):
        point_to(tensor, data_path.name, offset, span.length)
        offset += span.length + -span.length % _ALIGNMENT
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    with warnings.catch_warnings(action="ignore"):
        serialised = onnx.serialization.registry.get(form).serialize_proto(proto)
    return {**({data_path: _aligned(spans)} if spans else {}), path: [serialised]}


def _aligned(spans: list[Span]) -> Iterator[bytes]:
    for span in spans:
        yield from span.chunks()
        yield bytes(-span.length % _ALIGNMENT)
