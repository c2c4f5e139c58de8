"""What the explorer's components share, and the actions that concern several of them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

from ..diagram.overlay import Direction
from ..execution.protocol import Profile
from ..graph.records import TensorId
from ..graph.search import Search
from ..naming.findings import Finding
from .base.code import watch_variables
from .base.host import Host
from .base.panel import Component, Panel
from .navigation.canvas import Canvas
from .navigation.history import History, Place
from .notice import Notice
from .state import TIME, ExplorerState
from .tensor.inputs_form import InputsForm
from .tensor.view import ValueView

SMALL_MODEL = 2_000
"""A model of up to this many nodes is checked before its first picture, since that takes a few milliseconds."""


class Listener:
    """Follows a controller, which knows it only by these methods."""

    def load(self) -> None:
        """Start from the controller's present model, run and target. Called at the start, and when one changes."""

    def close(self) -> None:
        """Stop all work, and let go of runs. The controller's state has none by now."""
        self.load()


class ExplorerPanel(Panel, Listener):
    """A panel that reads what it shows from `controller`. It is drawn after every action, which only changes data."""

    def __init__(self, controller: Controller, kind: str, **actions: Callable[[str], object]) -> None:
        super().__init__(kind, **actions)
        self.controller = controller

    def draw(self) -> None:
        """Fill in the panel's HTML."""


class TabLike(Protocol):
    """What the controller needs to know of a tab. `tabs.base.Tab` describes each."""

    kind: str
    shows_tensor: bool

    @property
    def is_available(self) -> bool: ...

    @property
    def opens_first(self) -> bool: ...


class Controller:
    """Holds the state, the selection and the open tab, and keeps the components in step with them.

    Every change happens inside `changing()`, after which the panels are drawn again. So an action only changes data.
    """

    def __init__(self, state: ExplorerState, colouring: str, direction: Direction) -> None:
        self.state, self.colouring = state, colouring
        self.selected: TensorId | None = None
        self.target: str | None = None
        """The runtime or converter that names are checked against, besides the format's own."""
        self.history = History()
        self.lock, self._depth = threading.RLock(), 0  # A run ends on a thread of its own.
        self.has_costs = False
        """Whether the costs of a model that is too large to wait for have been summed."""
        self._host: Host | None = None
        self._on_select: Callable[[TensorId | None], None] = lambda _: None

        self.search = Search(state.network)
        self.notice = Notice(self.select)
        self.canvas = Canvas(state.model, state.overlay(self.problems, self.colouring), self.select, direction)
        self.inputs, self.value_view = InputsForm(), ValueView(state)
        self.inputs.load(state)

    def start(self, components: Sequence[Component], tabs: Sequence[TabLike], others: Sequence[Listener]) -> None:
        """Take charge of all components, the `tabs` among them and `others` that show nothing, and draw them."""
        self._components, self._tabs = components, {tab.kind: tab for tab in tabs}
        self._panels = [component for component in components if isinstance(component, ExplorerPanel)]
        self._listeners = [*others, *self._panels]
        for component in components:
            component.guard = self._handling_action
        self._stop_watching = watch_variables(self._refresh_code)
        self.tab: TabLike = next((tab for tab in tabs if tab.opens_first), self._tabs["model"])
        state = self.state
        with self.changing():
            self._load_listeners()
            if state.causes or (state.comparison and not state.diagnosis):
                self.go_to_fault()
            self.notice.describe_run(state)

    def attach(self, host: Host, on_select: Callable[[TensorId | None], None]) -> None:
        """Name the widget that shows the components, and the function to call with the selection, now and later."""
        self._host, self._on_select = host, on_select
        on_select(self.selected)

    @cached_property
    def findings(self) -> list[Finding]:
        """What `check` finds for the state and the target. While `is_checking`, this waits."""
        return self.state.loaded.check(self.target, self.state.values)

    @property
    def is_large(self) -> bool:
        """Whether the model is checked and indexed in the background."""
        return len(self.state.network.nodes) > SMALL_MODEL

    @property
    def is_checking(self) -> bool:
        """Whether the findings are yet to come, since the model is large."""
        return "findings" not in vars(self) and self.is_large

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
                self.open_tab("tensor")
            self.value_view.show(ref, position)
            try:
                self.canvas.select(ref)
            finally:
                self._on_select(ref)

    def open_tab(self, name: str) -> None:
        """Open the tab whose `kind` this is."""
        self.tab = self._tabs[name]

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
        self._forget_findings()
        self.set_colouring(self.colouring)
        self._load_listeners()

    def switch(self, state: ExplorerState, selected: TensorId | None) -> None:
        """Show another run of the model, or another model. `selected` is in terms of the new state."""
        is_same_model, position = state.model is self.state.model, self.value_view.position
        self.state, self.has_costs = state, False
        self._forget_findings()
        if self.colouring not in state.colourings:
            self.colouring = ""
        if is_same_model:
            self.set_colouring(self.colouring)
        else:
            self.history, self.search = History(), Search(state.network)
            self.canvas.load(state.model, state.overlay(self.problems, self.colouring))
            if self._host:
                self._host.revision += 1
        self.inputs.load(state)
        self.value_view.load(state)
        self.notice.say("")
        self.notice.describe_run(state)
        tab = self.tab
        try:
            self.select(selected, position if selected else None)
        finally:
            self.open_tab(tab.kind if tab.is_available else "model")
            self._load_listeners()

    def close(self) -> None:
        """Stop the run in progress, and let go of everything that refers to a run."""
        with self.changing():
            self._stop_watching()
            self.state = ExplorerState(self.state.model)
            self.canvas.close()
            self.inputs.load(self.state)
            self.value_view.load(self.state)
            self.value_view.show(self.selected)
            self._forget_findings()
            self.has_costs = False
            self.open_tab(self.tab.kind if self.tab.is_available else "model")
            for listener in self._listeners:
                listener.close()

    def _forget_findings(self) -> None:
        vars(self).pop("findings", None)

    def _load_listeners(self) -> None:
        for listener in self._listeners:
            listener.load()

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
        for panel in self._panels:
            if panel.kind in self._tabs and panel.kind != self.tab.kind:
                panel.html = ""
                continue
            try:
                panel.draw()
            except Exception as error:  # What it showed before would pass for the present state.
                panel.html = ""
                Component.show_error(panel, "draw", error)
