"""The distance between two tensors in the layout that fits, and whether it is within a tolerance."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...graph.text import counted
from ...graph.types import Value
from ...values.distance import INFINITE, Distance, as_float, distance, pieces, typical_size, without_masks
from ...values.statistics import is_real
from .layouts import LayoutChanges, aligned
from .scales import Channel, has_stray_element, lost_channel
from .tolerance import Tolerance


class Element(NamedTuple):
    """The element that differs most: where it is in b, and both real values."""

    item: int
    """Which of the tensor's values, counting occurrences and the items of sequences."""
    position: tuple[int, ...]
    a: float
    b: float


class Difference(NamedTuple):
    distance: Distance
    diverges: bool = False
    note: str = ""
    worst: Element | None = None
    """None if all are equal, or none could be set against another."""
    channel: Channel | None = None
    """A small channel that is wrong at its own scale, though the tensor as a whole is within the tolerance."""
    is_noise: bool = False
    """Whether large numbers cancelled, so that the relative error says nothing."""

    @classmethod
    def total(cls, note: str, worst: Element | None = None) -> Difference:
        """Between values that cannot be set against each other."""
        return cls(INFINITE, True, note, worst)

    @property
    def max_abs(self) -> float:
        return self.distance.max_abs

    @property
    def rel_l2(self) -> float:
        return self.distance.rel_l2

    def joined(self, other: Difference) -> Difference:
        """Over the elements of both, as for two samples."""
        return max(self, other, key=lambda each: each.max_abs)._replace(
            distance=self.distance.joined(other.distance),
            diverges=self.diverges or other.diverges,
            channel=max(filter(None, (self.channel, other.channel)), default=None),
            is_noise=self.is_noise and other.is_noise,
        )


def least_error(a: list[Value], b: list[Value]) -> float:
    """The relative error, in the layout that suits best."""
    return difference(a, b, None, "permuted").rel_l2


def difference(a: list[Value], b: list[Value], tolerance: Tolerance | None, allowed: LayoutChanges) -> Difference:
    """Between all the values of two tensors. Without a tolerance it only measures, and `diverges` means nothing."""
    if len(a) != len(b):
        return Difference.total(f"{counted(len(a), 'value')} in a, {len(b)} in b")
    pairs, note = list[tuple[int, np.ndarray, np.ndarray]](), ""
    for item, (left, right) in enumerate(zip(a, b, strict=True)):
        if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
            if type(left) is not type(right) or left != right:
                return Difference.total("other contents")
        elif (view := aligned(left, right, allowed)) is None:
            return Difference.total(f"shape {list(left.shape)} in a, {list(right.shape)} in b")
        elif is_real(left) and is_real(right):
            note = view.note
            pairs.append((item, view.array, right))
        elif left.dtype.kind == right.dtype.kind == "c":
            pairs += [(item, view.array.real, right.real), (item, view.array.imag, right.imag)]
        elif view.array.tolist() != right.tolist():
            return Difference.total("other contents")
    measured = _measure_all(pairs, tolerance)
    return measured._replace(note=measured.note or note)


def _measure_all(pairs: list[tuple[int, np.ndarray, np.ndarray]], tolerance: Tolerance | None) -> Difference:
    """Several arrays are measured as one, which has no channels."""
    if not pairs:
        return Difference(Distance())
    items, lefts, rights = zip(*pairs, strict=True)
    if len(pairs) == 1:
        return _measure(lefts[0], rights[0], tolerance)
    a, b = (
        np.concatenate([(each if each.dtype.kind in "biu" else as_float(each)).ravel() for each in arrays])
        for arrays in (lefts, rights)
    )
    measured = _measure(a, b, tolerance)
    if not (worst := measured.worst):
        return measured
    starts = [0, *accumulate(array.size for array in rights)]
    at = int(np.searchsorted(starts, worst.position[0], "right")) - 1
    position = tuple(map(int, np.unravel_index(worst.position[0] - starts[at], rights[at].shape)))
    return measured._replace(worst=worst._replace(item=items[at], position=position))


@np.errstate(all="ignore")
def _measure(left: np.ndarray, right: np.ndarray, tolerance: Tolerance | None) -> Difference:
    if tolerance and "f" in (left.dtype.kind, right.dtype.kind) and left.ndim:  # Each is read several times.
        left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    measured = distance(left, right)
    if tolerance is None or not left.size:
        return Difference(measured, note="NaN or Inf on one side only" * (measured == INFINITE))
    if not measured.max_abs and (not tolerance.is_elementwise or np.array_equal(left, right)):
        return Difference(measured)
    if tolerance.is_elementwise:
        return _each_element(left, right, measured, tolerance)
    a, b = without_masks(left, right)
    peaks = [start + int(np.abs(x - y).argmax()) for start, x, y in pieces(a, b)]
    errors = np.abs(a.flat[peaks] - b.flat[peaks])
    worst, most = _element(left, right, peaks[errors.argmax()]), errors.max()
    if not 0 < most < math.inf:
        return _without_size(measured, most, worst)
    if not tolerance.rtol or measured.rel_l2 > tolerance.rtol:
        return Difference(measured, True, "", worst)
    channel = lost_channel(a, b, tolerance, measured.rms)
    return Difference(measured, has_stray_element(a, b, float(most), tolerance), "", worst, channel)


def _each_element(left: np.ndarray, right: np.ndarray, measured: Distance, tolerance: Tolerance) -> Difference:
    """By the user's own tolerance, which excuses nothing, not even a mask."""
    a, b = as_float(left), as_float(right)
    error = np.abs(a - b)
    error[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
    worst, most = _element(left, right, int(error.argmax())), float(error.max())
    if not 0 < most < math.inf:
        return _without_size(measured, most, worst)
    atol = tolerance.rtol * typical_size(left) if tolerance.atol is None else tolerance.atol
    diverges = bool((error > atol + tolerance.rtol * np.abs(a, dtype=np.float64)).any())
    return Difference(measured._replace(max_abs=most), diverges, "", worst)


def _without_size(measured: Distance, largest_error: float, worst: Element) -> Difference:
    """Where the largest error between the values as floats is 0, or is not finite."""
    if largest_error:
        return Difference.total("NaN or Inf on one side only", worst)
    return Difference.total("other large integers") if measured.is_exact else Difference(measured)


def _element(left: np.ndarray, right: np.ndarray, flat_index: int) -> Element:
    position = tuple(map(int, np.unravel_index(flat_index, right.shape)))
    return Element(0, position, float(left[position]), float(right[position]))
