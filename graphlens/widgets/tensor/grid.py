"""The window of an array that is on screen."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...graph.text import element_text, shortened

ROWS, COLUMNS = 8, 6


class Slider(NamedTuple):
    """A slider from 0 to `last`. The browser reports it by `name`, and `reading` is the text beside it."""

    name: str
    label: str
    value: int
    last: int
    reading: str


class GridCell(NamedTuple):
    """One element of an array, as it is shown."""

    text: str
    tooltip: str
    tint: float
    """From -1 to 1, or NaN for a value that is not finite."""


class Grid(NamedTuple):
    """The visible elements by row, the indices that label rows and columns, and the sliders that move the window."""

    sliders: list[Slider]
    columns: range | None
    rows: list[tuple[int | None, list[GridCell]]]


def grid(
    array: np.ndarray,
    at: dict[str, int],
    largest: float,
    *,
    rows: int = ROWS,
    columns: int = COLUMNS,
    minus: np.ndarray | None = None,
) -> Grid:
    """Return a window of an array. The last two axes are its rows and columns, and a vector wraps into rows.

    `at` has each slider's position by name, and `largest` is the magnitude that gets the strongest tint. With `minus`,
    the cells show the difference from that array.
    """
    spans = [1] * (array.ndim - 2) + ([rows, columns] if array.ndim > 1 else [rows * columns] * array.ndim)
    windows, sliders = [], []
    for axis, (size, span) in enumerate(zip(array.shape, spans, strict=True)):
        last = max(size - span, 0)
        start = min(max(at.get(str(axis), 0), 0), last)
        windows.append(window := range(start, min(start + span, size)))
        if last:
            reading = f"{start}" if span == 1 else f"{start}:{window.stop}"
            sliders.append(Slider(str(axis), f"axis {axis}", start, last, f"{reading} of {size:,}"))

    def cell(*index: int) -> GridCell:
        value = array[index] if minus is None else float(array[index]) - float(minus[index])
        tint = 0.0
        if array.dtype.kind not in "OSUc":
            tint = math.nan if not math.isfinite(value) else float(value) / largest if largest > 0 else 0.0
        # An ml_dtypes scalar prints too few digits.
        exact = value.item() if isinstance(value, np.generic) and not isinstance(value, np.number) else value
        return GridCell(element_text(value), f"{list(index)} = {shortened(str(exact), 300)}", tint)

    if array.size == 0:
        return Grid([], None, [])
    if array.ndim == 0:
        return Grid([], None, [(None, [cell()])])
    if array.ndim == 1:
        lines = [windows[0][start : start + columns] for start in range(0, len(windows[0]), columns)]
        return Grid(sliders, None, [(line[0], [cell(index) for index in line]) for line in lines])
    outer = [window[0] for window in windows[:-2]]
    return Grid(sliders, windows[-1], [(r, [cell(*outer, r, c) for c in windows[-1]]) for r in windows[-2]])
