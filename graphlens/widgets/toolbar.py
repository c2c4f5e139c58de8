"""The breadcrumb, and the buttons that change what the canvas shows or start a run."""

from __future__ import annotations

from collections.abc import Callable

from .background import BackgroundRun
from .canvas import Canvas
from .panel import Panel
from .runtime_menu import RuntimeMenu
from .state import ExplorerState

_FOCUS_RADIUS = 2


class Toolbar(Panel):
    """The bar above the canvas. It changes the canvas's view itself, and `actions` handle its other buttons."""

    def __init__(self, canvas: Canvas, runtimes: RuntimeMenu, **actions: Callable[[str], object]) -> None:
        super().__init__(
            "toolbar",
            go=lambda group: canvas.go_to(int(group)),
            focus=lambda _: self._toggle_focus(),
            shapes=lambda _: canvas.show_shapes(not canvas.view.tree.shapes),
            runtime=lambda place: runtimes.choose(int(place)),
            **actions,
        )
        self._canvas, self.runtimes = canvas, runtimes

    def show(self, state: ExplorerState, colouring: str, running: BackgroundRun | None) -> None:
        """Draw the bar again for the canvas's current view and for the run in progress, if any."""
        self.fill(
            "toolbar", canvas=self._canvas, state=state, colouring=colouring, running=running, runtimes=self.runtimes
        )

    def _toggle_focus(self) -> None:
        canvas = self._canvas
        if canvas.view.near:
            canvas.go_to(0)
            canvas.select(canvas.selected_ref)
        elif canvas.selected_ref:
            canvas.show_near([canvas.selected_ref], _FOCUS_RADIUS)
