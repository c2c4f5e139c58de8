"""What the browser needs to draw a picture: a bounded choice of elements, each with the index that holds it."""

from __future__ import annotations

import base64
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .grid import spelled
from .layers import Layer
from .layout import Layout
from .position import Index
from .shrinking import Chosen, envelope, extremes

FULL_WIDTH = 288
"""Cells across a picture. The narrowest panel has as many pixels, so that the browser never drops a cell."""
MOST_TILES, MOST_COMPARED_TILES = 32, 6
_GAP = 4
_POINTS_PER_CELL = 3  # A stroke is never dropped, so a plot can have more points than pixels.


class Scale(NamedTuple):
    """The numbers that a colour bar or a plot's height spans. If `is_signed`, colours diverge from zero."""

    low: float
    high: float
    is_signed: bool
    title: str

    @property
    def ends(self) -> list[str]:
        return spelled(np.array([self.low, self.high]))


class Picture(NamedTuple):
    """`data` is the JSON that picture.js draws, and the rest is for the text around it."""

    layout: Layout
    data: str
    scales: list[Scale]
    steps: Index
    """How many places one cell stands for, down and across, or along a plot."""
    marks: list[str]
    """Which of "NaN", "+inf", "-inf" and "outlier" are marked."""


def draw(
    layers: Sequence[Layer], layout: Layout, index: Index, *, magnified: bool = False, width: int = FULL_WIDTH
) -> Picture:
    """Return the picture of each layer, on one scale unless the last is `magnified` or they are images.

    `index` picks the slice on the axes that the layout does not span. A smaller `width` makes a coarser picture.
    """
    shape, others = layers[0].shape, [axis for axis in range(len(index)) if axis not in layout.axes]
    spans = {
        axis: range(shape[axis]) if layout.kind == "ranges" else range(at, at + 1) for axis, at in enumerate(index)
    }
    spans |= dict(zip(layout.axes, layout.spans, strict=True))
    order = [*layout.axes, *others]
    key = tuple(slice(spans[axis].start, spans[axis].stop) for axis in range(len(shape)))
    windows = [layer.viewed(lambda array: array[key].transpose(order)) for layer in layers]
    strides = [math.prod(shape[axis + 1 :]) for axis in order]
    origin = sum(spans[axis].start * stride for axis, stride in zip(order, strides, strict=True))
    steps: Index
    peaks: list[int | None] = [None] * len(layers)
    if layout.is_plot:
        across, steps = 1, (math.ceil(len(layout.spans[0]) / (width * _POINTS_PER_CELL)),)
        chosen = [envelope(window, steps[0]) for window in windows]
    else:
        across, steps = _arrangement(layout, len(layers), width)
        stacks = [window.viewed(lambda array: array.reshape(-1, *map(len, layout.spans[-2:]))) for window in windows]
        chosen = [extremes(stack, *steps) for stack in stacks]
        if max(steps) > 1:
            peaks = [_peak(stack, steps, part.values) for stack, part in zip(stacks, chosen, strict=True)]
        strides = [0, *strides][len(layout.axes) - 2 :][:3]
    scales = _scales(layers, chosen, layout, magnified)
    has_places = layout.is_plot or max(steps) > 1  # Otherwise `origin` and `strides` tell each cell's index.
    data = {
        "kind": layout.kind,
        "shape": shape,
        "axes": layout.axes,
        "starts": [span.start for span in layout.spans],
        "lengths": list(map(len, layout.spans)),
        "steps": steps,
        "cells": chosen[0].values.shape,
        "across": across,
        "origin": origin,
        "strides": strides,
        "scales": [scale._asdict() | {"ends": scale.ends} for scale in scales],
        "layers": [
            {
                "label": layer.label,
                "digits": layer.digits,
                "isBool": part.values.dtype == bool,
                "scale": len(scales) - 1 if layer is layers[-1] else 0,
                "values": _packed(part.values),
                "places": _packed(_places(part, origin, strides)) if has_places else None,
                "peak": peak,
            }
            for layer, part, peak in zip(layers, chosen, peaks, strict=True)
        ],
    }
    tests: dict[str, Any] = {"NaN": np.isnan, "+inf": np.isposinf, "-inf": np.isneginf}
    marks = [name for name, test in tests.items() if any(test(part.values).any() for part in chosen)]
    marks += ["outlier"] * any(peak is not None for peak in peaks)
    return Picture(layout, json.dumps(data), scales, steps, marks)


