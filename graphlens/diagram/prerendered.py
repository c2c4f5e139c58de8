"""A picture of each folded group, for a page that has no kernel to draw them on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from itertools import count, islice
from typing import Any, NamedTuple

from ..graph.records import TensorId
from ..graph.text import printable
from ..hierarchy.group import Group
from ..hierarchy.tree import GroupTree
from .cards import Scene
from .drawing import Drawing
from .overlay import Overlay
from .view import View

_MAX_EXTRA, _RADIUS = 20, 2


class PrerenderedViews(NamedTuple):
    """The pictures that a report holds. `is_complete` is false if some groups got none."""

    pictures: dict[int, dict[str, Any]]
    """By number, the `svg`, the `crumbs` that lead to it, and `toggles`: the picture that a click on each group gives.

    The first picture of a group has the group's id as its number.
    """
    shown_in: dict[TensorId, int]
    """The innermost picture that shows each tensor."""
    is_complete: bool


def prerender(drawing: Drawing, overlay: Overlay, limit: int, featured: Iterable[TensorId]) -> PrerenderedViews:
    """Draw up to `limit` groups, outer ones first, so that the limit costs only detail.

    A folded group opens into a picture of its own. An open one closes into a picture of its parent in which all is
    folded. A `featured` tensor that no picture shows gets an extra one of its neighbourhood.
    """
    tree = drawing.tree()
    views: dict[int, View] = {}
    scenes: dict[View, Scene] = {}
    pending = deque([tree.root])
    while pending and len(views) < limit:
        if (group := pending.popleft()).id in views:
            continue
        view = views[group.id] = _opening(tree, group)
        scenes[view] = drawing.scene(view, overlay)
        pending += [folded for folded in _folded_in(scenes[view]) if folded not in view.opened]
    opened_in = {group: number for number, view in views.items() for group in view.opened}
    shown_in = {ref: number for number, view in views.items() for card in scenes[view].cards for ref in card.refs}
    extra = count(len(tree.groups))
    parents = islice(dict.fromkeys(group.parent for group in opened_in if group.parent), limit)
    closed = {parent: next(extra) for parent in parents}
    views |= {number: View(tree, parent) for parent, number in closed.items()}
    for ref in list(islice((ref for ref in dict.fromkeys(featured) if ref not in shown_in), _MAX_EXTRA)):
        shown_in[ref] = next(extra)
        views[shown_in[ref]] = drawing.around(tree, [ref], _RADIUS)

    scenes |= {view: drawing.scene(view, overlay) for view in views.values() if view not in scenes}
    drawn = dict(zip(scenes, drawing.pictures(scenes, overlay), strict=True))
    opens = opened_in | {group: group.id for group in tree.groups if group.id in views}
    pictures: dict[int, dict[str, Any]] = {}
    for number, asked in views.items():
        view, scene, diagram = drawn[asked]
        crumbs = [(outer.id, printable(outer.label)) for outer in view.root.path[:-1] if outer.id in views]
        crumbs += [(view.root.id if view.near else number, printable(view.root.label))]
        crumbs += [(number, "neighbourhood")] * bool(view.near)
        toggles = {group.id: opens[group] for group in _folded_in(scene) if group in opens}
        toggles |= {group.id: closed[group.parent] for group in view.opened if group.parent in closed}
        pictures[number] = {"svg": diagram.svg, "crumbs": crumbs, "toggles": toggles}
    return PrerenderedViews(pictures, shown_in, all(group.id in views for group in pending))


def _opening(tree: GroupTree, group: Group) -> View:
    """Return a group's first picture. A bundle of outputs has no nodes of its own, so it opens where it is."""
    return View.overview(tree).open(group) if group.positions else View.overview(tree, group)


def _folded_in(scene: Scene) -> list[Group]:
    return [group for card in scene.cards for group in (card.group, *(row.group for row in card.rows)) if group]
