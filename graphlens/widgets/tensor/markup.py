"""The parts of a value's HTML that the explorer and a report share."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...graph.text import shortened
from ...graph.types import Value
from ...values.statistics import Statistics
from .grid import Grid, exact, grids, spelled
from .layout import Layout, long_axes
from .position import Index
from .shown import ShownValue

FEW_ELEMENTS = 24
"""So many are shown as numbers without being asked for."""


class Figure(NamedTuple):
    """One of a value's statistics, as it is shown."""

    name: str
    text: str
    exact: str
    is_alarming: bool = False


def figures(summary: Statistics | None) -> list[Figure]:
    """Return the statistics of more than one element, with the digits that tell the minimum from the maximum."""
    if summary is None or summary.size < 2:
        return []
    mean = np.clip(summary.mean, summary.min, summary.max)  # Rounding can put it outside.
    texts = [*spelled(np.array([summary.min, summary.max, mean])), *spelled(np.array([summary.std]))]
    moments = zip(("min", "max", "mean", "std"), texts, summary, strict=False)
    counts = {"NaN": summary.nan, "Inf": summary.inf, "zeros": summary.zeros}
    return [Figure(name, "-" if math.isnan(value) else text, str(value)) for name, text, value in moments] + [
        Figure(name, f"{count:,}", str(count), bool(count) and name != "zeros") for name, count in counts.items()
    ]


def described(value: Value) -> str:
    """Return the text for a value that has no elements to show, and otherwise an empty one."""
    if isinstance(value, np.ndarray):
        return "" if value.size else "No elements."
    if isinstance(value, dict) or (isinstance(value, list) and value):
        return shortened(repr(value), 600)
    return "An empty optional." if value is None else "An empty sequence."


def grid_axes(shape: Index, layout: Layout | None) -> Index:
    """Return the axes that the numbers span: the picture's, where it has a slice."""
    return layout.axes[-2:] if layout and layout.kind != "ranges" else long_axes(shape)[-2:]


def numbers(shown: ShownValue, layout: Layout | None, cursor: Index) -> list[Grid]:
    """Return the grids around the cursor, one for each of the value's layers."""
    return grids(shown.layers, grid_axes(shown.layers[0].shape, layout), cursor) if shown.layers else []


def reading(shown: ShownValue, cursor: Index) -> list[tuple[str, str]]:
    """Return each layer's label and its exact element at the cursor."""
    return [(layer.label, exact(layer[cursor][()], layer.digits)) for layer in shown.layers]
