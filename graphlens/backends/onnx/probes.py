"""Finding every node of an ONNX model that a runtime refuses, by having it load each as a model of its own."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...errors import ValueUnavailable
from ...execution.backend import LoadTrials, NodeRefusal
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.dtypes import tensor_type
from ...formats.onnx.operand_types import OperandTypes
from ...formats.onnx.protos import Body, copied, opsets, stored_tensors
from ...formats.onnx.versions import KNOWN
from ...formats.onnx.weights import is_referenced
from ...graph.dtype_origins import origin_text
from ...graph.records import Node, TensorId
from ...graph.types import is_array_type, numpy_dtype

_STORED_UP_TO = 4096
"""A constant with more elements is an input of the probe, as only its type matters."""
_UNKNOWN_OPERATOR = re.compile(
    "not a registered function/op|No Op registered|No conversion rule|not support the follow"
)
_DUE_TO_THE_CUT = re.compile("dynamic (rank|shape)|rank.* (static|dynamic)|static rank|constant", re.IGNORECASE)
"""What a runtime may hold against a node only because the values and shapes before it are not there."""
_ALTERNATIVES = {"f": ("float32", "float16", "float64"), "other": ("int64", "int32", "float32", "uint8")}


class _Versions(NamedTuple):
    ir: int
    opsets: dict[str, int]


def refused_nodes(document: OnnxDocument, trials: LoadTrials) -> Iterator[NodeRefusal]:
    """The nodes that the runtime will not load, other than those whose operands have different types."""
    network, parsed = document.network, document.parsed
    types = OperandTypes(parsed, document.types)
    probes = _Probes(document, types, _readable_versions(parsed.proto, trials))
    skipped = {mismatch.node.id for mismatch in types.mismatches}
    nodes = [node for node in network.all_in_order() if node.id not in skipped and probes.can_stand_alone(node)]
    answers = zip(nodes, trials.load([probes.model(node, {}) for node in nodes]), strict=True)
    refused = {node: message for node, message in answers if message}
    swaps = [(node, ref, new) for node in refused for ref, new in probes.swaps(node)]
    messages = trials.load([probes.model(node, {probes.dtype(ref): new}) for node, ref, new in swaps])
    working = {
        node: (ref, new) for (node, ref, new), bad in reversed(list(zip(swaps, messages, strict=True))) if not bad
    }
    for node, message in refused.items():
        if node in working:
            ref, new = working[node]
            origin = origin_text(network, types.origin(ref))
            reason = f"it has no {node.op} for {probes.dtype(ref)}, which enters at {origin}. It has one for {new}"
            advice = f"Compute it in {new}: change {origin}, or put a Cast before and after the node."
            yield NodeRefusal(node.id, reason, advice, types.origin(ref).id)
        elif _UNKNOWN_OPERATOR.search(message) or (probes.is_exact(node) and not _DUE_TO_THE_CUT.search(message)):
            yield NodeRefusal(node.id, message)


def _readable_versions(proto: ModelProto, trials: LoadTrials) -> _Versions:
    """The model's versions, or the newest below them that the runtime reads, so that those hide no other fault."""

    def loads(ir: int, versions: dict[str, int]) -> bool:
        return not trials.load([_identity(_Versions(ir, {"": 13} | versions))])[0]

    versions = opsets(proto)
    ir = next((ir for ir in range(min(proto.ir_version, KNOWN.ir_version), 4, -1) if loads(ir, {})), 4)
    for domain in versions.keys() & KNOWN.opsets.keys():
        lower = range(min(versions[domain], KNOWN.opsets[domain]), 0, -1)
        versions[domain] = next((version for version in lower if loads(ir, {domain: version})), versions[domain])
    return _Versions(ir, versions)


def _identity(versions: _Versions) -> bytes:
    model = _empty_model(versions, helper.make_node("Identity", ["x"], ["y"]))
    model.graph.input.add(name="x", type=tensor_type("float32", (1,)))
    return model.SerializeToString()


