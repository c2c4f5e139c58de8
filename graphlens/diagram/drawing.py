"""Choosing views of one model, and turning them into pictures."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from numbers import Integral
from typing import Any, NamedTuple

from ..errors import GraphLensError, UnknownName
from ..graph.network import Network
from ..graph.records import TensorId, TensorLike
from ..graph.text import listed
from ..graph.types import Value
from ..hierarchy.tree import MAX_CHILDREN, Group, GroupTree
from . import layout
from .cards import Scene
from .diagram import Diagram
from .dot import Dot
from .overlay import Overlay
from .scene import SceneBuilder
from .svg import annotated
from .view import View


class Picture(NamedTuple):
    """A finished diagram, with the view and the scene that it was made from."""

    view: View
    """The view that was drawn: a coarser one than was asked for, if the layout ran long."""
    scene: Scene
    diagram: Diagram


class Drawing:
    """Draws one model, and caches its group trees. `constant` reads the small constants that cards spell out."""

    def __init__(self, network: Network, constant: Callable[[TensorId], Value]) -> None:
        self._network, self._constant = network, constant
        self._tree = cache(lambda shapes: GroupTree(network, shapes=shapes))

    def tree(self, shapes: bool | None = None) -> GroupTree:
        """Return the group tree, with or without shape arithmetic. By default only a small model has it."""
        if shapes is None:
            shapes = sum(node.kind == "op" for node in self._network.nodes) <= MAX_CHILDREN
        return self._tree(bool(shapes))

    def view(self, focus: TensorLike | None, radius: int, expand: Any, shapes: bool | None) -> View:
        """Return the view that the arguments of `Model.draw` ask for. Raises GraphLensError for bad ones."""
        tree = self.tree(shapes)
        if not isinstance(radius, Integral) or radius < 0:
            raise GraphLensError(f"{self._network.label}: radius is a whole number from 0 up, not {radius!r}.")
        if focus is not None:
            return self.around(tree, [self._network.ref(focus)], radius)
        view = View.overview(tree)
        if expand is None or isinstance(expand, bool):
            return view.unfold(view.root) if expand else view
        is_ref = isinstance(expand, tuple) and all(isinstance(number, Integral) for number in expand)
        for item in expand if isinstance(expand, list | set | tuple) and not is_ref else [expand]:
            groups = self._groups(view.tree, item)
            view = reduce(View.enter, groups, view) if groups else self.reveal(view, self._tensor(view.tree, item))
        return view

    def around(self, tree: GroupTree, refs: list[TensorId], radius: int) -> View:
        """Return a view of the nodes within `radius` steps of the tensors, with shape arithmetic if they need it."""
        return View.around(self._showing(tree, refs), refs, radius)

    def reveal(self, view: View, ref: TensorId) -> View:
        """Return `view`, opened far enough to show the tensor, with shape arithmetic if it needs it."""
        return self.with_shapes(view, self._showing(view.tree, [ref]).shapes).reveal(ref)

    def with_shapes(self, view: View, shapes: bool) -> View:
        """Return a view with the same scopes open, with or without shape arithmetic."""
        tree = self.tree(shapes)
        if tree is view.tree:
            return view
        same_scope = {(group.graph, group.scope): group for group in tree.groups if group.kind != "segment"}
        switched = View(tree, same_scope.get((view.root.graph, view.root.scope), tree.root))
        for group in view.opened:
            switched = switched.open(same_scope.get((group.graph, group.scope), switched.root))
        return replace(switched, pinned=view.pinned)

    def picture(self, view: View, overlay: Overlay) -> Picture:
        """Lay out a view. A layout that takes too long is stopped, and tried again with a coarser view.

        Raises LayoutTimeout if even the coarsest view takes too long.
        """
        quick = False
        while True:
            scene = SceneBuilder(view, self._constant, overlay).build()
            dot = Dot(scene, quick=quick)
            try:
                svg = layout.render(dot.graph.source, "svg", layout.TIME_LIMIT)
                return Picture(view, scene, Diagram(dot.graph, annotated(svg, dot.parts, self._network)))
            except layout.LayoutTimeout:
                if (coarser := view.coarser()) is None and quick:
                    raise
                view, quick = coarser or view, True

    def _showing(self, tree: GroupTree, refs: list[TensorId]) -> GroupTree:
        """Return `tree` or, if that hides one of the tensors, the tree with shape arithmetic."""

        def hidden(ref: TensorId) -> bool:
            if tree.inlined.get(ref[0]) == "constant":
                return all(node in tree.inlined for node in self._network.consumers(ref))
            return ref[0] in tree.inlined

        return self.tree(True) if any(map(hidden, refs)) else tree

    def _groups(self, tree: GroupTree, item: Any) -> list[Group]:
        if isinstance(item, Integral):
            if not 0 <= int(item) < len(tree.graphs):
                raise GraphLensError(f"{self._network.label}: there is no graph {item}. See model.graphs.")
            return [tree.graphs[int(item)]]
        if not isinstance(item, str):
            return []
        scope = tuple(filter(None, item.split("/")))
        found = (g for g in tree.groups if g.kind == "scope" and scope and g.scope[: len(scope)] == scope)
        bodies = (g for g in tree.graphs if item in (g.label, self._network.graphs[g.graph].name))
        outermost = {group.graph: group for group in reversed(list(found))}
        return [*outermost.values(), *bodies]

    def _tensor(self, tree: GroupTree, item: Any) -> TensorId:
        with suppress(UnknownName):
            return self._network.ref(item)
        scopes = listed(repr("/".join(group.scope)) for group in tree.groups if group.kind == "scope") or "none"
        raise UnknownName(f"{self._network.label}: {item!r} is no scope, graph or tensor. Its scopes are: {scopes}.")
