"""The unmatched nodes whose inputs are all matched, filed so that counterparts meet."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable
from typing import NamedTuple

from ...graph.records import Node
from ..compared_model import ComparedModel

SAME, ALIKE, SAME_SIZE = _LEVELS = range(3)
"""What two nodes must share beyond their inputs: recipe and weights, the operator, or the size of the result."""


class Bucket(NamedTuple):
    level: int
    label: Hashable


class Frontier:
    def __init__(self, sides: tuple[ComparedModel, ComparedModel], across_formats: bool) -> None:
        self._sides, self._across_formats = sides, across_formats
        self._filed: dict[tuple[int, int], list[Bucket]] = {}
        self._buckets: dict[Bucket, tuple[dict[int, None], dict[int, None]]] = defaultdict(lambda: ({}, {}))
        self._touched: list[deque[Bucket]] = [deque() for _ in _LEVELS]

    def add(self, which: int, node: Node, classes: dict[int, int | None]) -> None:
        """`classes` identifies the inputs that are not constants, by slot. One made from weights may have none yet."""
        self.remove(which, node)
        side, buckets = self._sides[which], []
        sources = {slot: use.source for slot, use in node.inputs.items() if use.source}
        # One format stores a weight where another reads a variable or dequantises it, so those may be left out.
        views = [[number for slot, number in classes.items() if not side.is_fixed(sources[slot])]]
        if None not in classes.values():
            weights = tuple((slot, side.digest(ref)) for slot, ref in sources.items() if slot not in classes)
            buckets.append(Bucket(SAME, (side.op_signature(node), tuple(classes.items()), weights)))
            views.append(list(classes.values()))
        info, extent = side.network.op_info(node), self._extent(side, node)
        # One format reads the size of a single axis where another reads the whole shape.
        op = info.meaning, self._across_formats and info.reads_shape and side.shape(node.refs[0]) == ()
        for inputs in dict.fromkeys(tuple(sorted(view)) for view in reversed(views) if view):  # type: ignore[type-var]
            buckets.append(Bucket(ALIKE, (op, inputs)))
            if extent is not None:
                buckets.append(Bucket(SAME_SIZE, (inputs, extent)))
        self._filed[which, node.id] = buckets
        for bucket in buckets:
            self._buckets[bucket][which][node.id] = None
            self._touched[bucket.level].append(bucket)

    def remove(self, which: int, node: Node) -> None:
        for bucket in self._filed.pop((which, node.id), ()):
            del self._buckets[bucket][which][node.id]
            self._touched[bucket.level].append(bucket)

    def take(self, level: int) -> tuple[list[int], list[int]] | None:
        """Nodes of both sides that correspond. Several at once only if they are the same in every respect."""
        while self._touched[level]:
            left, right = self._buckets[self._touched[level].popleft()]
            if left and right and (level == SAME or len(left) == len(right) == 1):
                return list(left), list(right)
        return None

    def _extent(self, side: ComparedModel, node: Node) -> Hashable:
        """Within one format the readers must be alike too, or an inserted node would pass for a changed one.

        Across formats, a cast or a view is more likely to be dropped than to become a computation.
        """
        shape = side.shape(node.refs[0])
        if shape is None or not all(isinstance(dim, int) for dim in shape):
            return None
        size = math.prod(shape)  # type: ignore[arg-type]
        if self._across_formats:
            return size, side.network.op_info(node).passes_through
        readers = sorted(side.network.nodes[reader].op for reader in side.network.consumers(node.refs[0]))
        return (size, *readers) if readers else None
