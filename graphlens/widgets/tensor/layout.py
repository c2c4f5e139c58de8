"""Which picture suits an array, and which of its axes and places the picture spans."""

from __future__ import annotations

import math
from typing import NamedTuple

from .position import Index, Position

ROLES = {
    "rgb": ("colours", "rows", "columns"),
    "tiles": ("tiles", "rows", "columns"),
    "map": ("rows", "columns"),
    "line": ("along",),
    "ranges": ("per",),
}
"""Each kind of picture, with what its axes are to it."""

_SMALLEST_IMAGE = 24
_SMALLEST_SPAN = 8


class Layout(NamedTuple):
    """A picture's kind, its axes in the order of `ROLES`, and the places that it shows on each."""

    kind: str
    axes: Index
    spans: tuple[range, ...]

    @property
    def is_plot(self) -> bool:
        return len(self.axes) == 1


def long_axes(shape: Index) -> Index:
    return tuple(axis for axis, size in enumerate(shape) if size > 1)


def kinds_for(shape: Index) -> list[str]:
    """Return the kinds of picture that an array of this shape can have."""
    count = len(long_axes(shape)) * all(shape)
    needs = {"rgb": _image_axes(shape), "tiles": count > 2, "map": count > 1, "line": count > 0, "ranges": count > 1}
    return [kind for kind, is_met in needs.items() if count and is_met]


def layout_at(position: Position, most_tiles: int, is_compared: bool = False, is_weight: bool = False) -> Layout | None:
    """Return the layout that a position asks for, or the nearest that its shape allows. None if there is no picture."""
    shape = position.shape
    if not (kinds := kinds_for(shape)):
        return None
    kind = position.kind if position.kind in kinds else _suitable_kind(shape, kinds, is_compared, is_weight)
    axes = position.axes
    fits = kind == position.kind and len(axes) == len(ROLES[kind]) and set(axes) <= set(long_axes(shape))
    if not fits or (kind == "rgb" and shape[axes[0]] != 3):
        axes = _suitable_axes(shape, kind)
    spans = [_zoomed(shape[axis], position.centre[axis], position.zoom) for axis in axes]
    if len(axes) == 3:
        page = shape[axes[0]] if shape[axes[0]] <= most_tiles else most_tiles * 3 // 4  # Pages get larger tiles.
        first = position.index[axes[0]] // page * page
        spans[0] = range(first, min(first + page, shape[axes[0]]))
    return Layout(kind, axes, tuple(spans))


def can_zoom_in(layout: Layout) -> bool:
    return max(map(len, layout.spans[-2:])) > _SMALLEST_SPAN


def _suitable_kind(shape: Index, kinds: list[str], is_compared: bool, is_weight: bool) -> str:
    if is_weight and kinds[0] == "rgb":  # A kernel with three channels has an image's shape, and signed values.
        kinds = kinds[1:]
    sizes = [shape[axis] for axis in long_axes(shape)]
    if len(sizes) == 2 and min(sizes) == 2 and max(sizes) > 4000:  # Stereo.
        return "line"
    return "map" if is_compared and kinds[0] == "tiles" else kinds[0]


def _suitable_axes(shape: Index, kind: str) -> Index:
    long = long_axes(shape)
    if len(long) < 3:
        is_stereo = kind == "line" and shape[long[-1]] == 2
        return long if kind == "map" else long[:1] if is_stereo or _has_channels_first(shape, kind) else long[-1:]
    first, middle, last = long[-3:]
    has_channels_last = shape[first] == shape[middle] != shape[last]
    stack = _image_axes(shape) or ((last, first, middle) if has_channels_last else (first, middle, last))
    return {"map": stack[1:], "line": stack[2:], "ranges": stack[:1]}.get(kind, stack)


def _has_channels_first(shape: Index, kind: str) -> bool:
    """A matrix is taken for a weight, with a row per channel. With a batch in front, it is tokens by channels."""
    return kind == "ranges" and len(shape) != 3


def _image_axes(shape: Index) -> Index:
    """Return the axes of colours, rows and columns, if the array looks like an image, with channels first or last."""
    if len(long := long_axes(shape)[-3:]) == 3:
        for colours, *sides in (long, (long[2], *long[:2])):
            if shape[colours] == 3 and min(shape[side] for side in sides) >= _SMALLEST_IMAGE:
                return (colours, *sides)
    return ()


def _zoomed(size: int, centre: int, zoom: int) -> range:
    span = min(max(math.ceil(size / 2**zoom), _SMALLEST_SPAN), size)
    start = min(max(centre - span // 2, 0), size - span)
    return range(start, start + span)
