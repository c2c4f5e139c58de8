"""Which tensor of one model is which of the other. It is made once, and serves any number of samples."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np

from ...graph.origin import Origin
from ...graph.records import Node, TensorId
from ...graph.types import Value
from ...ports.pairing import Pairing
from ..compared_model import ComparedModel
from ..numerics.layouts import LayoutChanges, aligned
from .by_name import Pair
from .by_origin import is_export
from .counterparts import Counterparts


class Matching:
    """The alignment of two models, as `matcher.match` finds it. Each pair of tables has a's first, then b's."""

    def __init__(self, a: ComparedModel, b: ComparedModel, ports: Pairing) -> None:
        self.a, self.b, self.ports = a, b, ports
        self.across_formats = a.vocabulary != b.vocabulary
        """Whether they spell their operators in different ways, as two formats do."""
        self.how: dict[Pair, str] = {}
        """The evidence for each pair."""
        self.partners: tuple[dict[TensorId, TensorId], dict[TensorId, TensorId]] = ({}, {})
        """One to one."""
        self.classes: tuple[dict[TensorId, int], dict[TensorId, int]] = ({}, {})
        """Partners share a number, and a tensor that was stepped over as inserted has that of its input."""
        self.unfused: dict[TensorId, Pair] = {}
        """By b's tensor of a pair that ends a fused chain, the results of the nodes with which that starts."""
        self.doubles: dict[TensorId, TensorId] = {}
        """For a fused node's result in b, a's tensor, where that has another partner already."""

    def on(self, a: ComparedModel, b: ComparedModel) -> Matching:
        """The same alignment, for other runs of the same models."""
        other = copy.copy(self)
        other.a, other.b = a, b
        return other

    @property
    def counterparts(self) -> dict[TensorId, TensorId]:
        """For b's tensors, a's that should hold the same real numbers: partners, conversions and inserted nodes."""
        return self._found.tensors

    @property
    def inserted(self) -> dict[TensorId, bool]:
        """Those of them that a node of b's own computes, and whether their reader expects a's very layout."""
        return self._found.inserted

    @property
    def node_pairs(self) -> dict[int, int]:
        """For b's operators, a's that does the same work, looking through conversions."""
        return self._found.nodes

    @cached_property
    def _found(self) -> Counterparts:
        return Counterparts(self.a, self.b, self.partners, self.classes, self.unfused, self.doubles)

    def became(self, left: TensorId) -> TensorId | None:
        """The tensor of b that a's is or, if it was fused away or removed, the nearest that is computed from it."""
        return self._successors.get(left)

    @cached_property
    def _successors(self) -> dict[TensorId, TensorId]:
        """Found for all tensors at once, by walking back from those that b has."""
        network = self.a.network
        found = {left: right for right, left in self.counterparts.items()} | self.partners[0]
        pending = [ref for node in self.a.nodes for ref in node.refs if ref in found]
        for ref in pending:
            for source in network.needs(network.nodes[ref[0]]):
                if source not in found:
                    found[source] = found[ref]
                    pending.append(source)
        return found

    def layout_changes(self, left: TensorId, right: TensorId) -> LayoutChanges:
        """How far the two may differ in layout."""
        is_output = right in self.b.network.output_positions and left in self.a.network.output_positions
        if is_output:
            return "reshaped" if self.across_formats and not is_export(self.a, self.b) else "port"
        mine, theirs = self.a.node(left), self.b.node(right)
        # A layer that takes another's place may want other shapes, as a Gemm does for a MatMul.
        is_other_layer = mine.op != theirs.op and "layer" in (
            self.a.network.op_info(mine).family,
            self.b.network.op_info(theirs).family,
        )
        may_be_stray = right in self.inserted and self.b.meaning(right) == "transpose"
        if self.across_formats and not may_be_stray:
            return "permuted"
        is_reshaped = is_other_layer or right in self.inserted or self.how.get((left, right)) == "value"
        return "reshaped" if is_reshaped else "inner"

    def value_in_a(self, right: TensorId, number: int, *, like: np.ndarray) -> Value:
        """One of the values of a tensor's counterpart, in the layout of `like`. None if there is no such array."""
        left = self.counterparts.get(right)
        values = (left and self.a.values(left)) or []
        if left is None or number >= len(values) or not isinstance(values[number], np.ndarray):
            return None
        view = aligned(values[number], like, self.layout_changes(left, right))
        return view.array if view else None

    def node_in_a(self, right: TensorId) -> Node | None:
        """The node of a that stands where a tensor's node does in b."""
        if right[0] in self.node_pairs:
            return self.a.network.nodes[self.node_pairs[right[0]]]
        return self.a.node(self.counterparts[right]) if right in self.counterparts else None

    def origin(self, right: TensorId) -> Origin | None:
        """The module and source line of a tensor's node. Optimisers strip those, so a's stand in."""
        mine = None if right in self.inserted else self.node_in_a(right)
        return self.b.network.origin(self.b.node(right)) or (self.a.network.origin(mine) if mine else None)

    def scope(self, right: TensorId) -> tuple[str, ...]:
        """Likewise its scope."""
        theirs, mine = self.b.node(right), self.node_in_a(right)
        if mine and (not theirs.scope or (self.a.network.origin(mine) and not self.b.network.origin(theirs))):
            return mine.scope
        return theirs.scope
