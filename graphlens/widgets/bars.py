"""The strips around the diagram and the side panel. Each `draw` shows the controller's present state."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..diagram.labels import MEASURE_TITLES
from ..graph.records import TensorId
from ..graph.text import parse_ref
from .panel import Panel, error_text
from .state import TIME, ExplorerState

if TYPE_CHECKING:
    from .controller import Controller

_FOCUS_RADIUS = 2


class HistoryButtons(Panel):
    """Back and Forward."""

    def __init__(self, controller: Controller) -> None:
        super().__init__("history", travel=lambda steps: controller.travel(int(steps)))
        self._controller = controller

    def draw(self) -> None:
        self.fill("history", history=self._controller.history)


class Toolbar(Panel):
    """The controls that run the model, colour the diagram and go to a fault."""

    def __init__(self, controller: Controller) -> None:
        runner = controller.runner
        super().__init__(
            "toolbar",
            run=lambda _: runner.start(),
            stop=lambda _: runner.stop(),
            runtime=lambda place: runner.runtimes.choose(int(place)),
            inputs=lambda _: controller.inputs.toggle(),
            colour=self._colour,
            fault=lambda _: controller.go_to_fault(),
        )
        self._controller = controller

    def draw(self) -> None:
        controller = self._controller
        self.fill(
            "toolbar",
            state=controller.state,
            colouring=controller.colouring,
            runner=controller.runner,
            inputs=controller.inputs,
            measures=MEASURE_TITLES,
        )

    def _colour(self, colouring: str) -> None:
        if colouring == TIME:  # Measured anew each time, since the runtime or the inputs may have been changed.
            self._controller.runner.start_profile()
        else:
            self._controller.set_colouring(colouring)


class PathBar(Panel):
    """The breadcrumb, and the buttons that change which nodes the diagram shows."""

    def __init__(self, controller: Controller) -> None:
        self._canvas = canvas = controller.canvas
        super().__init__(
            "path",
            go=lambda group: canvas.go_to(int(group)),
            focus=lambda _: self._toggle_focus(),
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


class TabBar(Panel):
    """A button for each tab that applies."""

    def __init__(self, controller: Controller) -> None:
        super().__init__("tabs", tab=controller.open_tab)
        self._controller = controller

    def draw(self) -> None:
        tabs = [tab.heading for tab in self._controller.tabs if tab.is_available]
        self.fill("tabs", tabs=tabs, opened=self._controller.tab.kind)


class StatusBar(Panel):
    """Says at all times what made the values, and whether there is more to know about them."""

    def __init__(self, controller: Controller) -> None:
        super().__init__("provenance", tab=controller.open_tab)
        self._controller = controller

    def draw(self) -> None:
        self.fill("provenance", state=self._controller.state)


class Notice(Panel):
    """The message under the toolbar. An explanation stays until it is dismissed, and an error until the next action."""

    def __init__(self, controller: Controller) -> None:
        super().__init__("notice", dismiss=lambda _: self.say(""), pick=lambda ref: controller.select(parse_ref(ref)))
        self._is_passing = False

    def say(self, text: str, *, is_alert: bool = False, ref: TensorId | None = None) -> None:
        """Show a text, or nothing for an empty one, with a link to the tensor `ref`."""
        self._is_passing = False
        self.fill("notice", text=text, is_alert=is_alert, ref=ref)

    def describe_run(self, state: ExplorerState) -> None:
        """Show the run's failures or else its notes, if it has any."""
        if failure := state.failure():
            self.say(failure.text, is_alert=True, ref=failure.ref)
        elif state.values and state.values.store.notes and not state.comparison:
            self.say("\n".join(state.values.store.notes))

    def show_error(self, action: str, error: Exception) -> None:
        self.say(error_text(error), is_alert=True)
        self._is_passing = True

    def clear_message(self) -> None:
        if self._is_passing:
            self.say("")