def _arrangement(layout: Layout, layers: int, width: int) -> tuple[int, tuple[int, ...]]:
    """Return how many frames go side by side, and how many rows and columns one cell then stands for."""
    tiles = len(layout.spans[0]) if layout.kind == "tiles" else 1
    height, length = map(len, layout.spans[-2:])
    if layers > 1:
        across = tiles if tiles > 1 else 1 if length >= 3 * height else layers
    else:
        aspect = min(max(length / height, 1 / 3), 3)
        rows = max(round(math.sqrt(tiles * aspect / 1.8)), math.ceil(tiles / 12), 1)
        across = math.ceil(tiles / rows)
    down = math.ceil(tiles * layers / across)
    columns = max((width + _GAP) // across - _GAP, 2)
    return across, (math.ceil(height / max(min(width * 7 // 9 // down, columns * 3), 2)), math.ceil(length / columns))


def _scales(layers: Sequence[Layer], chosen: list[Chosen], layout: Layout, magnified: bool) -> list[Scale]:
    def spanning(parts: list[Chosen], title: str = "") -> Scale:
        low, high = min(part.low for part in parts), max(part.high for part in parts)
        if low > high:  # No element is finite.
            low = high = 0.0
        if layout.kind == "rgb" and parts[0].values.dtype == np.uint8 and low >= 0:
            low, high = 0.0, 255.0
        if is_signed := low < 0 < high or len(layers) > 1:
            low, high = min(low, 0.0), max(high, 0.0)
        return Scale(low, high, is_signed, title)

    if len(layers) == 1 or not (magnified or layout.kind == "rgb"):
        return [spanning(chosen)]
    both, gap = spanning(chosen[:-1], "a, b"), spanning(chosen[-1:], layers[-1].label)
    if layout.kind == "rgb":  # Grey is no difference. On that scale, the images themselves would be washed out.
        reach = max(-gap.low, gap.high)
        gap = gap._replace(low=0 - reach, high=reach)
    return [both, gap]


def _places(chosen: Chosen, origin: int, strides: list[int]) -> np.ndarray:
    """Return where the chosen elements are in the flattened tensor."""
    places = np.asarray(origin + sum(at * stride for at, stride in zip(chosen.at, strides, strict=True)))
    return places.astype(np.min_scalar_type(places.max()))


def _peak(stack: Layer, steps: Index, values: np.ndarray) -> int | None:
    """Return the cell of a finite element that lies far from the rest. Alone in one pixel, it would be overlooked."""
    if not np.isfinite(values).all():  # It may share its cell with a NaN or an infinity, which the cell then shows.
        values = extremes(stack, *steps, prefer_finite=True).values
    cells = np.flatnonzero(np.isfinite(values))
    if not cells.size:
        return None
    distance = np.abs((finite := values.ravel()[cells] / 4) - np.median(finite))
    return int(cells[distance.argmax()]) if distance.max() / 2 > np.quantile(distance, 0.99) else None


def _packed(array: np.ndarray) -> dict[str, Any]:
    """Return an array's bytes, with the name of the JavaScript typed array that reads them."""
    kind = {"f": "Float", "i": "Int", "u": "Uint", "b": "Uint"}[array.dtype.kind]
    name = f"{'Big' * (kind != 'Float' and array.itemsize == 8)}{kind}{array.itemsize * 8}Array"
    return {"type": name, "bytes": base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()}
