"""How far one value is from another."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..graph.text import counted
from ..graph.types import Value
from ..values.statistics import chunks, is_real

AGREEING = 0.15
"""The largest relative error at which two tensors can still be taken for the same, after quantisation."""

_RTOL = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 5e-2, "complex128": 1e-9, "complex64": 1e-4}
_COARSE_RTOL = 0.1
_CONVERTED_RTOL = 1e-3  # Other kernels and folded batch norms take a sound MobileNetV2 beyond 1e-4.
_MASKED = 1e30  # Masks use the lowest float in place of -inf.
_MILD_MASK = -9e3  # Or -1e4, or -1e9.
_SAMPLE = 4096


class Difference(NamedTuple):
    max_abs: float
    rel_l2: float
    cosine: float
    diverges: bool
    note: str = ""

    @classmethod
    def total(cls, note: str) -> Difference:
        """Between values that cannot be set against each other."""
        return cls(math.inf, math.inf, math.nan, True, note)


def default_rtol(dtype: str | None, quantized: bool, across_formats: bool) -> float:
    """Integers must be equal. A sequence goes by its elements."""
    element = (dtype or "").rstrip(">").rpartition("<")[2]
    if across_formats and element == "float32":
        return _CONVERTED_RTOL
    return _COARSE_RTOL if quantized else _RTOL.get(element, _COARSE_RTOL if "float" in element else 0)


def layouts(a: np.ndarray, shape: tuple[int, ...], loose: bool) -> Iterator[tuple[str, np.ndarray]]:
    """The ways to see `a` in another shape. `loose` allows for what a change of format does, besides channel order."""
    if a.shape == shape:
        yield "", a
    if a.ndim >= (2 if loose else 4) and (loose or a.shape != shape):
        first = min(1, a.ndim - 2)
        for note, axes in {"channels last in b": (first, -1), "channels first in b": (-1, first)}.items():
            if (moved := np.moveaxis(a, *axes)).shape == shape:
                yield "transposed in b" if a.ndim == 2 else note, moved
    if loose and a.shape != shape and a.size == math.prod(shape):
        yield "reshaped in b", a.reshape(shape)


def aligned(a: np.ndarray, b: np.ndarray, loose: bool) -> tuple[str, np.ndarray] | None:
    """`a` in `b`'s layout. Another layout than its own counts only if the values bear it out, or formats differ."""
    options = list(layouts(a, b.shape, loose))
    if (len(options) == 1 and (loose or not options[0][0])) or not options or not (is_real(a) and is_real(b)):
        return next(iter(options), None)
    error, best = min((_measure([view], [b], 0, 0).rel_l2, at) for at, (_, view) in enumerate(options))
    return options[best] if error < AGREEING else options[0] if loose else None


def difference(a: list[Value], b: list[Value], rtol: float, atol: float | None, loose: bool) -> Difference:
    """Elements agree if |a - b| <= atol + rtol * |a|. By default atol is rtol times a's typical magnitude."""
    if len(a) != len(b):
        return Difference.total(f"{counted(len(a), 'value')} in a, {len(b)} in b")
    lefts, rights, note = [], [], ""
    for left, right in zip(a, b, strict=True):
        if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
            if type(left) is not type(right) or left != right:
                return Difference.total("other contents")
        elif (view := aligned(left, right, loose)) is None:
            return Difference.total(f"shape {list(left.shape)} in a, {list(right.shape)} in b")
        elif is_real(left) and is_real(right):
            note = view[0]
            lefts.append(view[1])
            rights.append(right)
        elif left.dtype.kind == right.dtype.kind == "c":
            lefts += [view[1].real, view[1].imag]
            rights += [right.real, right.imag]
        elif view[1].tolist() != right.tolist():
            return Difference.total("other contents")
    measured = _measure(lefts, rights, rtol, rtol * _typical(lefts) if atol is None else atol)
    # Beyond 2**53, different integers can be the same float.
    integers = ((x, y) for x, y in zip(lefts, rights, strict=True) if x.dtype.kind in "iu" and y.dtype.kind in "iu")
    if not measured.max_abs and not all(np.array_equal(*pair) for pair in integers):
        return Difference.total("other large integers")
    return measured._replace(note=measured.note or note)


def _typical(arrays: list[np.ndarray]) -> float:
    samples = [array.flat[:: max(array.size // _SAMPLE, 1) | 1].astype(np.float64) for array in arrays]
    values = np.concatenate([np.zeros(0), *samples])
    values = values[np.abs(values) < _MASKED]
    unmasked = values[values > _MILD_MASK]
    return float(np.abs(unmasked if unmasked.size else values).mean()) if values.size else 0.0


def _measure(a: list[np.ndarray], b: list[np.ndarray], rtol: float, atol: float) -> Difference:
    largest = gap = left = right = product = 0.0
    diverges = False
    with np.errstate(all="ignore"):
        for x, y in zip(chunks(a), chunks(b), strict=True):
            if not (ordinary := (np.abs(x) < _MASKED) & (np.abs(y) < _MASKED)).all():
                # Equal NaN, Inf and mask values are no error, and must not drown the errors beside them.
                same = np.isclose(x, y, rtol, 0, equal_nan=True) & ~ordinary
                x, y = x[~same], y[~same]
                if not (np.isfinite(x).all() and np.isfinite(y).all()):
                    return Difference.total("NaN or Inf on one side only")
            delta = np.abs(x - y)
            largest = max(largest, float(delta.max(initial=0)))
            diverges = diverges or (largest > atol and bool((delta > atol + rtol * np.abs(x)).any()))
            gap, left, right, product = (
                total + float(np.einsum("i,i", u, v))  # Not BLAS, whose threads cost more than they give here.
                for total, u, v in ((gap, delta, delta), (left, x, x), (right, y, y), (product, x, y))
            )
    if not gap:
        return Difference(largest, 0.0, 1.0, diverges)
    cosine = product / math.sqrt(left) / math.sqrt(right) if left and right else math.nan
    return Difference(largest, math.sqrt(gap / (left or right or gap)), cosine, diverges)
