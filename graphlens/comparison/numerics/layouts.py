"""The ways in which a converter may arrange the same numbers, and which of them two values bear out."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice, permutations
from typing import Literal, NamedTuple

import numpy as np

from ...values.distance import distance
from ...values.statistics import is_real

LayoutChanges = Literal["port", "inner", "reshaped", "permuted"]
"""What may differ, cumulatively: the channels' place, blocks of channels, the shape, the axes' order."""

AGREEING = 0.15
"""The largest relative error at which two tensors can still be taken for the same, after quantisation."""
UNRELATED = 0.6  # The same numbers in a random order are about 1.4 apart, or 1 after a Relu.
SAMPLE = 4096
"""How many elements of a large tensor are enough to tell it from another."""

_MAX_PERMUTED = 4
_BLOCKS = (8, 16)  # onnxruntime's NCHWc, with AVX2 and AVX-512.

Shape = tuple[int, ...]


class Layout(NamedTuple):
    """How to see a's array as b's: reshape it, put its axes in `order`, and reshape it again."""

    note: str = ""
    order: tuple[int, ...] | None = None
    shapes: tuple[Shape, Shape, Shape] | None = None
    """a's, the one whose axes are ordered, and b's. Without them nothing is reshaped, and any size will do."""

    def to_b(self, array: np.ndarray) -> np.ndarray:
        if self.shapes:
            return (
                array.reshape(self.shapes[1])
                .transpose(self.order or range(len(self.shapes[1])))
                .reshape(self.shapes[2])
            )
        return array.transpose(self.order) if self.order else array

    def to_a(self, array: np.ndarray) -> np.ndarray:
        if self.shapes and self.order:
            array = array.reshape([self.shapes[1][axis] for axis in self.order])
        array = array.transpose(np.argsort(self.order)) if self.order else array
        return array.reshape(self.shapes[0]) if self.shapes else array


class View(NamedTuple):
    """a's array in b's layout. Blocks of channels have a note, but no `layout`, as their padding is b's."""

    note: str
    array: np.ndarray
    layout: Layout | None


def aligned(a: np.ndarray, b: np.ndarray, allowed: LayoutChanges) -> View | None:
    """`a` in `b`'s layout. Another layout than its own counts only if the values bear it out, or formats differ."""
    options = [View(each.note, each.to_b(a), each) for each in usual_layouts(a.shape, b.shape, allowed)]
    plain = options[0] if options and (allowed in ("reshaped", "permuted") or not options[0].note) else None
    has_others = len(options) > 1 or allowed == "permuted" or (allowed != "port" and b.ndim == 4)
    if not (is_real(a) and is_real(b)) or (plain and (b.ndim < 2 or not has_others)):
        return next(iter(options), None)
    # A sample tells layouts apart, unless nearly all is zero.
    step = max(b.size // SAMPLE, 1) | 1
    places = np.unravel_index(np.arange(0, b.size, step), b.shape) if step > 1 else ...
    places = places if np.count_nonzero(b[places]) > SAMPLE // 8 else ...

    def error(option: View) -> float:
        return distance(option.array[places], b[places]).rel_l2

    errors = list(map(error, options))
    if min(errors, default=math.inf) < AGREEING:
        return options[errors.index(min(errors))]
    others = [*_blocked(a, b)] if allowed != "port" else []
    if allowed == "permuted":
        others += [*options[1:], *(View(each.note, each.to_b(a), each) for each in _permuted(a.shape, b.shape))]
    least, best = min(zip(map(error, others), others, strict=True), key=lambda each: each[0], default=(math.inf, None))
    return best if least < min([UNRELATED, *(each / 2 for each in errors[:1])]) else plain


def usual_layouts(a: Shape, b: Shape, allowed: LayoutChanges) -> Iterator[Layout]:
    """Each usual way from one shape to another. No change comes first, if they are the same."""
    is_free, rank = allowed in ("reshaped", "permuted"), len(a)
    if a == b:
        yield Layout()
    if rank >= (2 if is_free else 4) and (is_free or a != b):
        first = min(1, rank - 2)
        last = (*range(first), *range(first + 1, rank), first)
        orders = {last: "channels last in b"}
        orders.setdefault(tuple(np.argsort(last).tolist()), "channels first in b")
        for order, note in orders.items():
            if tuple(a[axis] for axis in order) == b:
                yield Layout("transposed in b" if rank == 2 else note, order)
    if is_free and a != b and math.prod(a) == math.prod(b):
        yield Layout("reshaped in b", None, (a, a, b))


def _permuted(a: Shape, b: Shape) -> Iterator[Layout]:
    mine, theirs = (tuple(size for size in shape if size != 1) for shape in (a, b))
    rank = max(len(mine), len(theirs))
    if math.prod(a) != math.prod(b) or rank > _MAX_PERMUTED:
        return
    for order in islice(permutations(range(rank)), 1, None):
        if len(mine) < rank:  # Such as an LSTM's result, whose directions are an axis of their own in ONNX.
            yield Layout("transposed in b", order, (a, tuple(theirs[axis] for axis in np.argsort(order)), b))
        elif len(theirs) < rank or tuple(mine[axis] for axis in order) == theirs:
            yield Layout("transposed in b", order, (a, mine, b))


def _blocked(a: np.ndarray, b: np.ndarray) -> Iterator[View]:
    """A blocked tensor claims the shape [N, C, H, W], with C padded, and holds [N, C / block, H, W, block]."""
    if a.ndim != 4 or b.ndim != 4 or (a.shape[0], *a.shape[2:]) != (b.shape[0], *b.shape[2:]) or not a.size:
        return
    mine, theirs = a.shape[1], b.shape[1]
    for block in _BLOCKS:
        if theirs % block == 0 and 0 <= theirs - mine < block:
            padded = np.concatenate([a, _unblocked(b, block)[:, mine:]], 1)  # The padding may hold anything.
            blocks = padded.reshape(b.shape[0], -1, block, *b.shape[2:])
            yield View(f"in blocks of {block} channels in b", np.moveaxis(blocks, 2, -1).reshape(b.shape), None)
        if mine % block == 0 and 0 <= mine - theirs < block:
            yield View(f"in blocks of {block} channels in a", _unblocked(a, block)[:, :theirs], None)


def _unblocked(array: np.ndarray, block: int) -> np.ndarray:
    return np.moveaxis(array.reshape(array.shape[0], -1, *array.shape[2:], block), -1, 2).reshape(array.shape)


def is_rearranged(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays hold the same numbers, in any order."""
    return a.size == b.size and is_real(a) and is_real(b) and np.array_equal(np.sort(a, None), np.sort(b, None))
