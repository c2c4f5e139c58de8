"""Summaries of an array, computed a chunk at a time so that no float64 copy of it is ever held."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph.types import Value, spread

STATISTICS = ("min", "max", "mean", "std", "nan", "inf", "zeros")
_CHUNK = 1 << 16


class Statistics(NamedTuple):
    """min, max, mean and std are over the finite elements, and NaN where there is none."""

    min: float
    max: float
    mean: float
    std: float
    nan: int
    inf: int
    zeros: int
    size: int
    negative_inf: int

    @property
    def largest(self) -> float:
        return max(abs(self.min), abs(self.max))


def is_real(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OSUc"


def chunks(value: Value) -> Iterator[np.ndarray]:
    """The elements of a real array, or of a sequence of them, as float64."""
    for array in filter(is_real, spread([value])):
        flat = array.reshape(-1)
        for start in range(0, flat.size, _CHUNK):
            with np.errstate(invalid="ignore"):  # A signalling NaN warns when it is cast.
                chunk = flat[start : start + _CHUNK].astype(np.float64)
            yield chunk


def statistics(value: Value) -> Statistics:
    low, high, mean, squares = math.inf, -math.inf, 0.0, 0.0
    count = nan = zeros = size = negative_inf = 0
    for chunk in chunks(value):
        size += chunk.size
        zeros += int(np.count_nonzero(chunk == 0))
        if not (finite := np.isfinite(chunk)).all():
            nan += int(np.count_nonzero(np.isnan(chunk)))
            negative_inf += int(np.count_nonzero(chunk == -np.inf))
            chunk = chunk[finite]
        if chunk.size:
            low, high = min(low, float(chunk.min())), max(high, float(chunk.max()))
            # Chan's merge of two means and sums of squares, which stays exact where a large mean hides a small spread.
            with np.errstate(over="ignore", invalid="ignore"):
                centre = float(chunk.mean())
                chunk -= centre
                shift, share = centre - mean, chunk.size / (count + chunk.size)
                squares += float(np.square(chunk, out=chunk).sum()) + (shift * shift * count * share if count else 0)
            mean += shift * share
            count += chunk.size
    moments = (low, high, mean, math.sqrt(squares / count)) if count else (math.nan,) * 4
    return Statistics(*moments, nan, size - count - nan, zeros, size, negative_inf)


def histogram(value: Value, summary: Statistics, bins: int = 40) -> list[int]:
    """Counts of the finite elements in equal bins from min to max. Empty if they are all the same."""
    counts = np.zeros(bins, np.int64)
    half_span = summary.max / 2 - summary.min / 2  # Halved, since the full span of float64 overflows.
    if not half_span > 0:
        return []
    for chunk in chunks(value):
        places = (chunk[np.isfinite(chunk)] / 2 - summary.min / 2) / half_span * bins
        counts += np.bincount(np.minimum(places.astype(np.intp), bins - 1), minlength=bins)
    return counts.tolist()
