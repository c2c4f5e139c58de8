"""An ONNX model, joined from the parts in this folder."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf import json_format, text_format

from ...errors import GraphLensError
from ...files.atomic import Files
from ...files.content import Content
from ...graph.records import Ref
from ...naming.plan import Plan
from ...values.capture import Request
from ...values.process import Runtime
from ...values.run import Run
from ..source import Source
from .binding import bind, definitions
from .brief import BriefWriter
from .edit import edited_proto
from .extract import extracted
from .inference import apply_types
from .protos import opsets
from .read import read_nodes
from .rules import RULES
from .save import files
from .settling import settle
from .skeleton import parse_skeleton
from .weights import Weights


class OnnxDocument:
    """A parsed ONNX model with its uses bound and its types inferred. It never changes; edits give a new one."""

    runtime = Runtime("onnxruntime", f"{__package__}.worker.blocks", "Install it with: pip install onnxruntime")
    rules = RULES

    def __init__(self, proto: onnx.ModelProto, weights: Weights, label: str) -> None:
        self.reading = read_nodes(proto, weights, label)
        self.network = self.reading.network
        self.defined = definitions(self.network)
        weights.pin(self.reading.constants.values())
        bind(self.network, self.defined)
        self.types = settle(self.reading, self.defined)
        apply_types(self.reading, self.types)
        self.facts = {
            "opset": ", ".join(f"{domain} {version}".strip() for domain, version in opsets(proto).items()),
            "producer": f"{proto.producer_name} {proto.producer_version}".strip(),
        }

    def constant(self, ref: Ref) -> np.ndarray:
        return self.reading.weights.array(self.reading.constants[ref[0]])

    def brief(self, request: Request) -> dict[str, Any]:
        return BriefWriter(self.reading, self.defined, request).write()

    def reserved_names(self) -> Iterator[str]:
        used = {name for names in self.defined for name in names}
        return (info.name for body in self.reading.bodies for info in body.proto.value_info if info.name not in used)

    def edited(self, plan: Plan) -> OnnxDocument:
        return OnnxDocument(edited_proto(self.reading, self.defined, plan), self.reading.weights, self.network.label)

    def part(self, outputs: list[Ref], inputs: list[Ref], run: Run | None) -> OnnxDocument:
        proto = extracted(self.reading, self.defined, self.types, outputs, inputs, run)
        return OnnxDocument(proto, self.reading.weights, f"part of {self.network.label}")

    def files(self, path: Path) -> Files:
        return files(self.reading, path)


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
    if encoding == "protobuf":
        raise GraphLensError(f"{source.label}: is not an ONNX model. Pass a file, its bytes or an onnx.ModelProto.")
    try:
        with warnings.catch_warnings(action="ignore"):  # onnx calls its own text form experimental.
            return onnx.load_model_from_string(json.dumps(source.json) if encoding == "json" else source.text, encoding)
    except (onnx.parser.ParseError, json_format.Error, text_format.Error) as error:
        raise ValueError(error) from error
