"""An ONNX model, joined from the parts in this folder."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import json_format, text_format

from ...errors import GraphLensError
from ...files.atomic import Files
from ...files.content import Content
from ...graph.records import TensorId
from ...naming.plan import Plan
from ...values.run import RunValues
from ..source import Source
from .binding import bind
from .disambiguation import settle
from .edit import edited_proto
from .extract import extracted
from .inference.lazy import LazyTypes
from .protos import opsets
from .read import read_nodes
from .rules import RULES
from .save import files
from .skeleton import parse_skeleton
from .weights import Weights


class OnnxDocument:
    """A parsed ONNX model whose types are inferred on demand. It never changes; edits give a new one."""

    rules = RULES

    def __init__(self, proto: onnx.ModelProto, weights: Weights, label: str) -> None:
        self.parsed = read_nodes(proto, weights, label, lambda: self.types.annotated())
        self.network = self.parsed.network
        self.defined = self.network.definitions
        weights.pin(self.parsed.constants.values())
        bind(self.network, self.defined)
        settle(self.parsed, self.defined)
        self.types: LazyTypes = LazyTypes(self.parsed, self.defined)
        self.network.expect_types = self.types.start
        self.facts = {
            "opset": ", ".join(f"{domain} {version}".strip() for domain, version in opsets(proto).items()),
            "producer": f"{proto.producer_name} {proto.producer_version}".strip(),
        }

    def constant(self, ref: TensorId) -> np.ndarray:
        return self.parsed.weights.array(self.parsed.constants[ref[0]])

    def reserved_names(self) -> Iterator[str]:
        used = {name for names in self.defined for name in names}
        return (info.name for body in self.parsed.bodies for info in body.proto.value_info if info.name not in used)

    def edited(self, plan: Plan) -> OnnxDocument:
        return OnnxDocument(edited_proto(self.parsed, self.defined, plan), self.parsed.weights, self.network.label)

    def part(self, outputs: list[TensorId], inputs: list[TensorId], run: RunValues | None) -> OnnxDocument:
        proto = extracted(self.parsed, self.defined, self.types.annotated(), outputs, inputs, run)
        return OnnxDocument(proto, self.parsed.weights, f"part of {self.network.label}")

    def files(self, path: Path) -> Files:
        return files(self.parsed, path)


def open_document(source: Source, encoding: str) -> OnnxDocument:
    """Open a model whose form onnx calls `encoding`. Large weights stay in the file until they are asked for."""
    source.refuse_params("ONNX")
    source.refuse_signature()
    content = source.content
    if content is None or encoding != "protobuf":
        content = Content(_whole_proto(source, encoding).SerializeToString(), source.label)
    proto = parse_skeleton(content)
    if not proto.HasField("graph"):
        raise ValueError("it holds no graph")
    return OnnxDocument(proto, Weights(content, source.path), source.label)


def _whole_proto(source: Source, encoding: str) -> onnx.ModelProto:
    if isinstance(source.live, onnx.ModelProto):
        return source.live
    if source.live and source.is_instance("torch", "ONNXProgram"):
        return source.live.model_proto
    if encoding == "protobuf":
        raise GraphLensError(f"{source.label}: is not an ONNX model. Pass a file, its bytes or an onnx.ModelProto.")
    try:
        with warnings.catch_warnings(action="ignore"):  # onnx calls its own text form experimental.
            return onnx.load_model_from_string(json.dumps(source.json) if encoding == "json" else source.text, encoding)
    except (onnx.parser.ParseError, json_format.Error, text_format.Error) as error:
        raise ValueError(error) from error
