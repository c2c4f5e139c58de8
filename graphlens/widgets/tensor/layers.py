"""The arrays of real numbers that pictures show, including those that are computed a piece at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .position import Index

CHUNK = 1 << 18
"""About how many elements are held at once."""


@dataclass(frozen=True)
class Layer:
    """An element-wise function of arrays of one shape. Only the part that is indexed is computed."""

    label: str
    arrays: tuple[np.ndarray, ...]
    function: Callable[..., np.ndarray] = np.asarray
    digits: int | None = None
    """How many significant digits mean something, if not all do."""

    @property
    def shape(self) -> Index:
        return self.arrays[0].shape

    def __getitem__(self, key: Any) -> np.ndarray:
        """Return those elements, in a dtype of numpy's own that holds them exactly."""
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*(_native(np.asarray(array[key], array.dtype)) for array in self.arrays)))

    def viewed(self, view: Callable[[np.ndarray], np.ndarray]) -> Layer:
        """Return the layer that results from slicing, transposing or reshaping it by `view`."""
        return replace(self, arrays=tuple(map(view, self.arrays)))


def difference(a: np.ndarray, b: np.ndarray) -> Layer:
    """Return b - a, which is 0 where both are the same infinity, or both NaN."""
    return Layer("b \u2212 a", (a, b), _subtract, digits=7)


def magnitude(array: np.ndarray) -> Layer:
    return Layer("magnitude", (array,), np.abs)


def find(layer: Layer, target: str) -> Index | None:
    """Return the index of the first element that is `target`, or None if there is none.

    "max" and "min" are finite. "nonfinite" is a NaN, or else +inf, or else -inf. "largest" is in magnitude, NaN first.
    """
    flat, best, place = layer.viewed(np.ravel), -np.inf, None
    for start in range(0, flat.shape[0], CHUNK):
        scores, eligible = _SCORES[target](flat[start : start + CHUNK])
        if not eligible.any():
            continue
        at = scores.argmax() if eligible.all() else np.flatnonzero(eligible)[scores[eligible].argmax()]
        score = scores[at].item()
        if place is None or not score <= best:
            best, place = score, start + int(at)
        if np.isnan(best):
            break
    return None if place is None else tuple(map(int, np.unravel_index(place, layer.shape)))


_SCORES: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "max": lambda chunk: (chunk, np.isfinite(chunk)),
    "min": lambda chunk: (-chunk if chunk.dtype.kind == "f" else ~chunk, np.isfinite(chunk)),
    "nonfinite": lambda chunk: (chunk, ~np.isfinite(chunk)),
    "largest": lambda chunk: (np.abs(chunk), chunk != 0),
}


def _native(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind in "biucOSU" or array.dtype in (np.float32, np.float64):
        return array
    return array.astype(np.int32 if "int" in array.dtype.name else np.float32)


def _subtract(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if a.dtype == b.dtype and a.dtype.kind in "iu":  # As floats, two large integers could be equal.
        gap = np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)
        return np.where(b < a, -1.0, 1.0) * gap
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0.0, np.subtract(b, a, dtype=np.float64))
