"""Splitting a long list of nodes into segments that few tensors cross."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise

from ..graph.network import Network
from ..graph.records import TensorId

_MAX_SEGMENTS = 12
_SHARED_BY = 3
_SEGMENT_LENGTH = 24


def flow_order(network: Network, ordered: list[int]) -> list[int]:
    """Reorder topologically sorted nodes so that each branch stays together, which file order does not ensure.

    The walk is depth first from the results, and takes the deepest input first. What is read all over, such as an
    attention mask, comes before the rest, so that it does not fall into the first layer that needs it.
    """
    depth: dict[int, int] = {}
    producers: dict[int, list[int]] = {}
    readers: dict[int, list[int]] = {}  # By their depths.
    for node in ordered:
        producers[node] = found = []
        own = 1
        for producer, _ in network.needs(network.nodes[node]):
            if producer in depth:
                found.append(producer)
                if depth[producer] >= own:
                    own = depth[producer] + 1
        depth[node] = own
        for producer in found:
            readers.setdefault(producer, []).append(own)

    def rank(node: int) -> tuple[int, int]:
        return depth[node], -node

    reach = max(depth.values(), default=0) / 3
    shared = [node for node, at in readers.items() if len(at) >= _SHARED_BY and max(at) - min(at) > reach]
    results = sorted(depth.keys() - readers.keys(), key=rank)
    pending = [*results, *sorted(shared, key=lambda node: (-depth[node], -node))]
    order = []
    while pending:
        node = pending.pop()
        if node < 0:  # The complement of a node whose producers are all done.
            order.append(~node)
        elif (inputs := producers.pop(node, None)) is not None:
            pending.append(~node)
            pending += sorted(inputs, key=rank) if len(inputs) > 1 else inputs
    return order


def crossing(network: Network, items: Sequence[Sequence[int]], *, shared: bool = True) -> list[int]:
    """Count the tensors that cross a cut before each item, which is a list of nodes, and after the last.

    Without `shared`, those that pass more than half of the items are left out.
    """
    place = {node: index for index, nodes in enumerate(items) for node in nodes}
    last_read: dict[TensorId, int] = {}
    for node, index in place.items():
        for ref in network.needs(network.nodes[node]):
            if place.get(ref[0], index) < index:
                last_read[ref] = index
    change = [0] * (len(items) + 1)
    for (node, _), index in last_read.items():
        if shared or index - place[node] <= len(items) / 2:
            change[place[node] + 1] += 1
            change[index + 1] -= 1
    return list(accumulate(change))


def split_evenly(size: int) -> list[slice]:
    """Split a list of items that are all alike, so that one cut is as good as another."""
    count = _count(size)
    return [slice(size * number // count, size * (number + 1) // count) for number in range(count)]


def split_segments(network: Network, items: Sequence[Sequence[int]]) -> list[slice]:
    """Split items, each a list of nodes, into segments of about equal length, where fewest tensors cross."""
    live = crossing(network, items)
    count = _count(len(items))
    length = len(items) / count

    def best_near(ideal: int) -> int:
        reach = int(length * 0.4)
        return min(range(ideal - reach, ideal + reach + 1), key=lambda at: (live[at], abs(at - ideal)))

    cuts = [best_near(round(length * number)) for number in range(1, count)]
    return [slice(*ends) for ends in pairwise([0, *cuts, len(items)])]


def _count(size: int) -> int:
    return min(_MAX_SEGMENTS, math.ceil(size / _SEGMENT_LENGTH))
