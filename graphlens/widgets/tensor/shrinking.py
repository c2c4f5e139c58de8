"""Making a large slice small by choosing elements, never by averaging, so that whatever stands out stays in sight."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .layers import CHUNK, Layer


class Chosen(NamedTuple):
    """Some of a layer's elements: `values[i]` is the one at `at[0][i], at[1][i], ...`."""

    values: np.ndarray
    at: tuple[np.ndarray, ...]
    low: float
    """The least finite element of the whole layer, or infinity if there is none."""
    high: float


def extremes(layer: Layer, row_step: int, column_step: int, *, prefer_finite: bool = False) -> Chosen:
    """Choose one element from each block of a stack of matrices.

    It is a NaN, or else +inf, or else -inf, or else the one that lies furthest from the typical element.
    With `prefer_finite`, that last one comes first.
    """
    planes, height, width = layer.shape
    shape = planes, math.ceil(height / row_step), math.ceil(width / column_step)
    rows, columns, ends = np.empty(shape, np.int64), np.empty(shape, np.int64), []
    sample = layer[:, :: max(height // 48, 1), :: max(width // 48, 1)]
    finite = np.sort(sample[np.isfinite(sample)])
    typical = finite[finite.size // 2] if finite.size else 0
    across = min(max(CHUNK // (planes * row_step * column_step), 1), shape[2])
    down = max(CHUNK // (planes * row_step * column_step * across), 1)
    for row in range(0, shape[1], down):
        for column in range(0, shape[2], across):
            top, left = row * row_step, column * column_step
            part = layer[:, top : top + down * row_step, left : left + across * column_step]
            ends.append(_finite_range(part))
            cells = np.s_[:, row : row + down, column : column + across]
            rows[cells], columns[cells] = _furthest(part, typical, row_step, column_step, prefer_finite)
    rows += np.arange(shape[1])[:, None] * row_step
    columns += np.arange(shape[2]) * column_step
    index = (np.arange(planes)[:, None, None], rows, columns)
    return Chosen(layer[index], index, min(low for low, _ in ends), max(high for _, high in ends))


def envelope(layer: Layer, step: int) -> Chosen:
    """Choose three elements from every `step` places of the first axis, across all other axes.

    They are the least and the greatest finite one, and a NaN or else an infinity. Another stands in for one that lacks.
    """
    length, size = layer.shape[0], step * math.prod(layer.shape[1:])
    whole, stride = length - length % step, step * max(CHUNK // size, 1)
    spans = [(start, min(start + stride, whole)) for start in range(0, whole, stride)]
    places = []
    for start, stop in spans + [(whole, length)] * (whole < length):
        part = layer[start:stop].reshape(math.ceil((stop - start) / step), -1)
        if (finite := np.isfinite(part)).all():
            chosen = [part.argmin(1), part.argmax(1), np.zeros(len(part), np.int64)]
        else:
            odd = np.where(finite, 0, np.where(part < 0, 1, part)).argmax(1)
            chosen = [np.where(finite, part, np.inf).argmin(1), np.where(finite, part, -np.inf).argmax(1), odd]
        places.append(np.array(chosen) + (start // step + np.arange(len(part))) * size)
    index = np.unravel_index(np.concatenate(places, axis=1), layer.shape)
    values = layer[index]
    return Chosen(values, index, *_finite_range(values))


def _furthest(
    part: np.ndarray, typical: float, row_step: int, column_step: int, prefer_finite: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row and the column, within each block, of the element that is furthest from `typical`."""
    planes, height, width = part.shape
    rows, columns = math.ceil(height / row_step), math.ceil(width / column_step)
    distance = np.full((planes, rows * row_step, columns * column_step), -1, np.result_type(part.dtype, np.float32))
    with np.errstate(invalid="ignore"):  # Halved, so that no finite number becomes infinite.
        np.abs(part / 2 - typical / 2, out=distance[:, :height, :width])
    if prefer_finite:
        distance[~np.isfinite(distance)] = -1
    else:  # A mask must not hide an overflow.
        distance[:, :height, :width][part == -np.inf] = np.finfo(distance.dtype).max
    blocks = distance.reshape(planes, rows, row_step, columns, column_step).swapaxes(2, 3)
    return np.divmod(blocks.reshape(planes, rows, columns, -1).argmax(-1), column_step)  # argmax prefers a NaN.


def _finite_range(array: np.ndarray) -> tuple[float, float]:
    low, high = float(array.min()), float(array.max())
    if math.isfinite(low) and math.isfinite(high):
        return low, high
    finite = array[np.isfinite(array)]
    return float(finite.min(initial=np.inf)), float(finite.max(initial=-np.inf))
