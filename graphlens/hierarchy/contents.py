"""What a group holds, and which tensors cross its boundary."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..graph.network import Network
from ..graph.records import TensorId, Use
from .group import Group


class Contents(NamedTuple):
    """What a group holds, counted by operator, and the tensors that cross its boundary."""

    ops: Counter[str]
    inputs: list[Use]
    """The group's uses of tensors from outside."""
    outputs: list[TensorId]
    """The group's tensors that are read outside, or returned."""


class ContentsFinder:
    """Finds the contents of one tree's groups, visiting only the nodes on their boundaries.

    `place` maps the tree's nodes, in order, to their positions. Inlined nodes have none, and cross no boundary.
    """

    def __init__(self, network: Network, place: dict[int, int]) -> None:
        self._network, self._place = network, place
        self._nodes = [network.nodes[node] for node in place]
        self._ops = [node.op if node.kind == "op" else None for node in self._nodes]
        self._returned = {use.source for graph in network.graphs for use in graph.outputs if use.source}
        self._first, self._last = self._extents()

    def of(self, group: Group) -> Contents:
        span = slice(group.span.start, group.span.stop)
        boundary = np.flatnonzero((self._first[span] < span.start) | (self._last[span] >= span.stop)) + span.start

        def is_outside(node: int) -> bool:
            return node in self._place and self._place[node] not in group.span

        inputs, outputs = {}, []
        for node in map(self._nodes.__getitem__, boundary.tolist()):
            for use in node.inputs.values():
                if any(is_outside(producer) for producer, _ in use.possible_sources):
                    inputs[use.source, use.candidates] = use
            for ref in node.refs if node.graph == group.graph else ():
                if ref in self._returned or any(map(is_outside, self._network.consumers(ref))):
                    outputs.append(ref)
        ops = Counter({op: count for op, count in Counter(self._ops[span]).items() if op is not None})
        return Contents(ops, list(inputs.values()), outputs)

    def _extents(self) -> tuple[np.ndarray, np.ndarray]:
        """For each position, the first and the last that it is wired to. A graph's outputs lie before all."""
        place, ends = self._place, list[int]()
        for at, node in enumerate(self._nodes):
            for use in node.inputs.values():
                for producer, _ in (use.source,) if use.source else use.candidates:
                    if producer in place:
                        ends += at, place[producer]
        edges, first, last = np.array(ends, int).reshape(-1, 2), np.arange(len(place)), np.arange(len(place))
        for end in edges.T:
            np.minimum.at(first, end, np.minimum(*edges.T))
            np.maximum.at(last, end, np.maximum(*edges.T))
        first[[place[node] for node, _ in self._returned if node in place]] = -1
        return first, last
