"""The strips around the diagram and the side panel. Each `draw` shows the controller's present state."""

from __future__ import annotations

from collections.abc import Sequence

from ..controller import Controller, ExplorerPanel
from ..tabs.base import Tab

_FOCUS_RADIUS = 2


class HistoryButtons(ExplorerPanel):
    """Back and Forward."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "history", travel=lambda steps: controller.travel(int(steps)))

    def draw(self) -> None:
        self.fill("history", history=self.controller.history)


class PathBar(ExplorerPanel):
    """The breadcrumb, and the buttons that change which nodes the diagram shows."""

    def __init__(self, controller: Controller) -> None:
        self._canvas = canvas = controller.canvas
        super().__init__(
            controller,
            "path",
            go=lambda group: canvas.go_to(int(group)),
            focus=lambda _: self._toggle_focus(),
            turn=lambda _: canvas.turn(),
            shapes=lambda _: canvas.show_shapes(not canvas.view.tree.shapes),
        )

    def draw(self) -> None:
        self.fill("path", canvas=self._canvas)

    def _toggle_focus(self) -> None:
        canvas = self._canvas
        if canvas.view.near:
            canvas.go_to(0)
            canvas.select(canvas.selected_ref)
        elif canvas.selected_ref:
            canvas.show_near([canvas.selected_ref], _FOCUS_RADIUS)


class TabBar(ExplorerPanel):
    """A button for each tab that applies."""

    def __init__(self, controller: Controller, tabs: Sequence[Tab]) -> None:
        super().__init__(controller, "tabs", tab=controller.open_tab)
        self._tabs = tabs

    def draw(self) -> None:
        tabs = [tab.heading for tab in self._tabs if tab.is_available]
        self.fill("tabs", tabs=tabs, opened=self.controller.tab.kind)


class CaveatBar(ExplorerPanel):
    """Says why b may be wrong although its values agree. It cannot be dismissed, or the rest would pass b."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "caveats")

    def draw(self) -> None:
        self.fill("caveats", caveats=self.controller.state.caveats)


class StatusBar(ExplorerPanel):
    """Says at all times what made the values, and whether there is more to know about them."""

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller, "provenance", tab=controller.open_tab)

    def draw(self) -> None:
        self.fill("provenance", state=self.controller.state)
