"""Finding the parts of a model that repeat, by their structure."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np

from ..graph.network import Network
from .group import Box, Group, nodes_in
from .segments import crossing
from .structure import Structure

_LEAST_NODES = 4
"""Shorter stretches recur in any model, and are blocks only if they have weights and come three times."""
_PERIODS_TRIED = 6
_WINDOWS = 5
_INDEX = re.compile(r"[._]?\d+(?=/|$)")


@lru_cache(maxsize=1024)
def stem(label: str) -> str:
    """Return a label without its index: "layer" for "layer.3"."""
    return _INDEX.sub("", label).strip("/ ")


def index(label: str) -> int:
    """Return a label's index, or 0 if it has none: 3 for "layer.3"."""
    return int(found[0].lstrip("._")[:9]) if (found := _INDEX.search(label)) else 0


def runs_of_groups(network: Network, structure: Structure, boxes: list[Box]) -> Iterator[list[Box]]:
    """Split boxes into runs. In a run of several, all are groups of like structure, and at least two are equal."""

    def follows(before: Box, box: Box, after: Box | None) -> bool:
        if not (isinstance(before, Group) and isinstance(box, Group) and before.kind == box.kind != "repeat"):
            return False
        is_equal = structure.token(before) == structure.token(box)
        if stem(before.label) != stem(box.label):  # Queries, keys and values are projected alike, but are no repeat.
            return is_equal and len(nodes_in(box)) >= _LEAST_NODES and _feeds(network, nodes_in(before), nodes_in(box))
        if is_equal or (after is not None and structure.token(before) == structure.token(after)):
            return True
        return structure.similarity(nodes_in(before), nodes_in(box)) > 0

    run: list[Box] = []
    for box, after in pairwise([*boxes, None, None]):
        between_equals = len(run) > 1 and box is not None and structure.token(run[-2]) == structure.token(box)
        if run and (box is None or not (between_equals or follows(run[-1], box, after))):
            is_repeat = len({structure.token(each) for each in run}) < len(run)
            yield from [run] if is_repeat else ([each] for each in run)
            run = []
        if box is not None:
            run.append(box)


