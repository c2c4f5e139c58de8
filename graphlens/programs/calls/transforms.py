"""Naming how b's input differs from a's, by finding the transform that makes them equal.

A transform is named only if it gives all of b's array from a's. The simplest one is tried first.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from types import EllipsisType
from typing import NamedTuple

import numpy as np

from ...graph.text import element_text, shape_text
from ...values.statistics import is_real
from .sequences import sequence_edit

_MOST_CHANNELS, _MOST_PERMUTED = 4, 5
_PLACES = 4096
"""How many elements a transform is tried on, before it is checked on all."""
_FEWEST_VALUES = 4
"""A line can be drawn through any two points, so a fit shows something only with more different values than that."""


class _Arrangement(NamedTuple):
    """a's numbers in b's shape."""

    array: np.ndarray
    steps: tuple[str, ...]


class _Line(NamedTuple):
    """b = a * scale + offset. Each has one number, or one for each channel."""

    scale: np.ndarray
    offset: np.ndarray


def transform(a: np.ndarray, b: np.ndarray) -> list[str] | None:
    """Phrases that say what b is beside a, such as "has its channels last". None if no known transform gives it."""
    if not (is_real(a) and is_real(b) and a.size and b.size):
        return None
    steps = [f"is {b.dtype.name}, not {a.dtype.name}"] * (a.dtype != b.dtype)
    if a.shape == b.shape and np.array_equal(a, b):
        return steps
    if edit := sequence_edit(a, b):
        return [*steps, edit]
    arrangements = list(_arrangements(a, b.shape))
    if not arrangements:
        return None
    places = np.unravel_index(np.random.default_rng(0).integers(0, b.size, _PLACES), b.shape or 1)
    for kind in ("same", "scale", "offset", "both", "channels"):
        for array, moves in arrangements:
            x, y = np.atleast_1d(array, b)
            for axis in _channel_axes(y.shape) if kind == "channels" else [None]:
                line = _fitted(x, y, places, kind, axis)
                if line and _gives(line, x, y, places) and _gives(line, x, y, ...):
                    return [*steps, *moves, *_scaling(line, kind, a, b)]
    return None


def _arrangements(a: np.ndarray, shape: tuple[int, ...]) -> Iterator[_Arrangement]:
    layouts = list(_layouts(a, shape))
    yield from layouts
    for array, steps in layouts:
        for axis in (axis for axis, size in enumerate(shape) if size > 1):
            is_colour = shape[axis] == 3 and len(shape) > 2
            step = "has its channels reversed (RGB against BGR)" if is_colour else f"is reversed along axis {axis}"
            yield _Arrangement(np.flip(array, axis), (*steps, step))


def _layouts(a: np.ndarray, shape: tuple[int, ...]) -> Iterator[_Arrangement]:
    if a.size != np.prod(shape):
        return
    core, wanted = a.squeeze(), tuple(size for size in shape if size != 1)
    axes, shapes = tuple(range(core.ndim)), f"{shape_text(shape)}, not {shape_text(a.shape)}"
    if core.shape == wanted:
        yield _Arrangement(a.reshape(shape), (f"has shape {shapes}",) * (a.shape != shape))
    names = {}
    if core.ndim > 2:
        batch, channels = axes[: core.ndim > 3], int(core.ndim > 3)
        names[(*batch, *axes[channels + 1 :], channels)] = "has its channels last"
        names[(*batch, axes[-1], *axes[channels:-1])] = "has its channels first"
    for order in list(permutations(axes))[1:] if core.ndim <= _MOST_PERMUTED else ():
        if (moved := core.transpose(order)).shape == wanted:
            step = names.get(order, "is transposed") + f" ({shapes})" * (a.shape != shape)
            yield _Arrangement(moved.reshape(shape), (step,))
    if core.shape != wanted:
        yield _Arrangement(a.reshape(shape), (f"is reshaped, and not transposed ({shapes})",))
    elif core.ndim > 2:  # Channels last, poured into the shape of channels first, and the other way round.
        for order, name in names.items():
            yield _Arrangement(core.transpose(order).reshape(shape), (f"{name} in memory, though not in its shape",))


def _channel_axes(shape: tuple[int, ...]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if 1 < size <= _MOST_CHANNELS and len(shape) > 2]


@np.errstate(all="ignore")
def _fitted(a: np.ndarray, b: np.ndarray, places: tuple[np.ndarray, ...], kind: str, axis: int | None) -> _Line | None:
    """The line of this kind that fits best at some places. None if a has too few different values to show one."""
    if kind == "same":
        return _Line(np.ones(()), np.zeros(()))
    parts = [...] if axis is None else [places[axis] == channel for channel in range(b.shape[axis])]
    lines = []
    for x, y in ((a[places][part].astype(float), b[places][part].astype(float)) for part in parts):
        if len(np.unique(x)) < (2 if kind in ("scale", "offset") else _FEWEST_VALUES) or not y.std() > 0:
            return None
        centre = (0.0, 0.0) if kind == "scale" else (x.mean(), y.mean())
        x, y = x - centre[0], y - centre[1]
        scale = 1.0 if kind == "offset" else (x * y).sum() / (x * x).sum()
        lines.append((scale, centre[1] - scale * centre[0]))
    shape = [] if axis is None else [-1 if each == axis else 1 for each in range(b.ndim)]
    scales, offsets = np.array(lines).T
    return _Line(scales.reshape(shape), offsets.reshape(shape))


@np.errstate(all="ignore")
def _gives(line: _Line, a: np.ndarray, b: np.ndarray, places: tuple[np.ndarray, ...] | EllipsisType) -> bool:
    """Whether the line takes a to b, to within the rounding of their dtypes."""
    scale, offset = (np.broadcast_to(each, b.shape)[places] for each in line)
    x, y = a[places].astype(float), b[places].astype(float)
    allowed = max(1e-3 * y.std(), _rounding(b, a, y), np.abs(scale).max() * _rounding(a, b, x))
    return bool(np.abs(x * scale + offset - y).max() <= allowed)


def _rounding(array: np.ndarray, other: np.ndarray, values: np.ndarray) -> float:
    """How far a number may have moved when it was stored in the array's dtype. Few integers may not be pixels."""
    if array.dtype.kind in "biu":
        return 1.05 * (other.dtype.kind not in "biu" and np.ptp(values) > 32)
    return {"float16": 2e-3, "bfloat16": 1e-2}.get(array.dtype.name, 1e-6) * np.abs(values).max()


