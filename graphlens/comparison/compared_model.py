"""One of the two things being compared."""

from __future__ import annotations

import hashlib
import json
from functools import cache, cached_property

from ..errors import ValueUnavailable
from ..graph.records import Kind, Node, Shape, TensorId, Type
from ..graph.types import Value, array_bytes, spread
from ..model import LoadedModel
from ..values.quantization import dequantize
from ..values.run import RunValues
from .flow import Flow


class ComparedModel:
    def __init__(self, model: LoadedModel, run: RunValues[LoadedModel] | None) -> None:
        self.model, self.run, self.network = model, run, model.network
        self.nodes = self.network.all_in_order()
        self.inputs = self.network.required_inputs
        self.digest = cache(self._digest)

    def node(self, ref: TensorId) -> Node:
        return self.network.nodes[ref[0]]

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.network, self.run.store.values if self.run else ())

    def is_given(self, ref: TensorId) -> bool:
        """Whether it is a constant, or an input of the model."""
        node = self.node(ref)
        return node.kind == "constant" or (node.kind == "input" and node.graph == 0)

    def is_fixed(self, ref: TensorId) -> bool:
        return ref[0] in self.flow.fixed

    def type(self, ref: TensorId) -> Type:
        return self.run.type(ref) if self.run else self.network.slot(ref).type

    def shape(self, ref: TensorId) -> Shape | None:
        return self.type(ref)[1]

    def refs(self, kind: Kind) -> list[TensorId]:
        return [ref for node in self.nodes if node.kind == kind for ref in node.refs]

    def values(self, ref: TensorId) -> list[Value] | None:
        """All that the tensor held, dequantised, with sequences spread out. None if it has no value."""
        try:
            held = self.run.occurrences(ref) if self.run else [self.model.constant(ref)]
        except ValueUnavailable:
            return None
        return [dequantize(item, self.network.slot(ref).quantization) for item in spread(held)]

    def recipe(self, node: Node) -> str:
        """What the node does, apart from its inputs. Subgraphs' names say nothing about that."""
        roles = {self.network.graphs[body].role for body in node.bodies}
        attrs = {name: value for name, value in node.attrs().items() if name not in roles}
        return json.dumps([node.op, attrs], sort_keys=True, default=str)

    def _digest(self, ref: TensorId) -> object:
        """Equal for constants that hold the same."""
        if not (values := self.values(ref)):
            return object()
        array = values[0]
        return array.dtype.name, array.shape, hashlib.sha256(array_bytes(array)).digest()