def _empty_model(versions: _Versions, node: NodeProto) -> ModelProto:
    model = ModelProto(ir_version=versions.ir, producer_name="graphlens")
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in versions.opsets.items())
    model.graph.name = "probe"
    model.graph.node.append(node)
    for name in filter(None, node.output):
        model.graph.output.add(name=name)
    return model


def _sources(node: Node) -> dict[int, TensorId]:
    return {slot: use.source for slot, use in node.inputs.items() if use.source}


class _Probes:
    """Makes models of single nodes. They hold none of the model's names, so equal nodes give equal bytes."""

    def __init__(self, document: OnnxDocument, types: OperandTypes, versions: _Versions) -> None:
        self._document, self._parsed, self._network = document, document.parsed, document.network
        self._types, self._versions = types, versions

    def can_stand_alone(self, node: Node) -> bool:
        """The nodes inside an If, a Loop or a function are tried themselves."""
        if node.kind != "op" or node.bodies or node.graph not in self._parsed.used_graphs:
            return False
        has_references = any(attribute.ref_attr_name for attribute in self._parsed.node_proto(node).attribute)
        return not has_references and len(_sources(node)) == len(node.inputs)

    def dtype(self, ref: TensorId) -> str | None:
        """After an operator that onnx does not know, only an annotation can tell."""
        return self._types.dtype(ref) or self._network.slot(ref).dtype

    def is_typed(self, ref: TensorId) -> bool:
        return is_array_type(self.dtype(ref))

    def is_exact(self, node: Node) -> bool:
        """Whether the probe has the dtype and rank of each operand, so that a refusal is not due to a guess."""
        return all(self.is_typed(ref) and self._network.slot(ref).shape is not None for ref in _sources(node).values())

    def swaps(self, node: Node) -> Iterator[tuple[TensorId, str]]:
        """For each dtype of the node's operands, a tensor that has it, and each dtype to try instead, best first."""
        sources = list(_sources(node).values())
        if all(map(self.is_typed, sources)):
            for dtype, ref in {self.dtype(r): r for r in sorted(sources, key=self._is_computed)}.items():
                kind = "f" if "float" in (dtype or "") else "other"
                yield from ((ref, new) for new in _ALTERNATIVES[kind] if dtype not in (new, "object"))

    def model(self, node: Node, swapped: Mapping[str | None, str]) -> bytes:
        """The node alone, with each operand's dtype replaced as `swapped` says."""
        proto = copied(self._parsed.node_proto(node))
        for field in ("name", "doc_string", "metadata_props"):
            proto.ClearField(field)
        for side, names in {"in": proto.input, "out": proto.output}.items():
            names[:] = [name and f"{side}{slot}" for slot, name in enumerate(names)]
        model = _empty_model(self._versions, proto)
        for tensor in filter(is_referenced, stored_tensors([Body(model.graph, "main")])):
            self._parsed.weights.embed(tensor)
        for slot, ref in _sources(node).items():
            dtype = swapped.get(self.dtype(ref), self.dtype(ref) if self.is_typed(ref) else "float32")
            if stored := self._small_constant(ref, dtype):
                stored.name = f"in{slot}"
                model.graph.initializer.append(stored)
            else:
                shape = self._network.slot(ref).shape
                shape = shape and tuple(dim if isinstance(dim, int) else None for dim in shape)
                model.graph.input.add(name=f"in{slot}", type=tensor_type(dtype, shape))
        return model.SerializeToString()

    def _is_computed(self, ref: TensorId) -> bool:
        return self._network.nodes[ref[0]].kind != "constant"

    def _small_constant(self, ref: TensorId, dtype: str | None) -> TensorProto | None:
        sizes = self._network.slot(ref).shape or ()
        if self._is_computed(ref) or math.prod(dim for dim in sizes if isinstance(dim, int)) > _STORED_UP_TO:
            return None
        try:
            with np.errstate(all="ignore"):
                return numpy_helper.from_array(self._document.constant(ref).astype(numpy_dtype(dtype or "")))
        except ValueUnavailable:
            return None
