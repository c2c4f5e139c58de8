"""The error between each of a's values and each of b's, and the pairs that stand out in such a table."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ..graph.grouping import grouped
from ..graph.types import Value
from ..values.distance import distance, without_masks
from ..values.statistics import is_real
from .feeds import in_layout
from .pairing import Partner, Partners

EQUAL = 1e-4
"""Relative errors up to this are rounding, so a smaller one is no better."""
RELATED = 0.5
"""The largest relative error at which two values can be the same one. Unrelated ones are about 1 apart, or more."""
MARGIN = 3
"""How many times smaller an error must be than its rivals, to decide between them."""

_SKETCH = 256


def sketch(array: np.ndarray) -> np.ndarray:
    """A count sketch: at most 256 numbers, between which distances are about those between the whole arrays."""
    if not array.size:
        return np.zeros(0)
    flat = np.nan_to_num(without_masks(array, array)[0].ravel())
    if flat.size <= _SKETCH:
        return flat.astype(np.float64)
    signed = np.pad(flat * _signs(flat.size), (0, -flat.size % _SKETCH))
    return signed.reshape(-1, _SKETCH).sum(0, dtype=np.float64)


@lru_cache(maxsize=4)
def _signs(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 2, size, np.int8) * np.int8(2) - np.int8(1)


def is_numeric(value: Value) -> bool:
    return isinstance(value, np.ndarray) and is_real(value)


def in_shape(value: Value, shape: tuple[int, ...]) -> np.ndarray | None:
    """A numeric output in the shape of another model's, or None if a converter would not have made it from that."""
    if not is_numeric(value) or value.size != math.prod(shape):
        return None
    array = in_layout(value, shape)
    return array.reshape(shape) if array.squeeze().shape == tuple(size for size in shape if size != 1) else None


def output_errors(expected: Sequence[list[Value]], actual: Sequence[list[Value]]) -> np.ndarray:
    """The relative error of each output of b (columns) against each of a (rows), over some samples.

    Both arguments have a list of outputs for each sample. The error is infinite where the shapes do not fit.
    """
    squares, norms = zip(*map(_squared_errors, expected, actual), strict=True)
    return _relative(np.sum(squares, 0), np.sum(norms, 0))


def vector_errors(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The relative error of each row of `actual` (columns) against each row of `expected` (rows)."""
    return _relative(_squared_distances(expected, actual), np.square(expected).sum(1, keepdims=True))


def _squared_errors(lefts: list[Value], rights: list[Value]) -> tuple[np.ndarray, np.ndarray]:
    squares, norms = np.full((len(lefts), len(rights)), np.inf), np.zeros((len(lefts), 1))
    by_shape = grouped(range(len(lefts)), lambda row: lefts[row].shape if is_numeric(lefts[row]) else None)
    for shape, rows in by_shape.items():
        if shape is None:  # Strings, sequences and maps. None stands for an output without a value.
            for row in (row for row in rows if lefts[row] is not None):
                squares[row], norms[row] = [distance(lefts[row], right).rel_l2 ** 2 for right in rights], 1
            continue
        mine = np.array([sketch(lefts[row]) for row in rows])
        norms[rows] = np.square(mine).sum(1, keepdims=True)
        if theirs := {at: array for at, right in enumerate(rights) if (array := in_shape(right, shape)) is not None}:
            squares[np.ix_(rows, list(theirs))] = _squared_distances(mine, np.array(list(map(sketch, theirs.values()))))
    return squares, norms


def _squared_distances(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.array([np.square(theirs - row).sum(1) for row in mine])


@np.errstate(all="ignore")
def _relative(squares: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """As `Distance.rel_l2`: against all zeros, any difference is 1."""
    errors = np.sqrt(squares / np.where(norms > 0, norms, squares))
    return np.where(squares == 0, 0, np.where(np.isfinite(errors), errors, np.inf))


def closest(errors: np.ndarray, *preferences: Partners, margin: float = MARGIN, limit: float = RELATED) -> Partners:
    """For the rows of a table of errors, the columns that are within `limit`, and `margin` times closer than others.

    Among columns that the values cannot tell apart, a row takes its partner in the first of `preferences` that has one
    there. Failing that, they are paired in order if they are all equal, and otherwise left open.
    """
    errors = np.maximum(errors, EQUAL)
    is_close = (errors < limit) & (errors < margin * errors.min(1, keepdims=True, initial=np.inf))
    found: Partners = {}
    for preferred in preferences:
        for row, partner in preferred.items():
            if is_close[row, partner.position]:
                found[row] = partner
                is_close[row], is_close[:, partner.position] = False, False
    # A column that fits another row far better is that row's.
    is_close &= errors < margin * np.where(is_close, errors, np.inf).min(0, keepdims=True, initial=np.inf)
    rivals = is_close.sum(0)
    for columns, rows in grouped(range(len(errors)), lambda row: tuple(np.flatnonzero(is_close[row]))).items():
        if not columns or (rivals[list(columns)] > len(rows)).any():
            continue
        if len(rows) == len(columns) == 1:
            found[rows[0]] = Partner(int(columns[0]), "value")
        elif (errors[np.ix_(rows, list(map(int, columns)))] <= EQUAL).all():
            found |= {row: Partner(int(at), "interchangeable") for row, at in zip(rows, columns, strict=False)}
    return found
