"""What the explorer's components share, and the actions that concern several of them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from ..execution.protocol import Profile
from ..graph.records import TensorId
from ..naming.findings import Finding
from .background import SMALL_MODEL, Background
from .bars import HistoryButtons, Notice, PathBar, StatusBar, TabBar, Toolbar
from .canvas import Canvas
from .code import watch_variables
from .history import History, Place
from .host import Host
from .inspector import Inspector
from .panel import Component
from .picker import Picker
from .repair.panel import RepairPanel
from .runner import Runner
from .runtime_menu import RuntimeMenu
from .state import TIME, ExplorerState
from .tabs import TABS
from .tabs.base import Tab
from .tabs.causes import CausesTab
from .tabs.changes import ChangesTab
from .tabs.summary import ModelTab, TensorTab
from .tensor.inputs_form import InputsForm
from .tensor.view import ValueView

T = TypeVar("T", bound=Tab)


class Controller:
    """Holds the state, the selection and the open tab, and keeps the components in step with them.

    Every change happens inside `changing()`, after which the panels are drawn again. So an action only changes data.
    """

    def __init__(self, state: ExplorerState, runtimes: RuntimeMenu) -> None:
        self.state, self.colouring = state, next(iter(state.differences), "")
        self.selected: TensorId | None = None
        self.target: str | None = None
        """The runtime or converter that names are checked against, besides the format's own."""
        self.history = History()
        self.lock, self._depth = threading.RLock(), 0  # A run ends on a thread of its own.
        self.has_costs = False
        """Whether the costs of a model that is too large to wait for have been summed."""
        self._background = Background(self)
        self._host: Host | None = None
        self._on_select: Callable[[TensorId | None], None] = lambda _: None

        self.notice, self.runner = Notice(self), Runner(self, runtimes)
        self.canvas = Canvas(state.model, state.overlay(self.problems, self.colouring), self.select)
        self.picker, self.toolbar = Picker(self), Toolbar(self)
        self.inputs, self.value_view = InputsForm(lambda _: self.runner.start()), ValueView(state)
        self.value_view.actions |= {"run": lambda _: self.runner.start(), "inputs": lambda _: self.inputs.toggle()}
        self.inputs.load(state)
        self.tabs = [tab(self) for tab in TABS]
        self.tab: Tab = self.tab_of(ModelTab)
        self.repairs, self.inspector = RepairPanel(self), Inspector(self)
        history, path, tabs, status = HistoryButtons(self), PathBar(self), TabBar(self), StatusBar(self)
        self._drawn: list[Any] = [history, self.toolbar, path, tabs, status, self.repairs, self.inspector]
        self.regions: dict[str, list[Component]] = {
            "header": [history, self.picker, self.toolbar],
            "notices": [self.notice],
            "main": [path, self.canvas],
            "strip": [tabs],
            "details": [self.inputs, *self.tabs, self.repairs, self.inspector, self.value_view],
            "footer": [status],
        }
        self._components = [component for region in self.regions.values() for component in region]
        for component in self._components:
            component.guard = self._handling_action
        for component in (*self.regions["header"], *self.regions["main"]):
            component.messenger = self.notice
        self._stop_watching = watch_variables(self._refresh_code)
        with self.changing():
            if state.diagnosis:
                self.tab = self.tab_of(CausesTab)
            elif state.alignment and not state.run:
                self.tab = self.tab_of(ChangesTab)
            if state.causes or (state.comparison and not state.diagnosis):
                self.go_to_fault()
            self.notice.describe_run(state)

    def attach(self, host: Host, on_select: Callable[[TensorId | None], None]) -> None:
        """Name the widget that shows the components, and the function to call with the selection, now and later."""
        self._host, self._on_select = host, on_select
        on_select(self.selected)
        self._background.start()

    @cached_property
    def findings(self) -> list[Finding]:
        """What `check` finds for the state and the target. While `is_checking`, this waits."""
        return self.state.loaded.check(self.target, self.state.values)

    @property
    def is_checking(self) -> bool:
        """Whether the findings are yet to come, since the model is large."""
        return "findings" not in vars(self) and len(self.state.network.nodes) > SMALL_MODEL

    @property
    def problems(self) -> list[Finding]:
        """The errors and warnings, without the notes. While `is_checking`, there are none so far."""
        return [] if self.is_checking else [finding for finding in self.findings if finding.severity != "note"]

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Lock the explorer. When the outermost block ends, draw the panels and send all changes as one message."""
        with self.lock, self._host.hold_sync() if self._host else nullcontext():
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth:
                    self._draw()

    def select(self, ref: TensorId | None, position: Any = None) -> None:
        """Pick a tensor, or none, and show it in the diagram. `position` is one that the value view gave for it."""
        with self.changing():
            self.selected = ref
            if ref and not self.tab.shows_tensor:
                self.tab = self.tab_of(TensorTab)
            self.value_view.show(ref, position)
            try:
                self.canvas.select(ref)
            finally:
                self._on_select(ref)

    def tab_of(self, kind: type[T]) -> T:
        """Return the tab of this class."""
        return next(tab for tab in self.tabs if isinstance(tab, kind))

    def open_tab(self, name: str) -> None:
        """Open the tab whose `kind` this is."""
        self.tab = next(tab for tab in self.tabs if tab.kind == name)

    def travel(self, steps: int) -> None:
        """Go forward in the history, or back for a negative number."""
        if place := self.history.move(steps):
            self.canvas.restore(place.view, place.group)
            self.selected = place.ref
            self.value_view.show(place.ref, place.position)
            self.canvas.mark(place.ref)
            self.open_tab(place.tab)
            self._on_select(place.ref)

    def go_to_fault(self) -> None:
        """Select the worst cause, the culprit or else the first NaN, and say why it is that tensor."""
        ref, text, occurrence = self.state.fault()
        self.notice.say(text)
        if ref:
            if occurrence is not None:  # Before the selection changes, since its observers may read `value`.
                self.value_view.show_nonfinite(ref, occurrence)
            self.select(ref)

    def set_colouring(self, colouring: str) -> None:
        """Colour the diagram by one of the state's `colourings`, or by none for an empty name."""
        self.canvas.set_overlay(self.state.overlay(self.problems, colouring, with_costs=self.has_costs))
        self.colouring = colouring

    def show_findings(self, findings: list[Finding]) -> None:
        """Take the findings of a check in the background, and flag their tensors in the diagram."""
        vars(self).setdefault("findings", findings)
        if self.problems:
            self.set_colouring(self.colouring)

    def show_costs(self) -> None:
        """Show the costs, now that they have been summed in the background."""
        self.has_costs = True
        self.set_colouring(self.colouring)

    def show_profile(self, profile: Profile) -> None:
        """Colour the diagram by these times."""
        self.state = replace(self.state, profile=profile)
        self.set_colouring(TIME)

    def set_target(self, name: str) -> None:
        """Check names against this target too, or against none for an empty name."""
        self.target = name or None
        self._check_again()
        self.set_colouring(self.colouring)
        self.repairs.preview_again(keep_choices=False)

    def switch(self, state: ExplorerState, selected: TensorId | None) -> None:
        """Show another run of the model, or another model. `selected` is in terms of the new state."""
        is_same_model, position = state.model is self.state.model, self.value_view.position
        self.state, self.has_costs = state, False
        self._check_again()
        if self.colouring not in state.colourings:
            self.colouring = ""
        if is_same_model:
            self.set_colouring(self.colouring)
        else:
            self.runner.stop()
            self.history = History()
            self.canvas.load(state.model, state.overlay(self.problems, self.colouring))
            self.picker.load()
            if self._host:
                self._host.revision += 1
        self.inputs.load(state)
        self.value_view.load(state)
        self.notice.say("")
        self.notice.describe_run(state)
        tab = self.tab
        self.select(selected, position if selected else None)
        self.tab = tab if tab.is_available else self.tab_of(ModelTab)

    def close(self) -> None:
        """Stop the run in progress, and let go of everything that refers to a run."""
        with self.changing():
            self._stop_watching()
            self.runner.stop()
            self.repairs.close()
            self.state = ExplorerState(self.state.model)
            self.canvas.close()
            self.inputs.load(self.state)
            self.value_view.load(self.state)
            self.value_view.show(self.selected)
            self._check_again()
            self._background.stop()
            self.has_costs = False
            self.tab = self.tab if self.tab.is_available else self.tab_of(ModelTab)

    def _check_again(self) -> None:
        vars(self).pop("findings", None)
        self._background.start()
        for tab in self.tabs:
            tab.load()

    @contextmanager
    def _handling_action(self) -> Iterator[None]:
        with self.changing():
            for component in self._components:
                component.clear_message()
            yield

    def _refresh_code(self) -> None:
        with self.changing():
            self.value_view.show(self.selected)

    def _draw(self) -> None:
        canvas = self.canvas
        self.history.visit(
            Place(self.selected, canvas.view, canvas.current_group, self.tab.kind, self.value_view.position)
        )
        for tab in self.tabs:
            if tab is not self.tab:
                tab.html = ""
        for panel in (*self._drawn, self.tab):
            try:
                panel.draw()
            except Exception as error:  # What it showed before would pass for the present state.
                panel.html = ""
                Component.show_error(panel, "draw", error)
