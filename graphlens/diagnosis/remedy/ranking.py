"""The order in which to restore nodes, predicted from the error of each difference alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping

Losses = Mapping[frozenset[int], float]
"""The loss, such as a squared error, that goes when all of some nodes are restored."""


def restoring_order(losses: Losses, limit: int | None = None, cost: Callable[[int], int] = lambda _: 1) -> list[int]:
    """At each step the nodes that remove most error for their `cost`, for as long as all costs fit within `limit`."""
    order: list[int] = []
    left = {nodes: loss for nodes, loss in losses.items() if nodes and loss > 0}
    while True:
        by_first: dict[int, list[frozenset[int]]] = defaultdict(list)
        for nodes in left:
            by_first[min(nodes)].append(nodes)
        spent, costs = sum(map(cost, order)), {nodes: sum(map(cost, nodes)) for nodes in left}
        gains = {
            nodes: sum(left[other] for node in nodes for other in by_first[node] if other <= nodes) / costs[nodes]
            for nodes in left
            if limit is None or spent + costs[nodes] <= limit
        }
        if not gains:
            return order
        best = max(gains, key=gains.__getitem__)
        order += sorted(best)
        merged: dict[frozenset[int], float] = defaultdict(float)
        for nodes, loss in left.items():
            merged[nodes - best] += loss
        left = {nodes: loss for nodes, loss in merged.items() if nodes}
