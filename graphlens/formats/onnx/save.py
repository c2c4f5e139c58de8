"""The files of a saved ONNX model: the model itself, and its weights if they have to move.

Moved weights go to `<model>.data`, or to `<model>.1.data` if another model uses that.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path

import onnx

from ...errors import GraphLensError, ValueUnavailable
from ...files.atomic import Files
from ...files.content import Span
from ..neighbours import models_using
from .format import ONNX
from .protos import bodies, copied, stored_tensors, training_bodies
from .read import ParsedModel
from .weights import is_external, is_referenced, point_to

_ALIGNMENT = 4096
_PROTOBUF_LIMIT = (2 << 30) - (64 << 20)


def files(parsed: ParsedModel, path: Path) -> Files:
    """What to write to save the model as `path`, whose suffix chooses the binary form or a text form.

    External data stays where it is if a plain file at `path` finds all of it. Otherwise it is copied into one file,
    `<path>.data`, which also takes the other weights if they are too large for a protobuf.
    """
    proto, weights = copied(parsed.proto), parsed.weights
    referenced = list(filter(is_referenced, stored_tensors([*bodies(proto), *training_bodies(proto)])))
    inline = [tensor for tensor in referenced if not is_external(tensor)]
    external = list(filter(is_external, referenced))
    if any(weights.is_stored_in(tensor, path) for tensor in external):
        raise GraphLensError(f"{path}: holds the weights of {parsed.network.label}. Choose another name.")
    moved = [] if all(weights.is_found_from(tensor, path.parent) for tensor in external) else external
    if sum(weights.span(tensor).length for tensor in inline) > _PROTOBUF_LIMIT:
        inline, moved = [], referenced
    for tensor in inline:
        weights.embed(tensor)
    data_path = _data_path(path) if moved else path
    try:
        spans = [weights.span(tensor) for tensor in moved]
    except ValueUnavailable as error:
        raise GraphLensError(f"{error} Without it, the model can be saved only in its own folder.") from error
    offset = 0
    for tensor, span in zip(moved, spans, strict=True):
        point_to(tensor, data_path.name, offset, span.length)
        offset += span.length + -span.length % _ALIGNMENT
    return {**({data_path: _aligned(spans)} if spans else {}), path: [_serialised(proto, path)]}


def data_files(parsed: ParsedModel) -> set[Path]:
    """The files that hold a model's external data, with links followed."""
    tensors = stored_tensors([*bodies(parsed.proto), *training_bodies(parsed.proto)])
    return {file for tensor in tensors if is_external(tensor) and (file := parsed.weights.file_of(tensor))}


def _data_path(path: Path) -> Path:
    """`<path>.data` or, if another model has its weights there, the first of `<path>.1.data`, ... that none has."""
    names = chain([f"{path.name}.data"], (f"{path.name}.{number}.data" for number in count(1)))
    return next(path.parent / name for name in names if not models_using(path.parent / name, ONNX, path))


def _serialised(proto: onnx.ModelProto, path: Path) -> bytes:
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    if form == "onnxtxt" and proto.training_info:
        raise GraphLensError(f"{path}: not saved, since this text form cannot hold training graphs. Use .onnx instead.")
    try:
        with warnings.catch_warnings(action="ignore"):  # onnx calls its own text form experimental.
            return onnx.serialization.registry.get(form).serialize_proto(proto)
    except (ValueError, RuntimeError, onnx.shape_inference.InferenceError) as error:
        raise GraphLensError(
            f"{path}: not saved, since onnx cannot write it as {form} ({error}). Use .onnx."
        ) from error


def _aligned(spans: list[Span]) -> Iterator[bytes]:
    for span in spans:
        yield from span.chunks()
        yield bytes(-span.length % _ALIGNMENT)
