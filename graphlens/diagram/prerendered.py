"""A picture of each folded group, for a page that has no kernel to draw them on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from ..graph.records import TensorId
from ..graph.text import printable
from .cards import Scene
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
    views: dict[int, View] = {}
    scenes: dict[View, Scene] = {}
    pending = deque([tree.root])
    while pending and len(views) < limit:
        if (group := pending.popleft()).id in views:
            continue
        view = views[group.id] = View.overview(tree, group)
        scenes[view] = drawing.scene(view, overlay)
        for card in scenes[view].cards:
            inner = (card.group, *(row.group for row in card.rows))
            pending += [folded for folded in inner if folded and folded not in view.opened]
    pictures: dict[int, dict[str, Any]] = {}
    shown_in: dict[TensorId, int] = {}
    for view, (_, scene, diagram) in zip(scenes, drawing.pictures(scenes, overlay), strict=True):
        crumbs = [(outer.id, printable(outer.label)) for outer in view.root.path if outer.id in views]
        pictures[view.root.id] = {"svg": diagram.svg, "crumbs": crumbs}
        shown_in |= {ref: view.root.id for card in scene.cards for ref in card.refs}
    unseen = islice((ref for ref in dict.fromkeys(featured) if ref not in shown_in), _MAX_EXTRA)
    near = {ref: drawing.around(tree, [ref], _RADIUS) for ref in unseen}
    extra = drawing.pictures({view: drawing.scene(view, overlay) for view in near.values()}, overlay)
    for number, (ref, picture) in enumerate(zip(near, extra, strict=True), 1):
        crumbs = [*pictures[tree.root.id]["crumbs"], (-number, "neighbourhood")]
        pictures[-number], shown_in[ref] = {"svg": picture.diagram.svg, "crumbs": crumbs}, -number
    return PrerenderedViews(pictures, shown_in, all(group.id in views for group in pending))
