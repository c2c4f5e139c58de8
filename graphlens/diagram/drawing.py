"""Choosing views of one model, and turning them into pictures."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, reduce
from numbers import Integral
from typing import Any, NamedTuple

import pandas as pd

from ..errors import GraphLensError, UnknownName
from ..graph.bulk import in_bulk
from ..graph.network import Network
from ..graph.records import TensorId, TensorLike
from ..graph.text import listed
from ..graph.types import Value
from ..hierarchy.costs import Costs
from ..hierarchy.group import Group
from ..hierarchy.nesting import MAX_CHILDREN
from ..hierarchy.table import GroupTable
from ..hierarchy.tree import GroupTree
from . import layout
from .cards import Scene
from .diagram import Diagram
from .dot import Dot
from .overlay import Overlay
from .scene import SceneBuilder
from .svg import annotated
from .user_data import UserData
from .view import View

COSTS_UNASKED = 30_000
"""A picture of a model with more nodes than this shows costs only if its overlay has them."""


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

    @cached_property
    def costs(self) -> Costs:
        """The costs that follow from the file alone."""
        return Costs(self._network, self.tree(False).inlined)

    @cached_property
    def table(self) -> GroupTable:
        return GroupTable(self.tree(False))

    def user_data(self, color: object) -> UserData | None:
        """Return the values of a `color` argument that is a Series, and None for a name or for None."""
        if isinstance(color, pd.Series):
            return UserData.of(color, self._network, self.table)
        if not isinstance(color, str | None):
            raise TypeError(f"color is a name or a pandas.Series by tensor or group, not {type(color).__name__}.")
        return None

    def view(self, focus: TensorLike | None, radius: int, expand: Any, shapes: bool | None) -> View:
        """Return the view that the arguments of `Model.draw` ask for. Raises GraphLensError for bad ones."""
        self._network.expect_types()  # They are inferred while the nodes are grouped.
        tree = self.tree(shapes)
        if not isinstance(radius, Integral) or radius < 0:
            raise GraphLensError(f"{self._network.label}: radius is a whole number from 0 up, not {radius!r}.")
        view = View.overview(tree) if focus is None else self._focused(tree, focus, radius)
        if view.near:
            return view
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
        same_scope = {(group.graph, group.scope): group for group in tree.groups if group.kind in ("graph", "scope")}
        switched = View(tree, same_scope.get((view.root.graph, view.root.scope), tree.root))
        for group in view.opened:
            switched = switched.open(same_scope.get((group.graph, group.scope), switched.root))
        return replace(switched, pinned=view.pinned)

    @in_bulk()
    def scene(self, view: View, overlay: Overlay) -> Scene:
        """Return what the picture of a view shows, without laying it out."""
        if overlay.costs is None and (overlay.measure or len(self._network.nodes) <= COSTS_UNASKED):
            overlay = replace(overlay, costs=self.costs)
        return SceneBuilder(view, self._constant, overlay).build()

    def pictures(self, scenes: Mapping[View, Scene], overlay: Overlay) -> list[Picture]:
        """Lay out the scenes of many views in one process or, if that takes too long, each as `picture` does."""
        dots = [Dot(scene) for scene in scenes.values()]
        try:
            svgs = layout.render_svgs([dot.graph.source for dot in dots], layout.TIME_LIMIT * (1 + len(dots) / 10))
        except layout.LayoutTimeout:
            return [self.picture(view, overlay) for view in scenes]
        diagrams = (Diagram(d.graph, annotated(svg, d.parts, self._network)) for d, svg in zip(dots, svgs, strict=True))
        return [Picture(view, scenes[view], diagram) for view, diagram in zip(scenes, diagrams, strict=True)]

    def picture(self, view: View, overlay: Overlay) -> Picture:
        """Lay out a view. A layout that takes too long is stopped, and tried again with a coarser view.

        Raises LayoutTimeout if even the coarsest view takes too long.
        """
        quick = False
        while True:
            scene = self.scene(view, overlay)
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

    def _focused(self, tree: GroupTree, focus: TensorLike, radius: int) -> View:
        """Return the view of a tensor's neighbourhood or, if no tensor has that name, of a group."""
        if isinstance(focus, str) and not self._network.names.find(focus):
            if groups := self._groups(tree, focus):
                return View.overview(tree, groups[0])
            if refs := self._in_scope(focus):
                return self.around(tree, refs, 0)
        return self.around(tree, [self._network.ref(focus)], radius)

    def _in_scope(self, name: str) -> list[TensorId]:
        """Return tensors for the operators of a scope, which may be too small to be a group."""
        scope = self._scope(name)
        nodes = (node for node in self._network.nodes if scope and node.scope[: len(scope)] == scope)
        return self._network.first_refs(node.id for node in nodes if node.kind == "op")

    def _scope(self, name: str) -> tuple[str, ...]:
        return self._network.module_scopes.get(name) or tuple(filter(None, name.split("/")))

    def _groups(self, tree: GroupTree, item: Any) -> list[Group]:
        if isinstance(item, Integral):
            if not 0 <= int(item) < len(tree.graphs):
                raise GraphLensError(f"{self._network.label}: there is no graph {item}. See model.graphs.")
            return [tree.graphs[int(item)]]
        if not isinstance(item, str):
            return []
        scope = self._scope(item)
        found = (g for g in tree.groups if g.kind == "scope" and scope and g.scope[: len(scope)] == scope)
        bodies = (g for g in tree.graphs if item in (g.label, self._network.graphs[g.graph].name))
        outermost = {group.graph: group for group in reversed(list(found))}
        named = [*outermost.values(), *bodies] or [g for g in tree.groups if g.kind != "scope" and g.label == item][:1]
        in_table = None if named or tree.shapes else self.table.group_named(item)
        return [in_table] if in_table else named

    def _tensor(self, tree: GroupTree, item: Any) -> TensorId:
        with suppress(UnknownName):
            return self._network.ref(item)
        if isinstance(item, str) and (refs := self._in_scope(item)):
            return refs[0]
        scopes = listed(repr("/".join(group.scope)) for group in tree.groups if group.kind == "scope") or "none"
        raise UnknownName(f"{self._network.label}: {item!r} is no scope, graph or tensor. Its scopes are: {scopes}.")
