"""A picture of each folded group, for a page that has no kernel to draw them on demand."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

from ..graph.records import Ref
from ..graph.text import printable
from .drawing import Drawing
from .overlay import Overlay
from .view import View


class Atlas(NamedTuple):
    pictures: dict[int, dict[str, Any]]
    """By group, its `svg` and the `crumbs` that lead to it."""
    shown_in: dict[Ref, int]
    """The innermost picture that shows each tensor."""
    is_complete: bool


def draw_atlas(drawing: Drawing, overlay: Overlay, limit: int) -> Atlas:
    """Outer groups come first, so a limit costs only detail."""
    outline = drawing.outline()
    pictures: dict[int, dict[str, Any]] = {}
    shown_in: dict[Ref, int] = {}
    pending = deque([outline.root])
    while pending and len(pictures) < limit:
        if (group := pending.popleft()).id in pictures:
            continue
        view, scene, diagram = drawing.picture(View.overview(outline, group), overlay)
        path = (outer for outer in group.lineage if outer.id in pictures or outer is group)
        pictures[group.id] = {"svg": diagram.svg, "crumbs": [(outer.id, printable(outer.label)) for outer in path]}
        for card in scene.cards:
            shown_in |= dict.fromkeys(card.refs, group.id)
            inner = (card.group, *(row.group for row in card.rows))
            pending += [folded for folded in inner if folded and folded not in view.opened]
    return Atlas(pictures, shown_in, not pending)
