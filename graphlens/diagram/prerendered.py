"""A picture of each folded group, for a page that has no kernel to draw them on demand."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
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
_MAX_BOXES_FOR_CLOSING = 600
"""How many boxes the pictures with closed groups may have together. A picture with n open groups could need 2**n."""

_Closed = tuple[int, frozenset[Group]]
"""The number of a group's first picture, and the groups that the reader has closed in it, none within another."""


class PrerenderedViews(NamedTuple):
    """The pictures that a report holds. `is_complete` is false if some groups got none."""

    pictures: dict[int, dict[str, Any]]
    """By number, the `svg`, the `crumbs` that lead to it, and `toggles`: the picture that a click on each group gives.

    The first picture of a group has the group's id as its number. Those that differ from it only by closed groups have
    that number as their `framing`.
    """
    shown_in: dict[TensorId, int]
    """The innermost picture that shows each tensor."""
    is_complete: bool


def prerender(drawing: Drawing, overlay: Overlay, limit: int, featured: Iterable[TensorId]) -> PrerenderedViews:
    """Draw up to `limit` groups, outer ones first, so that the limit costs only detail.

    A folded group opens into a picture of its own. An open one closes where it is, and no other with it, or else
    not at all. A `featured` tensor that no picture shows gets an extra one of its neighbourhood.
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
    shown_in = {ref: number for number, view in views.items() for card in scenes[view].cards for ref in card.refs}
    extra = count(len(tree.groups))
    numbers = {state: next(extra) if state[1] else state[0] for state in _closings(views)}
    views |= {number: _view_of(views, state) for state, number in numbers.items()}
    states = {number: state for state, number in numbers.items()}
    for ref in list(islice((ref for ref in dict.fromkeys(featured) if ref not in shown_in), _MAX_EXTRA)):
        shown_in[ref] = next(extra)
        views[shown_in[ref]] = drawing.around(tree, [ref], _RADIUS)

    scenes |= {view: drawing.scene(view, overlay) for view in views.values() if view not in scenes}
    drawn = dict(zip(scenes, drawing.pictures(scenes, overlay), strict=True))
    pictures: dict[int, dict[str, Any]] = {}
    for number, asked in views.items():
        view, scene, diagram = drawn[asked]
        crumbs = [(outer.id, printable(outer.label)) for outer in view.root.path[:-1] if outer.id in views]
        first, closed = states.get(number, (number, frozenset()))
        crumbs += [(view.root.id if view.near else first, printable(view.root.label))]
        crumbs += [(number, "neighbourhood")] * bool(view.near)
        toggles = {group.id: group.id for group in _folded_in(scene) if group.id in views}
        for group in views[first].opened:
            # A closed card lists its parts, and a click on one of those opens the card too.
            after = closed - set(group.path) if closed & set(group.path) else _with(closed, group)
            toggles.pop(group.id, None)
            toggles |= {group.id: numbers[first, after]} if (first, after) in numbers else {}
        pictures[number] = {"svg": diagram.svg, "crumbs": crumbs, "toggles": toggles, "framing": first}
    return PrerenderedViews(pictures, shown_in, all(group.id in views for group in pending))


def _closings(views: Mapping[int, View]) -> Iterator[_Closed]:
    """Yield each view as it is, then with one group closed, then with two, for as long as the budget lasts.

    Among those, small pictures come first, which are the ones with an outer group closed.
    """
    states: list[_Closed] = [(number, frozenset()) for number in views]
    budget = _MAX_BOXES_FOR_CLOSING
    seen = set(states)
    yield from states
    while states:
        later = (
            (first, _with(closed, group))
            for first, closed in states
            for group in _view_of(views, (first, closed)).opened
        )
        sizes = {state: _view_of(views, state).size for state in later if state not in seen}
        states = sorted(sizes, key=sizes.__getitem__)
        seen.update(states)
        for state in states:
            if (budget := budget - sizes[state]) < 0:
                return
            yield state


def _with(closed: frozenset[Group], group: Group) -> frozenset[Group]:
    return frozenset([group, *(other for other in closed if group not in other.path)])


def _view_of(views: Mapping[int, View], state: _Closed) -> View:
    return reduce(View.close, state[1], views[state[0]])


def _opening(tree: GroupTree, group: Group) -> View:
    """Return a group's first picture. A bundle of outputs has no nodes of its own, so it opens where it is."""
    return View.overview(tree).open(group) if group.positions else View.overview(tree, group)


def _folded_in(scene: Scene) -> list[Group]:
    return [group for card in scene.cards for group in (card.group, *(row.group for row in card.rows)) if group]
