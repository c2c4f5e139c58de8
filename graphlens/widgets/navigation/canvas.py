"""The diagram, with pan, zoom, picking and folding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import traitlets

from ...api.facade import unwrap
from ...api.model import Model
from ...diagram.drawing import Picture
from ...diagram.overlay import Direction, Overlay, checked_direction
from ...diagram.still import still
from ...diagram.view import View
from ...graph.records import TensorId
from ...graph.text import parse_ref, ref_text
from ...hierarchy.tree import Group
from ..base.panel import Component

_MOST_STILL_CARDS, _STILL_RADIUS = 24, 2


class Canvas(Component):
    """The interactive diagram. It holds the current view, and sends the browser a new SVG when that changes.

    `on_pick` gets each tensor that the user clicks.
    """

    svg = traitlets.Unicode().tag(sync=True)
    direction = traitlets.Unicode().tag(sync=True)
    selected = traitlets.Unicode().tag(sync=True)
    framing = traitlets.Int().tag(sync=True)
    """Changes when the picture is a different one, and not the same with a group opened or closed."""

    def __init__(
        self, model: Model, overlay: Overlay, on_pick: Callable[[TensorId], None], direction: Direction
    ) -> None:
        super().__init__(
            "canvas", pick=lambda ref: on_pick(parse_ref(ref)), toggle=lambda group: self.toggle(int(group))
        )
        self.direction = direction
        self.load(model, overlay)

    def load(self, model: Model, overlay: Overlay) -> None:
        """Show the overview of a model, with nothing selected."""
        self._drawing, self._overlay = unwrap(model).drawing, overlay
        unwrap(model).network.expect_types()
        self.picture: Picture = self._picture_of(View.overview(self._drawing.tree()))
        self.current_group: Group = self.view.root
        """The group that the breadcrumb ends at."""
        self.simplified = False
        self.svg, self.selected, self.framing = self.picture.diagram.svg, "", self.framing + 1

    @property
    def view(self) -> View:
        return self.picture.view

    @property
    def selected_ref(self) -> TensorId | None:
        return parse_ref(self.selected) if self.selected else None

    def select(self, ref: TensorId | None) -> None:
        """Highlight a tensor, or none, and open whatever groups hide it."""
        self.mark(ref)
        if ref and not self.picture.scene.shows(ref):
            self._show(self._drawing.reveal(self.view, ref))
        if ref and not self.view.near:
            shown = [
                group for group in self.view.tree.group_of.get(ref[0], self.current_group).path if self._is_open(group)
            ]
            self.current_group = shown[-1] if shown else self.view.root

    def mark(self, ref: TensorId | None) -> None:
        """Highlight a tensor, or none, wherever the present view shows it."""
        self.selected = ref_text(ref) if ref else ""

    def restore(self, view: View, current_group: Group) -> None:
        """Show a view that was shown before."""
        if view != self.view:
            self._show(view, reframe=True)
        self.current_group = current_group

    def toggle(self, number: int) -> None:
        """Open the group with this id, or close it if it is open."""
        group = self.view.tree.groups[number]
        closing = group in self.view.opened
        self._show(self.view.close(group) if closing else self.view.enter(group))
        self.current_group = group.parent if closing and group.parent else group

    def go_to(self, number: int) -> None:
        """Show only the group with this id."""
        self.current_group = self.view.tree.groups[number]
        self._show(View.overview(self.view.tree, self.current_group), reframe=True)

    def show_near(self, refs: list[TensorId], radius: int) -> None:
        """Show only the nodes within `radius` steps of these tensors."""
        self._show(self._drawing.around(self.view.tree, refs, radius), reframe=True)

    def show_shapes(self, shapes: bool) -> None:
        """Show or hide the nodes that only compute shapes and constants."""
        self._show(self._drawing.with_shapes(self.view, shapes), reframe=True)

    def turn(self) -> None:
        """Switch between drawing from top to bottom and from left to right."""
        self.direction = "LR" if self.direction == "TB" else "TB"
        self._show(self.view, reframe=True)

    def set_overlay(self, overlay: Overlay) -> None:
        """Draw the same view again with other types, flags or colours."""
        self._overlay = overlay
        self._show(self.view)

    def still(self, caption: str) -> str:
        """Return a small SVG of what is shown or, if that is a lot, of what is near the selected tensor."""
        picture, ref = self.picture, self.selected_ref
        if len(picture.scene.cards) > _MOST_STILL_CARDS and ref:
            picture = self._picture_of(self._drawing.around(self.view.tree, [ref], _STILL_RADIUS))
        return still(picture.diagram.svg, caption, ref)

    def close(self) -> None:
        """Drop the overlay, which refers to a run."""
        self._overlay = Overlay()

    def _picture_of(self, view: View) -> Picture:
        return self._drawing.picture(view, replace(self._overlay, direction=checked_direction(self.direction)))

    def _is_open(self, group: Group) -> bool:
        return group is self.view.root or group in self.view.opened

    def _show(self, view: View, reframe: bool = False) -> None:
        before = self.view
        self.picture = self._picture_of(view)
        self.simplified = self.view is not view
        if not self._is_open(self.current_group):
            self.current_group = self.view.root
        self.svg = self.picture.diagram.svg
        self.framing += reframe or self.view.root is not before.root or self.view.near != before.near
