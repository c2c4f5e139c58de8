"""Numbers that stand for the structure of nodes and groups, whatever their names."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cache

from ..graph.network import Network
from ..graph.records import Node
from .group import Box, Group, nodes_in

_SIMILAR = 0.5
_WEIGHTED = 3
"""A node with weights says this many times more about a block than one without."""


class Structure:
    """Tells equal, similar and different parts of one model apart.

    A `token` is quick to make, and covers operators and the shapes of their weights. `exact` also covers wiring,
    attributes and the weights' dtypes. Neither covers names or the values of weights.
    """

    def __init__(self, network: Network, inlined: Mapping[int, str]) -> None:
        self._network, self._inlined = network, inlined
        self._numbers: dict[Hashable, int] = {}
        self._lock = threading.Lock()
        self._tokens: dict[Box, int] = {}
        self._weighted: set[int] = set()
        self._exact: dict[Group, int] = {}
        self._settings = cache(self._read_settings)

    def token(self, box: Box) -> int:
        """Return a number that is the same for nodes, or groups, with the same operators and shapes of weights."""
        if (token := self._tokens.get(box)) is not None:
            return token
        if isinstance(box, Group):
            token = self._number(tuple(map(self.token, box.children)))
        else:
            node = self._network.nodes[box]
            shapes = self._weight_shapes(node)
            token = self._number((node.op, shapes))
            if any(shapes):
                self._weighted.add(token)
        self._tokens[box] = token
        return token

    def operators(self, box: Box) -> int:
        """Return a number that is the same for nodes, or groups, with the same operators, whatever their weights."""
        return self._number(tuple(self._network.nodes[node].op for node in nodes_in(box)))

    def has_weights(self, node: int) -> bool:
        return self.token(node) in self._weighted

    def similarity(self, a: Iterable[int], b: Iterable[int]) -> float:
        """Return the share of the larger list of nodes that the other has too, or 0 if that is less than half."""
        left, right = Counter(map(self.token, a)), Counter(map(self.token, b))
        share = self._weight(left & right) / max(self._weight(left), self._weight(right), 1)
        return share if share >= _SIMILAR else 0

    def exact(self, group: Group) -> int:
        """Return `exact_of` the group's nodes."""
        if group not in self._exact:
            self._exact[group] = self.exact_of(nodes_in(group))
        return self._exact[group]

    def exact_of(self, nodes: list[int]) -> int:
        """Return a number that is the same for lists of nodes that compute the same, given the same weights."""
        place = {node: index for index, node in enumerate(nodes)}
        return self._number(tuple(self._number(self._described(self._network.nodes[node], place)) for node in nodes))

    def _described(self, node: Node, place: dict[int, int]) -> Hashable:
        sources = (use.source for use in node.inputs.values())
        wiring = [(place[ref[0]], ref[1]) if ref and ref[0] in place else (-1, 0) for ref in sources]
        return self._settings(node), *(sorted(wiring) if self._network.op_info(node).commutative else wiring)

    def _read_settings(self, node: Node) -> int:
        network, sources = self._network, [use.source for use in node.inputs.values()]
        dtypes = tuple(network.slot(ref).dtype for ref in sources if ref and self._inlined.get(ref[0]) == "constant")
        if node.bodies:  # Its attributes hold the names of its graphs.
            settings: Hashable = tuple(network.nodes[n].op for body in node.bodies for n in network.graphs[body].nodes)
        else:
            settings = repr(sorted(item for item in node.attrs().items() if not item[0].startswith("_")))
        return self._number((self.token(node.id), dtypes, settings))

    def _weight_shapes(self, node: Node) -> tuple[Hashable, ...]:
        shapes = []
        for use in node.inputs.values():
            if use.source and self._inlined.get(use.source[0], "shape") != "shape":
                slot = self._network.slot(use.source)
                if slot.dtype != "int64":  # Indices and axes, which a converter may or may not have folded.
                    shapes.append(slot.shape)
        return tuple(shapes)

    def _weight(self, tokens: Counter[int]) -> int:
        return sum(count * (_WEIGHTED if token in self._weighted else 1) for token, count in tokens.items())

    def _number(self, key: Hashable) -> int:
        if (number := self._numbers.get(key)) is not None:
            return number
        with self._lock:  # The explorer compares repeats on a thread, and two keys must never get one number.
            return self._numbers.setdefault(key, len(self._numbers))
