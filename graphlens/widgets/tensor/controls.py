"""The sliders and buttons that move through a value."""

from __future__ import annotations

from typing import NamedTuple

from ...graph.records import Slot
from ...graph.text import shortened
from .grid import Grid
from .layout import Layout, long_axes
from .markup import grid_axes
from .position import Index, Position
from .shown import ShownValue


class Slider(NamedTuple):
    """A slider over some places. The browser reports it by `name`."""

    name: str
    label: str
    value: int
    places: int


class Sliders(NamedTuple):
    """The sliders that choose the array, the slice in the picture, and the page of numbers."""

    array: list[Slider]
    picture: list[Slider]
    numbers: list[Slider]


def axis_names(slot: Slot, shape: Index) -> list[str]:
    """Return a name for each axis: its number, and the symbol that the model gives it, if any."""
    declared = slot.shape if slot.shape and len(slot.shape) == len(shape) else (None,) * len(shape)
    return [
        f"axis {axis}" + (f", {shortened(size, 20)}" if isinstance(size, str) and not size.startswith("unk_") else "")
        for axis, size in enumerate(declared)
    ]


def sliders(shown: ShownValue, at: Position, layout: Layout | None, names: list[str], grids: list[Grid]) -> Sliders:
    """Return a slider for everything of which only a part is in sight."""
    found = Sliders([], [], [])
    if len(shown.contexts) > 1:
        found.array.append(Slider("occurrence", "occurrence", shown.occurrence, len(shown.contexts)))
    if shown.item is not None:
        found.array.append(Slider("item", "item", shown.item, shown.item_count))
    if not shown.layers:
        return found
    spans = dict(zip(layout.axes, layout.spans, strict=True)) if layout else {}
    listed = [cell.at for grid in grids[:1] for _, cells in grid.rows for cell in cells]
    for axis in long_axes(at.shape):
        slider = Slider(str(axis), names[axis], at.index[axis], at.shape[axis])
        if layout and len(spans.get(axis, ())) < slider.places and (layout.kind != "ranges" or axis in spans):
            found.picture.append(slider)
        elif grids and (axis not in grid_axes(at.shape, layout) or len({i[axis] for i in listed}) < slider.places):
            found.numbers.append(slider)
    return found


def jumps(shown: ShownValue) -> dict[str, str]:
    """Return the label of each element that can be jumped to, by its name for `ShownValue.find`."""
    if not shown.drawn or shown.array is None or shown.array.size < 2:
        return {}
    found = {"max": "Max", "min": "Min"}
    if (summary := shown.summary) and summary.nan + summary.inf:
        found = (found if summary.nan + summary.inf < summary.size else {}) | {
            "nonfinite": "NaN" if summary.nan else "Inf"
        }
    return found | ({"largest": "Worst"} if shown.worst or (shown.is_compared and shown.find("largest")) else {})
