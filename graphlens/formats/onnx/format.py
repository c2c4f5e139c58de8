"""Recognising ONNX. The onnx package is slow to import, so that waits until a model needs it."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ...graph.records import Node, TensorId
from ...naming.targets import NameTable, Target, ports
from ...values.run import RunValues
from ..base import Document, Format
from ..source import Source
from ..wire import fields
from .quantization import encodings

_GRAPH_FIELD = 7
_NUMBER_FIELDS = (1, 5)  # ir_version and model_version. The others before the graph are strings.
_TEXTPROTO = re.compile(r"(\s|#.*\n)*+(ir_version\s*:|producer_name\s*:|graph\s*:?\s*\{|opset_import\s*:?\s*\{)")
_ONNXTXT = re.compile(r"(\s|#.*\n)*+(<\s*\w+\s*:|\w+\s*\([^)]*\)\s*=>)")


def encoding(source: Source) -> str | None:
    """onnx's name for the form that the model is in."""
    if source.is_instance("onnx", "ModelProto") or type(source.live).__module__ == "onnx_ml_pb2":
        return "protobuf"
    if source.is_instance("torch", "ONNXProgram"):
        return "protobuf"
    if isinstance(source.json.get("graph"), dict):
        return "json"
    if _TEXTPROTO.match(source.opening):
        return "textproto"
    if _ONNXTXT.match(source.opening):
        return "onnxtxt"
    if source.content and source.head[:1] in (b"\x08", b"\x12", b"\x3a", b"\x42"):  # Fields that writers start with.
        with source.content.open() as stream, suppress(ValueError):
            for field in islice(fields(stream, 0, source.content.size), 100):
                # Other messages have a field 7 too, such as a TensorProto and a SavedModel's fingerprint.pb.
                if field.number <= _GRAPH_FIELD and field.delimited == (field.number in _NUMBER_FIELDS):
                    break
                if field.number == _GRAPH_FIELD:
                    return "protobuf"
    return None


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source, encoding(source) or "protobuf")


def _weight_files(source: Source) -> set[Path]:
    from .document import open_document
    from .save import data_files

    return data_files(open_document(source, encoding(source) or "protobuf").parsed)


def _extract(document: Any, outputs: list[TensorId], inputs: list[TensorId], run: RunValues | None) -> Document:
    return document.part(outputs, inputs, run)


def _attribute_defaults(document: Any, node: Node) -> dict[str, Any]:
    from .defaults import attribute_defaults

    return attribute_defaults(document.parsed, node)


def _operator_version(document: Any, node: Node) -> tuple[int, str] | None:
    from .defaults import operator_version

    return operator_version(document.parsed, node)


_ONNXRUNTIME = Target(
    "onnxruntime",
    "ONNX Runtime: finds inputs and outputs by name, and refuses most repeated names.",
    "tested",
    (
        NameTable(ports("input"), "first", "refuses the model", "input", "run", raises_if_unknown=True),
        NameTable(ports("output"), "first", "refuses the model", "output", "run", raises_if_unknown=True),
    ),
)

ONNX = Format(
    "onnx",
    "ONNX",
    ".onnx",
    lambda source: encoding(source) is not None,
    _read,
    (_ONNXRUNTIME,),
    extract=_extract,
    weight_files=_weight_files,
    encodings=encodings,
    operator_version=_operator_version,
    attribute_defaults=_attribute_defaults,
)
