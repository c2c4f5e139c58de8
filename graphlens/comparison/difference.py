"""How far one value is from another."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..graph.text import counted
from ..graph.types import Value
from ..values.statistics import is_real
from .layouts import Freedom, layouts, rare_layouts
from .scales import Channel, has_stray_element, lost_channel
from .tolerance import Tolerance

AGREEING = 0.15
"""The largest relative error at which two tensors can still be taken for the same, after quantisation."""

UNRELATED = 0.6  # The same numbers in a random order are about 1.4 apart, or 1 after a Relu.
_LOWEST = 1e30  # Masks use the lowest float in place of -inf.
_WIDE_MASK, _MILD_MASK = -1e8, -9e3  # Or -1e9, or -1e4.
_SAMPLE = 4096


class Sums(NamedTuple):
    """Over the elements that were compared: of (a - b)², a², b² and a * b, and their number."""

    gap: float = 0.0
    a: float = 0.0
    b: float = 0.0
    product: float = 0.0
    size: float = 0

    @property
    def rel_l2(self) -> float:
        return math.sqrt(self.gap / (self.a or self.b or self.gap)) if self.gap else 0.0

    @property
    def cosine(self) -> float:
        if not self.gap:
            return 1.0
        return self.product / math.sqrt(self.a) / math.sqrt(self.b) if self.a and self.b else math.nan

    @property
    def rms(self) -> float:
        return math.sqrt(self.a / (self.size or 1))

    @property
    def rms_error(self) -> float:
        return math.sqrt(self.gap / (self.size or 1))


class Element(NamedTuple):
    """The element that differs most: where it is in b, and both real values."""

    item: int
    """Which of the tensor's values, counting occurrences and the items of sequences."""
    position: tuple[int, ...]
    a: float
    b: float


class Difference(NamedTuple):
    max_abs: float
    rel_l2: float
    cosine: float
    diverges: bool
    note: str = ""
    worst: Element | None = None
    """None if all are equal, or none could be set against another."""
    channel: Channel | None = None
    """A small channel that is wrong at its own scale, though the tensor as a whole is within the tolerance."""
    sums: Sums = Sums()
    is_noise: bool = False
    """Whether large numbers cancelled, so that the relative error says nothing."""

    @classmethod
    def total(cls, note: str, worst: Element | None = None) -> Difference:
        """Between values that cannot be set against each other."""
        return cls(math.inf, math.inf, math.nan, True, note, worst)

    def joined(self, other: Difference) -> Difference:
        """Over the elements of both, as for two samples."""
        worse = max(self, other, key=lambda each: (each.rel_l2 == math.inf, each.max_abs))
        if worse.rel_l2 == math.inf:
            return worse._replace(diverges=self.diverges or other.diverges)
        sums = Sums(*map(sum, zip(self.sums, other.sums, strict=True)))
        return worse._replace(
            rel_l2=sums.rel_l2,
            cosine=sums.cosine,
            diverges=self.diverges or other.diverges,
            channel=max(filter(None, (self.channel, other.channel)), default=None),
            sums=sums,
            is_noise=self.is_noise and other.is_noise,
        )


def distance(a: list[Value], b: list[Value]) -> float:
    """The relative error, in the layout that suits best."""
    return difference(a, b, None, "loose").rel_l2


