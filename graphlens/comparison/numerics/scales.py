"""Judging errors at the scale of the numbers around them: outliers raise no alarm, and hide no small channel."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...values.distance import pieces
from .tolerance import Tolerance

_TAIL = 5
"""How many times its typical size the rounding error of one element, or of one channel, may reach."""
_SMALL = 0.25
_MIN_ELEMENTS = 4
_MAX_EXAMINED = 64


class Channel(NamedTuple):
    """A slice of a tensor, with its relative error."""

    error: float
    axis: int
    position: int
    size: float
    """Its root mean square, as a share of the whole tensor's."""


def has_stray_element(a: np.ndarray, b: np.ndarray, largest_error: float, tolerance: Tolerance) -> bool:
    """Whether an element is further off than rounding explains, for its own size and that of its row or channel.

    An element that is near zero among large ones has their rounding error, not its own.
    """
    rtol = tolerance.rtol * (_TAIL if tolerance.is_coarse else 1)
    typical = sum(float(np.abs(x).sum(dtype=np.float64)) for _, x, _ in pieces(a, b)) / a.size
    if largest_error <= rtol * typical:
        return False
    stray = np.concatenate(
        [start + np.flatnonzero(np.abs(x - y) > rtol * (np.abs(x) + typical)) for start, x, y in pieces(a, b)]
    )
    places, scale = np.unravel_index(stray, a.shape), np.full(stray.size, typical)
    for axis in range(a.ndim) if stray.size else ():
        if a.size > a.shape[axis]:
            scale = np.maximum(scale, _rms(a, axis)[places[axis]])
    return bool((np.abs(a[places] - b[places]) > rtol * (np.abs(a[places]) + scale)).any())


def lost_channel(a: np.ndarray, b: np.ndarray, tolerance: Tolerance, rms: float) -> Channel | None:
    """The worst of the channels that are too small to show in the whole tensor's error, and wrong at their own scale.

    Most of a channel's elements must be wrong, since one that an activation leaves at zero has no scale of its own.
    Nor have probabilities in a coarse format: theirs is 1.
    """
    if a.ndim < 2 or (tolerance.is_coarse and a.min() >= 0 and a.max() <= 1):
        return None
    limit, floor, found = _TAIL * tolerance.rtol, tolerance.rounding * rms, []
    for axis in {1, a.ndim - 1}:
        if a.size < _MIN_ELEMENTS * a.shape[axis]:
            continue
        scale = _rms(a, axis)
        if not (small := np.flatnonzero((floor < scale) & (scale < _SMALL * rms))).size:
            continue
        error, scale = np.abs(a.take(small, axis) - b.take(small, axis)), scale[small]
        off = _rms(error, axis)
        wrong = np.flatnonzero(off > limit * scale + floor)
        for at in wrong[np.argsort(-scale[wrong])][:_MAX_EXAMINED]:
            mine = np.abs(a.take(small[at], axis))
            if np.mean((error.take(at, axis) > tolerance.rtol * mine) & (mine > 0)) > 0.5:
                found.append(Channel(float(off[at] / scale[at]), axis, int(small[at]), float(scale[at]) / rms))
    return max(found, default=None)


def _rms(array: np.ndarray, axis: int) -> np.ndarray:
    """Of each slice along an axis."""
    view = array.reshape(math.prod(array.shape[:axis]), array.shape[axis], -1)
    return np.sqrt(np.einsum("ijk,ijk->j", view, view, dtype=np.float64) * (array.shape[axis] / array.size))