class BlockFinder:
    """Finds the stretches of a list of boxes that recur one after the other, by the boxes' `tokens`.

    Its time is about linear in the length of the list.
    """

    def __init__(self, network: Network, structure: Structure, boxes: list[Box], tokens: list[int]) -> None:
        self._network, self._structure, self._boxes = network, structure, boxes
        self._tokens = np.array(tokens, np.uint64)
        self._nodes = [nodes_in(box) for box in boxes]
        self._before = [0, *accumulate(map(len, self._nodes))]
        self._taken = np.array([isinstance(box, Group) and box.kind == "repeat" for box in boxes])

    def blocks(self, *, only_clean: bool) -> list[slice]:
        """Return the blocks, in order. They include a neighbour of a repeat that differs from it a little.

        With `only_clean`, a block must have several layers, and pass a single tensor to the next.
        """
        stretches = {period: self._stretches(period) for period in self._periods()}

        def saved(period: int) -> int:
            """How many nodes fewer there are to look at, with each repeat shown once."""
            ends = ((start, start + ((stop - start) // period - 1) * period) for start, stop in stretches[period])
            return sum(self._before[stop] - self._before[start] for start, stop in ends)

        blocks = []
        for period in sorted(stretches, key=lambda period: (-saved(period), period)):
            runs = []
            for start, stop in self._stretches(period) if stretches[period] else ():
                if (cuts := self._cuts(start, stop, period)) and (not only_clean or self._is_clean(cuts)):
                    self._taken[cuts[0] : cuts[-1]] = True
                    runs.append(cuts)
            for cuts in runs:
                blocks += [slice(*ends) for ends in pairwise(cuts)]
                first = slice(*cuts[:2])
                blocks += self._neighbours(first, cuts[0], -1) + self._neighbours(first, cuts[-1], 1)
        return sorted(blocks, key=lambda block: block.start)

    def _periods(self) -> set[int]:
        """Return the commonest distances at which windows of 1, 4, 16 and more tokens recur."""
        periods, hashes = set[int](), self._tokens
        for width in (4**power for power in range(_WINDOWS)):
            order = np.argsort(hashes, kind="stable")
            distances = np.diff(order)[hashes[order][1:] == hashes[order][:-1]]
            periods |= {period for period, _ in Counter(distances.tolist()).most_common(_PERIODS_TRIED)}
            for step in (width, 2 * width):
                hashes = hashes[:-step] * np.uint64(1_000_003 + 2 * step) + hashes[step:]
        return periods - {1}

    def _stretches(self, period: int) -> list[tuple[int, int]]:
        """Return the longest stretches of free boxes that have this period and hold it at least twice."""
        tokens, free = self._tokens, ~self._taken
        same = (tokens[:-period] == tokens[period:]) & free[:-period] & free[period:]
        ends = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2)
        found = [(start, stop + period) for start, stop in ends[ends[:, 1] - ends[:, 0] >= period].tolist()]
        return [(start, stop) for start, stop in found if self._is_block(start, period)]

    def _is_block(self, start: int, period: int) -> bool:
        tokens = self._tokens[start : start + period]
        if any(period % step == 0 and (tokens[:-step] == tokens[step:]).all() for step in range(1, period // 2 + 1)):
            return False
        nodes = self._nodes_of(slice(start, start + period))
        return len(nodes) >= _LEAST_NODES or any(map(self._structure.has_weights, nodes))

    def _cuts(self, start: int, stop: int, period: int) -> list[int]:
        """Return where the blocks of a stretch begin and end: at the phase that fewest tensors cross, or the latest."""
        start += int(self._taken[start : start + period].sum())  # Stretches of one period can overlap.
        if stop - start < 2 * period:
            return []
        inner = min(range(stop - 2 * period + 1, stop - period + 1), key=lambda at: (self._cost(at), -at))
        cuts = list(range(start + (inner - start) % period, stop + 1, period))
        blocks = [self._nodes_of(slice(*ends)) for ends in pairwise(cuts[:4])]
        is_repeat = len(blocks) > (1 if len(blocks[0]) >= _LEAST_NODES else 2) and _feeds(self._network, *blocks[:2])
        return cuts if is_repeat else []

    def _is_clean(self, cuts: list[int]) -> bool:
        network, nodes = self._network, self._nodes_of(slice(*cuts[:2]))
        layers = sum(network.op_info(network.nodes[node]).family == "layer" for node in nodes)
        return layers > 1 and all(self._crossing[cut] <= 1 for cut in cuts)

    def _neighbours(self, block: slice, edge: int, direction: int) -> list[slice]:
        """Return the free stretches that lead away from `edge` and are similar to `block`, and take them."""
        found: list[slice] = []
        period, nodes = block.stop - block.start, self._nodes_of(block)
        while True:
            ends = []
            for length in range(1, period * 3 // 2 + 2):
                end = edge + direction * length
                if not 0 <= end <= len(self._boxes) or self._taken[end - (direction > 0)]:
                    break
                ends += [end] * (length * 3 >= period * 2)
            if not ends:
                return found
            end = min(ends, key=lambda at: (self._cost(at), abs(abs(at - edge) - period), -at))
            part = slice(min(edge, end), max(edge, end))
            if self._structure.similarity(nodes, self._nodes_of(part)) < 0.6:
                return found
            self._taken[part] = True
            found.append(part)
            edge = end

    def _cost(self, at: int) -> float:
        """How badly a cut before this box fits. An activation or a normalisation belongs to what precedes it."""
        box = self._boxes[at] if at < len(self._boxes) else None
        is_tail = isinstance(box, int) and self._network.op_info(self._network.nodes[box]).fusible
        return max(self._crossing[at], 1) + is_tail / 2

    @cached_property
    def _crossing(self) -> list[int]:
        return crossing(self._network, self._nodes, shared=False)

    def _nodes_of(self, part: slice) -> list[int]:
        return [node for nodes in self._nodes[part] for node in nodes]


def _feeds(network: Network, before: list[int], after: list[int]) -> bool:
    producers = set(before)
    return any(ref[0] in producers for node in after for ref in network.needs(network.nodes[node]))
