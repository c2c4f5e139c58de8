"""From a pair of regions that differ to the fewest nodes that make them do so.

The head of a region is sound as far as its tensors, computed from the same inputs, equal some of the other's. Its tail
is sound from any tensor at which the other model's value can be put in to give the other model's result.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ...execution.capture import RuntimeRefused
from ...graph.reach import reached
from ...graph.records import Node, TensorId
from ...graph.types import numpy_dtype
from ...values.distance import as_float, distance
from ...values.statistics import is_real
from ..numerics.difference import difference
from ..numerics.layouts import aligned, usual_layouts
from .alignment import RegionPair
from .cuts import SIDES, A, B
from .replay import Replay

_MOST_TRIALS = 64


class Core(NamedTuple):
    """The part of each region that holds the difference."""

    ends: tuple[TensorId, TensorId]
    """The tensors at which it ends. If they are weights, those are the difference."""
    nodes: tuple[list[Node], list[Node]]
    """In order, with the constants that differ. One list is empty where only the other model has a step."""


def whole(replay: Replay, pair: RegionPair) -> Core:
    return Core(pair.cut.refs, (replay.nodes(pair, A), replay.nodes(pair, B)))


def narrowed(replay: Replay, pair: RegionPair) -> Core:
    """The smallest core that experiments bear out, or else the whole regions."""
    with suppress(RuntimeRefused):
        return _Narrowing(replay, pair).core()
    return whole(replay, pair)


class _Narrowing:
    def __init__(self, replay: Replay, pair: RegionPair) -> None:
        self._replay, self._pair, self._mine, self._theirs = replay, pair, replay.side, 1 - replay.side
        self._limit = min(replay.rtol(pair), replay.errors[pair.cut].rel_l2 / 10)
        """Up to which error two values are the same, as against this pair's results."""
        inner = [[ref for node in replay.nodes(pair, side) for ref in node.refs] for side in SIDES]
        self._sides = list(replay.sides)
        self._sides[self._mine] = replay.run([pair], inner[self._mine])
        self._refs = [[*pair.regions[side].inputs, *inner[side]] for side in SIDES]
        self._values = [{ref: self._read(side, ref) for ref in self._refs[side]} for side in SIDES]
        self._norms = [{ref: _rms(values[0]) for ref, values in found.items() if values} for found in self._values]
        self._equal = [set(pair.regions[side].inputs) for side in SIDES]
        self._alike = list(self._of_one_size())
        for refs in filter(self._are_equal, self._alike):
            for side in SIDES:
                self._equal[side].add(refs[side])

    def core(self) -> Core:
        found = Core(ends := self._pair.cut.refs, self._nodes(ends))
        if not self._replay.recorded(self._pair.cut):  # The other model failed, so no tail can be shown to be sound.
            return found
        sizes = [{ref: self._size(side, ref) for ref in self._refs[side]} for side in SIDES]

        def size(refs: tuple[TensorId, TensorId]) -> int:
            return sizes[A][refs[A]] + sizes[B][refs[B]]

        guesses = sorted((refs for refs in self._alike if size(refs) < size(ends) and self._may_be(refs)), key=size)
        guesses = sorted(guesses[: 4 * _MOST_TRIALS], key=lambda refs: (size(refs), self._error(refs)))
        trials = ((refs, values) for refs in guesses for values in self._in_my_layouts(refs))
        for refs, values in islice(trials, _MOST_TRIALS):
            if self._gives_their_result(refs[self._mine], values):
                return Core(refs, self._nodes(refs))
        return found

    def _read(self, side: int, ref: TensorId) -> list[np.ndarray]:
        """Its real values, or none unless they are arrays of numbers."""
        cut = self._pair.sources[side].get(ref)
        if cut and side == self._mine:
            values = [cut.layout.to_b(each) if side == B else each for each in self._replay.recorded(cut)]
        else:
            values = self._sides[side].values(ref) or []
        return values if all(is_real(each) and each.size for each in values) else []

    def _of_one_size(self) -> Iterator[tuple[TensorId, TensorId]]:
        sizes = [{ref: [each.size for each in values] for ref, values in found.items()} for found in self._values]
        return ((x, y) for x, y in product(*self._refs) if sizes[A][x] and sizes[A][x] == sizes[B][y])

    def _are_equal(self, refs: tuple[TensorId, TensorId]) -> bool:
        """Across formats in any layout, unless a node only rearranges numbers: that may be the fault."""
        if refs == self._pair.cut.refs or not math.isclose(
            self._norms[A][refs[A]], self._norms[B][refs[B]], rel_tol=self._limit + 1e-9
        ):
            return False
        ends = list(zip(self._sides, refs, strict=True))
        if any(self._is_idle_result(side, refs) for side in SIDES):
            return False
        is_view = any(side.is_view(ref) and not side.is_fixed(ref) for side, ref in ends)
        if self._replay.alignment.matching.across_formats and not is_view:
            return self._error(refs) <= self._limit
        return distance(self._values[A][refs[A]], self._values[B][refs[B]]).rel_l2 <= self._limit

    def _is_idle_result(self, side: int, refs: tuple[TensorId, TensorId]) -> bool:
        """Whether an operator's result is set against the other region's input. It may pass just these numbers on."""
        model, pair = self._sides[side], self._pair
        is_result = refs[side] == pair.cut.refs[side] and model.computes(model.node(refs[side]))
        return is_result and refs[1 - side] in pair.regions[1 - side].inputs

    def _error(self, refs: tuple[TensorId, TensorId]) -> float:
        return difference(self._values[A][refs[A]], self._values[B][refs[B]], None, "permuted").rel_l2

    def _may_be(self, refs: tuple[TensorId, TensorId]) -> bool:
        """Whether it is worth trying the other model's tensor in place of the replayed one's."""
        ends = list(zip(self._sides, refs, strict=True))
        # A result that is put in earlier can come out unchanged, as through a Relu, and so proves nothing.
        is_result = any(refs[side] == self._pair.cut.refs[side] for side in SIDES)
        is_weight = self._sides[self._mine].node(refs[self._mine]).kind == "constant"
        are_fixed = all(side.is_fixed(ref) for side, ref in ends)
        if all(refs[side] in self._equal[side] for side in SIDES):  # A weight's mere rounding can do great harm.
            return are_fixed and 0 < self._error(refs) <= self._limit
        return not is_result and (are_fixed or not (is_weight or self._is_done_twice(refs)))

    def _is_done_twice(self, refs: tuple[TensorId, TensorId]) -> bool:
        """Whether their tensor comes after a norm or a pooling that the replayed model has yet to do.

        Done again, that may change nothing, and so would pass for sound.
        """

        def summaries(side: int) -> tuple[int, int]:
            """How many come before the tensor, and how many do not."""
            info = self._sides[side].network.op_info
            before, total = (
                sum(info(node).family == "summary" for node in nodes)
                for nodes in (self._head(side, refs[side]), self._replay.nodes(self._pair, side))
            )
            return before, total - before

        (done, to_do), (their_done, their_to_do) = summaries(self._mine), summaries(self._theirs)
        return their_done > done and to_do > 0 and not their_to_do

    def _in_my_layouts(self, refs: tuple[TensorId, TensorId]) -> Iterator[list[np.ndarray]]:
        mine, theirs = (self._values[side][refs[side]] for side in (self._mine, self._theirs))
        model = self._replay.sides[self._mine]
        if model.quantization(refs[self._mine]):
            return
        dtype = numpy_dtype(model.type(refs[self._mine])[0] or mine[0].dtype.name)
        best = aligned(theirs[0], mine[0], "permuted")
        usual = usual_layouts(theirs[0].shape, mine[0].shape, "reshaped")
        for layout in dict.fromkeys(filter(None, (best and best.layout, *usual))):
            with suppress(ValueError), np.errstate(all="ignore"):
                yield [layout.to_b(value).astype(dtype) for value in theirs]

    def _gives_their_result(self, ref: TensorId, values: list[np.ndarray]) -> bool:
        with suppress(RuntimeRefused):
            run = self._replay.run([self._pair], [self._pair.cut.refs[self._mine]], {ref: values})
            return (measured := self._replay.error(self._pair, run)) is not None and measured.rel_l2 <= self._limit
        return False

    def _nodes(self, ends: tuple[TensorId, TensorId]) -> tuple[list[Node], list[Node]]:
        return self._head(A, ends[A]), self._head(B, ends[B])

    def _head(self, side: int, end: TensorId) -> list[Node]:
        """The nodes that compute a tensor from those which both models have."""
        model, equal = self._sides[side], self._equal[side]

        def sources(ref: TensorId) -> list[TensorId]:
            return [each for each in model.network.needs(model.node(ref)) if each not in equal]

        nodes = {ref[0] for ref in reached([] if end in equal else [end], sources)}
        return model.in_order(nodes & self._pair.regions[side].nodes)

    def _size(self, side: int, end: TensorId) -> int:
        return sum(map(self._sides[side].computes, self._head(side, end)))


def _rms(array: np.ndarray) -> float:
    numbers = as_float(array)
    return distance(numbers, numbers).rms