def _scaling(line: _Line, kind: str, a: np.ndarray, b: np.ndarray) -> list[str]:
    scale, offset = line
    match kind:
        case "same":
            return []
        case "scale" if scale < 0:
            return [f"is a's times {_numbers(scale)}"]
        case "scale":
            return [f"is {_numbers(scale)} times larger" if scale >= 1 else f"is {_numbers(1 / scale)} times smaller"]
        case "offset":
            return [f"is {'larger' if offset > 0 else 'smaller'} by {_numbers(abs(offset))}"]
    # The numbers that people know, such as 0.485 and 0.229, lead from pixels to what is centred on 0.
    each = " per channel" * (kind == "channels")
    if a.min() < 0 <= b.min():
        mean, deviation, words = offset, scale, f"lacks a's normalisation{each}: a = (b - mean) / deviation"
    else:
        mean, deviation = -offset / scale, 1 / scale
        words = f"has another scale and offset{each}: b = (a - mean) / deviation"
    return [f"{words}, with mean {_numbers(mean)} and deviation {_numbers(deviation)}"]


def _numbers(values: np.ndarray) -> str:
    texts = [element_text(value) for value in np.round(values, 6).ravel() + 0.0]
    return texts[0] if len(texts) == 1 else f"[{', '.join(texts)}]"
