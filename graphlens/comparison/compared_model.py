"""One of the two models in a comparison, with its run if there is one."""

from __future__ import annotations

import copy
import hashlib
import json
import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from ..backends.registry import BACKENDS
from ..backends.runtime import Runtime
from ..errors import ValueUnavailable
from ..execution.backend import Backend
from ..graph.records import Kind, Node, Quantization, Shape, TensorId, Type
from ..graph.types import Value, array_bytes, spread
from ..model import LoadedModel
from ..values.quantization import real_values, resolved
from ..values.recorded import IN_MEMORY
from ..values.run import RunValues
from .flow import Flow

_CONVERSIONS = ("quantize", "dequantize", "cast", "identity")
_STEPS = ("int8", "uint8", "int4", "uint4")


class ComparedModel:
    """A model seen as real numbers and as what its nodes do, whichever way the file stores or spells those."""

    def __init__(self, model: LoadedModel, run: RunValues[LoadedModel] | None) -> None:
        self.model, self.run, self.network = model, run, model.network
        self.nodes = self.network.all_in_order()
        self.inputs = self.network.required_inputs
        self.vocabulary = model.format.name, self.network.lowering
        """Equal for two models whose operators can be compared by name, attributes and slots."""
        self._digests: dict[TensorId, object] = {}

    def with_run(self, run: RunValues[LoadedModel] | None) -> ComparedModel:
        """The same model with another run, or none. What is known of its graph is not worked out again."""
        other = copy.copy(self)
        other.run = run
        return other

    @property
    def is_dict(self) -> bool:
        """Whether the run is a dict of recorded values, which need not hold the inputs."""
        return bool(self.run and self.run.store.runtime == IN_MEMORY)

    @property
    def runtime(self) -> Runtime | None:
        """What made the run, unless its values were only read."""
        return self.run.store.made_by if self.run else None

    @property
    def backend(self) -> Backend[Any, Any, Any] | None:
        return BACKENDS[self.runtime.name] if self.runtime else None

    @property
    def runs_regions(self) -> bool:
        return bool(self.backend and self.backend.runs_regions)

    @property
    def runs_inner_regions(self) -> bool:
        return bool(self.backend and self.backend.runs_inner_regions)

    def in_order(self, nodes: Iterable[int]) -> list[Node]:
        return [self.network.nodes[node] for node in sorted(nodes, key=self._places.__getitem__)]

    def computes(self, node: Node) -> bool:
        """Whether it is an operator that does more than pass numbers on, or work out a shape."""
        info = self.network.op_info(node)
        if node.kind != "op" or info.passes_through or info.reads_shape or node.id in self.network.writes:
            return False
        return info.meaning not in ("squeeze", "unsqueeze", "flatten") and node.id not in self.flow.shapes

    def node(self, ref: TensorId) -> Node:
        return self.network.nodes[ref[0]]

    def meaning(self, ref: TensorId) -> str:
        """That of the operator which gives the tensor."""
        return self.network.op_info(self.node(ref)).meaning

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.network, self.run.store.values if self.run else ())

    def is_given(self, ref: TensorId) -> bool:
        """Whether it is a constant, or an input of the model."""
        node = self.node(ref)
        return node.kind == "constant" or (node.kind == "input" and node.graph == 0)

    def is_fixed(self, ref: TensorId) -> bool:
        return ref[0] in self.flow.fixed

    def is_view(self, ref: TensorId) -> bool:
        """Whether its node only rearranges numbers."""
        return self.meaning(ref) in ("reshape", "transpose")

    def is_discrete(self, ref: TensorId) -> bool:
        """Whether it holds labels, indices or truth values, as against real numbers."""
        return "float" not in (self.type(ref)[0] or "") and not self.is_quantized(ref)

    def is_quantized(self, ref: TensorId) -> bool:
        """Whether it holds integers for real numbers, or floats that were rounded to such or cast from them."""
        if ref in self.model.encodings or self.network.slot(ref).quantization or self.meaning(ref) == "quantize":
            return True
        source = self.converted_from(ref) if self.meaning(ref) == "cast" else None
        return bool(source and self.node(source).kind == "constant" and self.network.slot(source).dtype in _STEPS)

    def quantization(self, ref: TensorId) -> Quantization | None:
        """If the tensor holds integers for real numbers: how. There is no `scale` unless the file stores one."""
        slot, encoding = self.network.slot(ref), self.model.encodings.get(ref)
        try:
            return (
                resolved(encoding, len(self.shape(ref) or ()), self.model.constant) if encoding else slot.quantization
            )
        except ValueUnavailable:
            return Quantization((), ())

    def converted_from(self, ref: TensorId) -> TensorId | None:
        """If the tensor is only another one quantised, dequantised, cast or copied, that one."""
        node = self.node(ref)
        converts = ref[1] == 0 and 0 in node.inputs and self.meaning(ref) in _CONVERSIONS
        # One that reads itself, or a later node, is part of a cycle.
        source = node.inputs[0].source if converts else None
        return source if source and self._places[source[0]] < self._places[node.id] else None

    def unconverted(self, ref: TensorId) -> TensorId:
        """The tensor before all such conversions."""
        while source := self.converted_from(ref):
            ref = source
        return ref

    def type(self, ref: TensorId) -> Type:
        return self.run.type(ref) if self.run else self.network.slot(ref).type

    def shape(self, ref: TensorId) -> Shape | None:
        return self.type(ref)[1]

    def size(self, ref: TensorId) -> int:
        """Its number of elements, or 0 if that is not known."""
        shape = self.shape(ref)
        return 0 if shape is None else math.prod(dim if isinstance(dim, int) else 0 for dim in shape)

    def refs(self, kind: Kind) -> list[TensorId]:
        return [ref for node in self.nodes if node.kind == kind for ref in node.refs]

    def has(self, ref: TensorId) -> bool:
        return bool(self.run and self.run.has(ref))

    def occurrences(self, ref: TensorId) -> list[Value]:
        """The tensor's values as they are stored, if it has any. One of the main graph counts only as it was first."""
        try:
            return self._held(ref)[: None if self.node(ref).graph else 1]
        except ValueUnavailable:
            return []

    def stored(self, ref: TensorId) -> list[Value] | None:
        """All that the tensor held, as it is stored, with sequences spread out. None if it has no value."""
        try:
            return spread(self._held(ref))
        except ValueUnavailable:
            return None

    def values(self, ref: TensorId) -> list[Value] | None:
        """Like `stored`, as real numbers. None also if it is quantised in an unknown way."""
        try:
            return spread(real_values(self.network, self.model.encodings, ref, self._held))
        except ValueUnavailable:
            return None

    def defaults(self, node: Node) -> dict[str, Any]:
        return self.model.format.attribute_defaults(self.model.document, node)

    def version(self, node: Node) -> tuple[int, str] | tuple[()]:
        """The version of the operator's definition, and what selects that, such as "opset 13"."""
        return self.model.format.operator_version(self.model.document, node) or ()

    def attributes(self, node: Node) -> dict[str, Any]:
        """Those that the file spells out, other than subgraphs, whose names say nothing."""
        roles = {self.network.graphs[body].role for body in node.bodies}
        return {name: value for name, value in node.attrs().items() if name not in roles}

    def op_signature(self, node: Node) -> str:
        """What the node does, apart from its inputs. An attribute that spells out its default makes no difference."""
        if attrs := self.attributes(node):
            defaults = self.defaults(node)
            attrs = {name: value for name, value in attrs.items() if name not in defaults or defaults[name] != value}
        return json.dumps([node.op, attrs], sort_keys=True, default=str)

    def digest(self, ref: TensorId) -> object:
        """Equal for constants that hold the same."""
        if ref not in self._digests:
            arrays = self.values(ref) or self.stored(ref) or ()
            hashes = [(each.dtype.name, each.shape, hashlib.sha256(array_bytes(each)).digest()) for each in arrays]
            self._digests[ref] = tuple(hashes) or object()
        return self._digests[ref]

    @cached_property
    def _places(self) -> dict[int, int]:
        return {node.id: place for place, node in enumerate(self.nodes)}

    def _held(self, ref: TensorId) -> list[Value]:
        return self.run.occurrences(ref) if self.run else [self.model.constant(ref)]
