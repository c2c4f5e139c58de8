"""One of the two things being compared."""

from __future__ import annotations

import hashlib
import json
from functools import cache

import numpy as np

from ..errors import ValueUnavailable
from ..graph.records import Node, Ref, Shape
from ..graph.types import Value
from ..model import Model
from ..values.run import Run, dequantize


class Side:
    def __init__(self, model: Model, run: Run | None) -> None:
        self.model, self.run, self.network = model, run, model._network
        self.nodes = [node for graph in self.network.graphs for node in self.network.in_order(graph)]
        self.inputs = [ref for ref in self.network.input_positions if self.node(ref).kind == "input"]
        self.digest = cache(self._digest)

    def node(self, ref: Ref) -> Node:
        return self.network.nodes[ref[0]]

    def shape(self, ref: Ref) -> Shape | None:
        return self.run._type(ref)[1] if self.run else self.network.slot(ref).shape

    def values(self, ref: Ref) -> list[Value] | None:
        """All that the tensor held, dequantised, with sequences spread out. None if it has no value."""
        try:
            held = self.run.occurrences(ref) if self.run else [self.model.constant(ref)]
        except ValueUnavailable:
            return None
        items = (item for value in held for item in (value if isinstance(value, list) else [value]))
        return [dequantize(item, self.network.slot(ref).quantization) for item in items]

    def recipe(self, node: Node) -> str:
        """What the node does, apart from its inputs. Subgraphs' names say nothing about that."""
        roles = {self.network.graphs[body].role for body in node.bodies}
        attrs = {name: value for name, value in node.attrs().items() if name not in roles}
        return json.dumps([node.op, attrs], sort_keys=True, default=str)

    def _digest(self, ref: Ref) -> object:
        """Equal for constants that hold the same."""
        if not (values := self.values(ref)):
            return object()
        array = values[0]
        data = ascii(array.tolist()).encode() if array.dtype == object else np.ravel(array).view(np.uint8).data
        return array.dtype.name, array.shape, hashlib.sha256(data).digest()
