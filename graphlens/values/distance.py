"""How far one value is from another: the one definition behind verdicts, causes and remedies. Workers use it too."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any, Iterator, NamedTuple

import numpy as np

ROUNDING = 1e-5
"""The relative error up to which float32's rounding explains a difference."""

_LOWEST = 1e30  # Masks use the lowest float in place of -inf,
_WIDE_MASK, _MILD_MASK = -1e8, -9e3  # or -1e9, or -1e4.
_MASK_RTOL = 0.01  # bfloat16 rounds a mask by up to 0.4%.
_PIECE = 1 << 15


class Distance(NamedTuple):
    """Sums over the elements that were compared, so that those of several arrays or samples can be joined."""

    max_abs: float = 0.0
    squared_error: float = 0.0
    squares_a: float = 0.0
    squares_b: float = 0.0
    product: float = 0.0
    size: float = 0
    is_exact: bool = False
    """Whether integers differ, which rounding cannot explain, however little it is."""

    @property
    def rel_l2(self) -> float:
        """‖a - b‖ / ‖a‖. Where a is all zeros, any difference is 1."""
        if self.squared_error in (0, math.inf):
            return self.squared_error
        return math.sqrt(self.squared_error / (self.squares_a or self.squared_error))

    @property
    def cosine(self) -> float:
        if not self.squared_error:
            return 1.0
        norms = math.sqrt(self.squares_a) * math.sqrt(self.squares_b)
        return self.product / norms if norms else math.nan

    @property
    def rms(self) -> float:
        return math.sqrt(self.squares_a / (self.size or 1))

    @property
    def rms_error(self) -> float:
        return math.sqrt(self.squared_error / (self.size or 1))

    @property
    def exceeds_rounding(self) -> bool:
        return self.is_exact or self.rel_l2 > ROUNDING

    def joined(self, other: Distance) -> Distance:
        error, a, b, product, size = (x + y for x, y in zip(self[1:6], other[1:6]))
        return Distance(max(self.max_abs, other.max_abs), error, a, b, product, size, self.is_exact or other.is_exact)


INFINITE = Distance(math.inf, math.inf)


def distance(a: Any, b: Any) -> Distance:
    """Between two arrays, or two sequences or maps of them. `a` is the reference.

    Masks that both have are left out. Truth values and integers of 32 bits or more are taken for labels, which are
    equal or not: `rel_l2` is then the root of the share that differs, so it too adds in quadrature. The distance is
    infinite between other shapes or strings, and where only one has NaN or Inf.
    """
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return distance(np.array(list(a.values())), np.array([b[key] for key in a]))
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return reduce(Distance.joined, map(distance, a, b), Distance())
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return Distance() if a is b else INFINITE
    kinds = {a.dtype.kind, b.dtype.kind}
    if a.shape != b.shape or kinds & set("OSU"):
        return Distance() if a.shape == b.shape and a.tolist() == b.tolist() else INFINITE
    if "c" in kinds:
        return distance([a.real, a.imag], [b.real, b.imag])
    measured = _between_numbers(*without_masks(a, b)) if a.size else Distance()
    if not kinds <= set("biu"):
        return measured
    unequal = int(np.count_nonzero(a != b))
    if a.dtype.kind != "b" and a.dtype.itemsize < 4:  # Pixels, or samples of sound.
        return measured._replace(is_exact=unequal > 0)
    # Beyond 2**53, different integers can be the same float.
    return Distance(
        max(measured.max_abs, min(unequal, 1)), unequal, a.size, a.size, a.size - unequal, a.size, unequal > 0
    )


@np.errstate(all="ignore")
def without_masks(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both as floats, with 0 where both hold the same NaN, Inf or mask. Those must not drown the errors beside them."""
    are_integers, a, b = {a.dtype.kind, b.dtype.kind} <= set("biu"), as_float(a), as_float(b)
    if are_integers or all(array.min() > _MILD_MASK and array.max() < _LOWEST for array in (a, b)):
        return a, b
    low, high = np.minimum(a, b), np.maximum(a, b)
    close = np.isclose(a, b, _MASK_RTOL, 0, equal_nan=True)
    masked = close & ~((low > -_LOWEST) & (high < _LOWEST))
    # A mask stays one when it is clipped to what a narrower format holds. Other numbers that end as -inf overflowed.
    overflows = (b == -np.inf) & (a > _WIDE_MASK) & ~np.isclose(a, np.finfo(np.float16).min, _MASK_RTOL)
    masks = (high <= _MILD_MASK) & ~overflows
    masked |= masks & (low <= -_LOWEST)
    others = np.abs(a[~masks & ~masked])
    if others.size and others.max() < -_MILD_MASK / 10:  # Masks stand apart from the other numbers.
        masked |= masks & (close | (low <= _WIDE_MASK))
    return np.where(masked, 0, a), np.where(masked, 0, b)


def typical_size(array: np.ndarray) -> float:
    """The mean magnitude of the finite elements, without any masks among them."""
    sizes = np.abs(without_masks(array, array)[0]) if array.size else array
    count = array.size - np.count_nonzero((sizes == 0) & (array != 0))
    return float(sizes.sum(dtype=np.float64) / count) if count else 0.0


def as_float(array: np.ndarray) -> np.ndarray:
    """In one piece, with an axis, and in float32 where that loses nothing."""
    is_narrow = array.dtype == np.float32 or array.dtype.itemsize <= 2
    return np.ascontiguousarray(array, np.float32 if is_narrow else np.float64)


def pieces(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Two arrays of one size as flat slices, each with the flat index at which it starts.

    A slice stays in the processor's cache, so a large weight is measured several times faster, and is not copied.
    """
    a, b = a.reshape(-1), b.reshape(-1)
    return ((start, a[start : start + _PIECE], b[start : start + _PIECE]) for start in range(0, a.size, _PIECE))


@np.errstate(all="ignore")
def _between_numbers(a: np.ndarray, b: np.ndarray) -> Distance:
    found = Distance()
    for _, x, y in pieces(a, b):
        error = x - y
        if not math.isfinite(max_abs := float(np.abs(error).max())):
            return INFINITE
        squares = _dot(x, x)
        sums = (_dot(error, error), squares, _dot(y, y), _dot(x, y)) if max_abs else (0.0, squares, squares, squares)
        found = found.joined(Distance(max_abs, *sums, x.size))
    return found


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """Not with BLAS, whose threads cost more than they give here. float64 is needed only beyond float32's range."""
    product = float(np.einsum("i,i", a, b))
    return product if 1e-25 < abs(product) < math.inf else float(np.einsum("i,i", a, b, dtype=np.float64))
