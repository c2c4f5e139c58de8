"""A picture of each folded group, for a page that has no kernel to draw them on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from ..graph.records import TensorId
from ..graph.text import printable
from .drawing import Drawing
from .overlay import Overlay
from .view import View

_MAX_EXTRA, _RADIUS = 20, 2


class PrerenderedViews(NamedTuple):
    """The pictures that a report holds. `is_complete` is false if some groups got none."""

    pictures: dict[int, dict[str, Any]]
    """By group, or by a negative number for a neighbourhood, its `svg` and the `crumbs` that lead to it."""
    shown_in: dict[TensorId, int]
    """The innermost picture that shows each tensor."""
    is_complete: bool


def prerender(drawing: Drawing, overlay: Overlay, limit: int, featured: Iterable[TensorId]) -> PrerenderedViews:
    """Draw up to `limit` groups, outer ones first, so that the limit costs only detail.

    A `featured` tensor that none of them shows gets an extra picture of its neighbourhood.
    """
    tree = drawing.tree()
    pictures: dict[int, dict[str, Any]] = {}
    shown_in: dict[TensorId, int] = {}
    pending = deque([tree.root])
    while pending and len(pictures) < limit:
        if (group := pending.popleft()).id in pictures:
            continue
        view, scene, diagram = drawing.picture(View.overview(tree, group), overlay)
        path = (outer for outer in group.path if outer.id in pictures or outer is group)
        pictures[group.id] = {"svg": diagram.svg, "crumbs": [(outer.id, printable(outer.label)) for outer in path]}
        for card in scene.cards:
            shown_in |= dict.fromkeys(card.refs, group.id)
            inner = (card.group, *(row.group for row in card.rows))
            pending += [folded for folded in inner if folded and folded not in view.opened]
    for number, ref in enumerate(islice((ref for ref in featured if ref not in shown_in), _MAX_EXTRA), 1):
        svg = drawing.picture(drawing.around(tree, [ref], _RADIUS), overlay).diagram.svg
        pictures[-number] = {"svg": svg, "crumbs": [*pictures[tree.root.id]["crumbs"], (-number, "neighbourhood")]}
        shown_in[ref] = -number
    return PrerenderedViews(pictures, shown_in, not pending)
