"""The numbers around the cursor, with as many digits as tell them apart and as many columns as fit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...graph.text import shortened
from .layers import Layer
from .position import Index

_ROWS, _COMPARED_ROWS, _MOST_COLUMNS = 8, 3, 8
_CHARACTERS = 42
"""What fits into a row of the narrowest panel."""


class Cell(NamedTuple):
    """One element as it is shown. `tint` is from -1 to 1, or NaN for a value that is not finite."""

    at: Index
    text: str
    exact: str
    tint: float


class Grid(NamedTuple):
    """Some elements of a layer by row, with the places that label the rows and, unless a vector wraps, the columns."""

    label: str
    columns: range | None
    rows: list[tuple[int | None, list[Cell]]]

    @property
    def size(self) -> int:
        return sum(len(cells) for _, cells in self.rows)


def grids(layers: Sequence[Layer], axes: Index, cursor: Index) -> list[Grid]:
    """Return the page of each layer that has the cursor. `axes` are rows and columns, one that wraps, or none."""
    shape, height = layers[0].shape, _ROWS if len(layers) == 1 else _COMPARED_ROWS

    def page(axis: int, length: int) -> range:
        start = cursor[axis] // length * length
        return range(start, min(start + length, shape[axis]))

    def index(*places: int) -> Index:
        moved = dict(zip(axes, places, strict=True))
        return tuple(moved.get(axis, at) for axis, at in enumerate(cursor))

    for width in range(_MOST_COLUMNS, 0, -1):
        columns = page(axes[1], width) if len(axes) == 2 else None
        lines: dict[int | None, list[Index]] = {None: [cursor]}
        if columns:
            lines = {row: [index(row, column) for column in columns] for row in page(axes[0], height)}
        elif axes:
            span = page(axes[0], height * width)
            lines = {row: [index(at) for at in range(row, min(row + width, span.stop))] for row in span[::width]}
        indices = [each for line in lines.values() for each in line]
        values = [np.atleast_1d(layer[tuple(np.array(indices).T)]) for layer in layers]
        digits = _digits_for(np.concatenate(values[:2]))  # a and b together, so that they differ in print too.
        texts = [spelled(part, None if layer.digits else digits) for layer, part in zip(layers, values, strict=True)]
        longest = max(len(text) for part in texts for text in part)
        if (longest + 1.5) * min(width, shape[axes[-1]] if axes else 1) <= _CHARACTERS:
            break
    result = []
    for layer, part, words in zip(layers, values, texts, strict=True):
        exacts = [exact(value, layer.digits) for value in part]
        cells = dict(zip(indices, map(Cell, indices, words, exacts, _tints(part)), strict=True))
        result.append(Grid(layer.label, columns, [(row, [cells[at] for at in line]) for row, line in lines.items()]))
    return result


def exact(value: Any, digits: int | None = None) -> str:
    """Return the shortest text that identifies an element in its dtype, or else `digits` significant ones."""
    if isinstance(value, str | bytes):
        return shortened(repr(value.item() if isinstance(value, np.generic) else value), 300)
    return str(float(f"{value:.{digits}g}")) if digits else str(value)


def spelled(values: np.ndarray, digits: int | None = None) -> list[str]:
    """Return a text for each element. Floats get `digits`, or by default the fewest that keep unequal ones apart."""
    if values.dtype.kind not in "fc":
        return list(map(exact, values))
    digits = digits or _digits_for(values)
    return [_rounded(value, digits) for value in values]


def _digits_for(values: np.ndarray) -> int:
    if values.dtype.kind not in "fc":
        return 0
    distinct = np.unique(values[np.isfinite(values)])
    return next((n for n in range(4, 17) if len({_rounded(value, n) for value in distinct}) == len(distinct)), 17)


def _rounded(value: Any, digits: int) -> str:
    whole = len(f"{abs(value):.0f}") if abs(value) < 1e9 else 0  # 12345 is shorter than 1.235e+04.
    return f"{value.item():.{max(digits, whole)}g}"


def _tints(values: np.ndarray) -> list[float]:
    if values.dtype.kind not in "biuf":
        return [0.0] * len(values)
    numbers = values.astype(np.float64).tolist()
    largest = max((abs(number) for number in numbers if math.isfinite(number)), default=0) or 1
    return [number / largest if math.isfinite(number) else math.nan for number in numbers]