def aligned(a: np.ndarray, b: np.ndarray, freedom: Freedom) -> tuple[str, np.ndarray] | None:
    """`a` in `b`'s layout. Another layout than its own counts only if the values bear it out, or formats differ."""
    options = list(layouts(a, b.shape, freedom))
    plain = options[0] if options and (freedom in ("reshaped", "loose") or not options[0][0]) else None
    if not (is_real(a) and is_real(b)) or (plain and b.ndim < 2):
        return next(iter(options), None)
    # A sample tells layouts apart, unless nearly all is zero.
    step = max(b.size // _SAMPLE, 1) | 1
    places = np.unravel_index(np.arange(0, b.size, step), b.shape) if step > 1 else ...
    places = places if np.count_nonzero(b[places]) > _SAMPLE // 8 else ...

    def error(option: tuple[str, np.ndarray]) -> float:
        return _measure(option[1][places], b[places], None).rel_l2

    errors = list(map(error, options))
    if min(errors, default=math.inf) < AGREEING:
        return options[errors.index(min(errors))]
    others = [*options[1:] * (freedom == "loose"), *rare_layouts(a, b, freedom)]
    least, best = min(zip(map(error, others), others, strict=True), key=lambda each: each[0], default=(math.inf, None))
    return best if least < min([UNRELATED, *(each / 2 for each in errors[:1])]) else plain


def difference(a: list[Value], b: list[Value], tolerance: Tolerance | None, freedom: Freedom) -> Difference:
    """Between all the values of two tensors. Without a tolerance it only measures, and `diverges` means nothing."""
    if len(a) != len(b):
        return Difference.total(f"{counted(len(a), 'value')} in a, {len(b)} in b")
    pairs, note = list[tuple[int, np.ndarray, np.ndarray]](), ""
    for item, (left, right) in enumerate(zip(a, b, strict=True)):
        if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
            if type(left) is not type(right) or left != right:
                return Difference.total("other contents")
        elif (view := aligned(left, right, freedom)) is None:
            return Difference.total(f"shape {list(left.shape)} in a, {list(right.shape)} in b")
        elif is_real(left) and is_real(right):
            note = view[0]
            pairs.append((item, view[1], right))
        elif left.dtype.kind == right.dtype.kind == "c":
            pairs += [(item, view[1].real, right.real), (item, view[1].imag, right.imag)]
        elif view[1].tolist() != right.tolist():
            return Difference.total("other contents")
    measured = _measure_all(pairs, tolerance)
    # Beyond 2**53, different integers can be the same float.
    integers = ((x, y) for _, x, y in pairs if x.dtype.kind in "iu" and y.dtype.kind in "iu")
    if not measured.max_abs and not all(np.array_equal(*pair) for pair in integers):
        return Difference.total("other large integers")
    return measured._replace(note=measured.note or note)


def _measure_all(pairs: list[tuple[int, np.ndarray, np.ndarray]], tolerance: Tolerance | None) -> Difference:
    """Several arrays are measured as one, which has no channels."""
    if not pairs:
        return Difference(0.0, 0.0, 1.0, False)
    items, lefts, rights = zip(*pairs, strict=True)
    if len(pairs) == 1:
        return _measure(lefts[0], rights[0], tolerance)
    a, b = (np.concatenate([_as_float(array).ravel() for array in arrays]) for arrays in (lefts, rights))
    measured = _measure(a, b, tolerance)
    if not (worst := measured.worst):
        return measured
    starts = [0, *accumulate(array.size for array in rights)]
    at = int(np.searchsorted(starts, worst.position[0], "right")) - 1
    position = tuple(map(int, np.unravel_index(worst.position[0] - starts[at], rights[at].shape)))
    return measured._replace(worst=worst._replace(item=items[at], position=position))


@np.errstate(all="ignore")
def _measure(left: np.ndarray, right: np.ndarray, tolerance: Tolerance | None) -> Difference:
    a, b = _as_float(left), _as_float(right)

    def element(flat: np.integer) -> Element:
        position = tuple(map(int, np.unravel_index(flat, right.shape)))
        return Element(0, position, float(left[position]), float(right[position]))

    if not a.size:
        return Difference(0.0, 0.0, 1.0, False)
    if not all(array.min() > _MILD_MASK and array.max() < _LOWEST for array in (a, b)):
        masked = _masked(a, b, tolerance or Tolerance(0))
        a, b = np.where(masked, 0, a), np.where(masked, 0, b)
        if not (finite := np.isfinite(a) & np.isfinite(b)).all():
            return Difference.total("NaN or Inf on one side only", element(finite.argmin()))
    if not (error := np.abs(a - b)).any():
        return Difference(0.0, 0.0, 1.0, False, sums=Sums(0.0, square := _dot(a, a), square, square, a.size))
    sums, worst = Sums(_dot(error, error), _dot(a, a), _dot(b, b), _dot(a, b), a.size), error.argmax()
    diverges, channel = False, None
    if tolerance and tolerance.is_elementwise:
        atol = tolerance.rtol * _typical(left) if tolerance.atol is None else tolerance.atol
        diverges = bool((error > atol + tolerance.rtol * np.abs(a, dtype=np.float64)).any())
    elif tolerance:
        diverges = not sums.rel_l2 <= tolerance.rtol or not tolerance.rtol or has_stray_element(a, error, tolerance)
        channel = lost_channel(a, error, tolerance, sums.rms) if sums.rel_l2 <= tolerance.rtol else None
    return Difference(float(error.flat[worst]), sums.rel_l2, sums.cosine, diverges, "", element(worst), channel, sums)


def _masked(a: np.ndarray, b: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """Where both hold the same NaN, Inf or mask value. Those are no error, and must not drown errors beside them."""
    low, high = np.minimum(a, b), np.maximum(a, b)
    close = np.isclose(a, b, tolerance.rtol, 0, equal_nan=True)
    masked = close & ~((low > -_LOWEST) & (high < _LOWEST))
    if tolerance.is_elementwise:
        return masked
    # A mask stays one when it is clipped to what a narrower format holds. Other numbers that end as -inf overflowed.
    overflows = (b == -np.inf) & (a > _WIDE_MASK) & ~np.isclose(a, np.finfo(np.float16).min, 0.01)
    masks = (high <= _MILD_MASK) & ~overflows
    masked |= masks & (low <= -_LOWEST)
    others = np.abs(a[~masks & ~masked])
    stands_apart = others.size and others.max() < -_MILD_MASK / 10
    return masked | masks & (close | (low <= _WIDE_MASK) & tolerance.is_coarse) if stands_apart else masked


def _as_float(array: np.ndarray) -> np.ndarray:
    """In one piece, with an axis, and in float32 where that loses nothing."""
    is_narrow = array.dtype == np.float32 or array.dtype.itemsize <= 2
    return np.ascontiguousarray(array, np.float32 if is_narrow else np.float64)


def _dot(a: np.ndarray, b: np.ndarray) -> float:
    """Not with BLAS, whose threads cost more than they give here."""
    return float(np.einsum("i,i", a.ravel(), b.ravel(), dtype=np.float64))


def _typical(array: np.ndarray) -> float:
    values = array.flat[:: max(array.size // _SAMPLE, 1) | 1].astype(np.float64)
    values = values[np.abs(values) < _LOWEST]
    unmasked = values[values > _MILD_MASK]
    return float(np.abs(unmasked if unmasked.size else values).mean()) if values.size else 0.0
