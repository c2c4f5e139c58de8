"""Drawing one model: keeps its outlines, and takes a view to a picture."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from numbers import Integral
from typing import Any, NamedTuple

from ..errors import GraphLensError, UnknownName
from ..graph.network import Network
from ..graph.records import Ref, TensorLike
from ..graph.text import listed
from ..graph.types import Value
from . import layout
from .cards import Scene
from .diagram import Diagram
from .dot import Dot
from .outline import MAX_CHILDREN, Group, Outline
from .overlay import Overlay
from .scene import SceneBuilder
from .svg import annotated
from .view import View


class Picture(NamedTuple):
    view: View
    """The view that was drawn: a coarser one than was asked for, if the layout ran long."""
    scene: Scene
    diagram: Diagram


class Drawing:
    def __init__(self, network: Network, constant: Callable[[Ref], Value]) -> None:
        self._network, self._constant = network, constant
        self._outline = cache(lambda shapes: Outline(network, shapes=shapes))

    def outline(self, shapes: bool | None = None) -> Outline:
        """Unless told, shape arithmetic shows only in a model that is small."""
        if shapes is None:
            shapes = sum(node.kind == "op" for node in self._network.nodes) <= MAX_CHILDREN
        return self._outline(bool(shapes))

    def view(self, focus: TensorLike | None, radius: int, expand: Any, shapes: bool | None) -> View:
        outline = self.outline(shapes)
        if not isinstance(radius, Integral) or radius < 0:
            raise GraphLensError(f"{self._network.label}: radius is a whole number from 0 up, not {radius!r}.")
        if focus is not None:
            return self.around(outline, [self._network.ref(focus)], radius)
        view = View.overview(outline)
        if expand is None or isinstance(expand, bool):
            return view.unfold(view.root) if expand else view
        is_ref = isinstance(expand, tuple) and all(isinstance(number, Integral) for number in expand)
        for item in expand if isinstance(expand, list | set | tuple) and not is_ref else [expand]:
            groups = self._groups(view.outline, item)
            view = reduce(View.enter, groups, view) if groups else self.reveal(view, self._tensor(view.outline, item))
        return view

    def around(self, outline: Outline, refs: list[Ref], radius: int) -> View:
        return View.around(self._showing(outline, refs), refs, radius)

    def reveal(self, view: View, ref: Ref) -> View:
        return self.with_shapes(view, self._showing(view.outline, [ref]).shapes).reveal(ref)

    def with_shapes(self, view: View, shapes: bool) -> View:
        """The same scopes open, in the outline with or without shape arithmetic."""
        outline = self.outline(shapes)
        if outline is view.outline:
            return view
        twins = {(group.graph, group.scope): group for group in outline.groups if group.kind != "run"}
        switched = View(outline, twins.get((view.root.graph, view.root.scope), outline.root))
        for group in view.opened:
            switched = switched.open(twins.get((group.graph, group.scope), switched.root))
        return replace(switched, pinned=view.pinned)

    def picture(self, view: View, overlay: Overlay) -> Picture:
        """A layout that runs long is stopped, and tried again with less on show and less care."""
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

    def _showing(self, outline: Outline, refs: list[Ref]) -> Outline:
        """`outline`, unless it hides one of the tensors among shape arithmetic."""

        def hidden(ref: Ref) -> bool:
            if outline.aside.get(ref[0]) == "constant":
                return all(node in outline.aside for node in self._network.consumers(ref))
            return ref[0] in outline.aside

        return self.outline(True) if any(map(hidden, refs)) else outline

    def _groups(self, outline: Outline, item: Any) -> list[Group]:
        if isinstance(item, Integral):
            if not 0 <= int(item) < len(outline.graphs):
                raise GraphLensError(f"{self._network.label}: there is no graph {item}. See model.graphs.")
            return [outline.graphs[int(item)]]
        if not isinstance(item, str):
            return []
        scope = tuple(filter(None, item.split("/")))
        found = (g for g in outline.groups if g.kind == "scope" and scope and g.scope[: len(scope)] == scope)
        bodies = (g for g in outline.graphs if item in (g.label, self._network.graphs[g.graph].name))
        outermost = {group.graph: group for group in reversed(list(found))}
        return [*outermost.values(), *bodies]

    def _tensor(self, outline: Outline, item: Any) -> Ref:
        with suppress(UnknownName):
            return self._network.ref(item)
        scopes = listed(repr("/".join(group.scope)) for group in outline.groups if group.kind == "scope") or "none"
        raise UnknownName(f"{self._network.label}: {item!r} is no scope, graph or tensor. Its scopes are: {scopes}.")
