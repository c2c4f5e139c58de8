"""The explorer, which lays out the components and keeps them in step with the selection."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ipywidgets
import traitlets

from ..api.comparison import Comparison
from ..api.facade import unwrap, wrap
from ..api.model import Model, as_model
from ..api.run import Run
from ..backends.runtime import RuntimeLike
from ..diagram.overlay import Overlay
from ..execution.capture import RunArguments
from ..graph.records import Tensor, TensorId, TensorLike
from ..graph.text import listed, parse_ref
from ..graph.types import Value
from ..values.store import GIVE_INPUTS
from .background import BackgroundRun
from .canvas import Canvas
from .code import watch_variables
from .inspector import model_summary, tensor_details
from .listing import Listing
from .panel import Panel, error_text
from .picker import Picker
from .problems import Problems
from .repair_panel import RepairPanel
from .runtime_menu import RuntimeMenu
from .state import ERROR, ExplorerState
from .tensor.view import ValueView
from .toolbar import Toolbar


def explore(
    source: Any, run: Run | None = None, *, python: str | os.PathLike[str] | None = None, runtime: RuntimeLike = None
) -> Explorer:
    """Return an explorer for a model, a comparison or anything that `load` takes.

    `run` gives the values to show. `runtime` and `python` are what the Run button uses.
    """
    if isinstance(source, Comparison):
        return Explorer(wrap(Model, unwrap(source).b.model), run, python=python, runtime=runtime, comparison=source)
    return Explorer(as_model(source), run, python=python, runtime=runtime)


class Explorer(ipywidgets.VBox):
    """Pick a tensor to see its index and value. Get one from `explore`."""

    selection = traitlets.Any(None, help="The picked Tensor, or None. It can be observed and set.")

    def __init__(
        self,
        model: Model,
        run: Run | None = None,
        *,
        python: str | os.PathLike[str] | None = None,
        comparison: Comparison | None = None,
        runtime: RuntimeLike = None,
    ) -> None:
        self._state = state = ExplorerState.of(comparison or model, run)
        self._tab, self._colouring = "tensor", ERROR if state.comparison else ""
        self._running: BackgroundRun | None = None
        self._lock = threading.RLock()  # A run ends on a thread of its own.
        self._problems = Problems(self.select, self._show_finding, self._retarget)
        self._problems.load(state)
        self._repair_panel = RepairPanel(self._problems, self._switch)
        self._repair_panel.load(state)
        self._canvas = Canvas(state.model, self._overlay(), self.select, self._show_toolbar)
        self._picker = Picker(state.network, self.select)
        self._toolbar = Toolbar(
            self._canvas,
            RuntimeMenu(state.loaded, runtime, python),
            colour=self._set_colouring,
            fault=lambda _: self._go_to_fault(),
            run=self._start_run,
            stop=lambda _: self._stop_run(),
        )
        self._notice = Panel("notice", dismiss=lambda _: self._notify())
        self._tabs = Panel("tabs", tab=self._open_tab)
        self._listing = Listing(self.select)
        self._inspector = Panel("inspector", pick=lambda ref: self.select(parse_ref(ref)), tab=self._open_tab)
        self._value_view = ValueView(state)
        self._value_view.actions["run"] = self._start_run
        details = [self._listing, self._problems, self._repair_panel, self._inspector, self._value_view]
        # The canvas is last, so that it is sent first when all are held.
        self._components = [self._picker, self._toolbar, self._notice, self._tabs, *details, self._canvas]
        for component in self._components:
            component.guard = self._handling_action
        side = _box("side", self._tabs, _box("details", *details))
        header, body = _box("header", self._picker, self._toolbar), _box("body", self._canvas, side)
        self._stop_watching = watch_variables(self._refresh_code)
        super().__init__([header, self._notice, body])
        self.add_class("gl-explorer")
        self._show_all()
        if state.comparison:
            self._go_to_fault()
        elif comparison:
            self._notify("\n".join(unwrap(comparison).verdict.findings))
        self._report_failures()

    @property
    def model(self) -> Model:
        """The model being shown: the one given, or the result of the repairs applied to it."""
        return self._state.model

    @property
    def run(self) -> Run | None:
        """The run being shown: the one given, or the one that the Run button made."""
        return self._state.run

    @property
    def value(self) -> Value:
        """The selected tensor's raw value, or None with nothing selected. Raises ValueUnavailable if it has none.

        In a loop or a function, it is the occurrence that the panel shows.
        """
        return self._value_view.value

    def select(self, ref: TensorLike | None) -> None:
        """Pick a tensor, opening the diagram as far as it takes to show it."""
        before = self.selection
        self.selection = ref
        if self.selection == before:
            self._canvas.select(self._selected)  # It may have been folded away since.

    def close(self) -> None:
        """Close the explorer and let go of its run, whose values leave the disk once nothing else refers to it."""
        if self.comm is None:
            return
        with self._lock:
            self._stop_watching()
            self._stop_run()
            self._set_state(ExplorerState(self.model))
            self._show_details()
            for child in self.children:
                _close_all(child)
            self.layout.close()
            super().close()

    @traitlets.validate("selection")
    def _as_tensor(self, proposal: Any) -> Tensor | None:
        return None if proposal["value"] is None else self.model.tensor(proposal["value"])

    def notify_change(self, change: Any) -> None:
        # Before the user's own observers, which may well read `value`.
        if change["name"] == "selection":
            with self._lock:
                self._value_view.show(self._selected)
                self._show_details()
                self._canvas.select(self._selected)
        super().notify_change(change)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        """Add a still picture to the widget, for wherever the notebook is shown without its kernel."""
        return {**super()._repr_mimebundle_(**kwargs), "image/svg+xml": self._canvas.svg}

    def __repr__(self) -> str:
        return f"<graphlens.Explorer of {self._state.network.label!r}>"

    @property
    def _selected(self) -> TensorId | None:
        return self.selection and (self.selection.node, self.selection.slot)

    @contextmanager
    def _handling_action(self) -> Iterator[None]:
        """Hold the lock during a user's action, and show any error in the notice."""
        with self._lock:
            try:
                yield
            except Exception as error:
                self._notify(error_text(error), error=True)

    def _notify(self, text: str = "", error: bool = False) -> None:
        self._notice.fill("notice", text=text, error=error)

    def _refresh_code(self) -> None:
        with self._handling_action():
            self._value_view.show(self._selected)
            self._repair_panel.show(self._tab == "problems", self._selected)

    def _overlay(self) -> Overlay:
        return self._state.overlay(self._problems.serious, self._colouring)

    def _set_colouring(self, colouring: str) -> None:
        self._colouring = colouring
        self._canvas.set_overlay(self._overlay())
        self._show_toolbar()

    def _go_to_fault(self) -> None:
        ref, text, occurrence = self._state.fault()
        self._notify(text)
        if ref:
            if occurrence is not None:  # Before the selection changes, since its observers may read `value`.
                self._value_view.show_nonfinite(ref, occurrence)
            self.select(ref)

    def _retarget(self) -> None:
        self._repair_panel.cancel()
        self._canvas.set_overlay(self._overlay())
        self._show_all()

    def _show_finding(self, refs: list[TensorId]) -> None:
        if refs:
            self._canvas.show_near(refs, 0)
        else:
            self._canvas.go_to(0)

    def _switch(self, state: ExplorerState) -> None:
        """Show another model, or another run of this one, in all components at once."""
        with ExitStack() as held:
            for component in self._components:
                held.enter_context(component.hold_sync())
                component.revision += state.model is not self.model
            self._load(state)

    def _load(self, state: ExplorerState) -> None:
        same_model = state.model is self.model
        if not same_model:
            self.selection = None
            self._stop_run()
        self._set_state(state)
        if same_model:
            self._canvas.set_overlay(self._overlay())
        else:
            self._canvas.load(state.model, self._overlay())
        self._notify()
        self._show_all()
        self._report_failures()

    def _set_state(self, state: ExplorerState) -> None:
        self._state, self._picker.network = state, state.network
        self._picker.search("")
        self._problems.load(state)
        self._repair_panel.load(state)
        self._value_view.load(state)
        self._value_view.show(self._selected)

    def _open_tab(self, tab: str) -> None:
        self._tab = tab
        self._show_all()

    def _show_all(self) -> None:
        outputs, problems = self._state.network.main.outputs, self._problems.serious
        self._tabs.fill("tabs", tab=self._tab, outputs=len(outputs), problems=len(problems))
        self._show_toolbar()
        self._show_details()

    def _show_toolbar(self) -> None:
        self._toolbar.show(self._state, self._colouring, self._running)

    def _show_details(self) -> None:
        state, tab, ref = self._state, self._tab, self._selected
        self._listing.show(tab, state.network, state.type, ref)
        self._problems.show(tab == "problems", ref)
        self._repair_panel.show(tab == "problems", ref)
        if ref is None:
            self._inspector.html = model_summary(state) if tab == "tensor" else ""
        else:
            about = [finding for finding in self._problems.serious if ref in finding.refs and tab != "problems"]
            self._inspector.html = tensor_details(state, ref, about)

    def _start_run(self, _: str) -> None:
        if self._running:
            return
        model, runtime = self._state.loaded, self._toolbar.runtimes.chosen
        arguments = RunArguments.repeating(self._state.values) if self._state.values else RunArguments()
        self._running = BackgroundRun(
            lambda progress: Run(model.run(arguments, runtime, progress=progress)),
            self._show_toolbar,
            self._end_run,
        )
        self._notify()
        self._show_toolbar()
        self._running.thread.start()

    def _stop_run(self) -> None:
        if self._running:
            self._running.stop()

    def _end_run(self, outcome: Run | Exception | None) -> None:
        with self._handling_action():
            self._running = None
            self._show_toolbar()
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not None and unwrap(outcome).model is self._state.loaded and self.comm:
                self._switch(ExplorerState(self.model, outcome))

    def _report_failures(self) -> None:
        if (values := self._state.values) is None:
            return
        if failures := values.store.failures:
            nodes, message = self._state.network.nodes, next(iter(failures.values()))
            failed = listed((nodes[node].title for node in failures), 3)
            hint = f" The inputs were generated. {GIVE_INPUTS.screen}" * bool(values.store.generated)
            self._notify(f"{failed} failed; the values before that are there. {message}.{hint}", error=True)
        elif values.store.notes and not self._state.comparison:
            self._notify("\n".join(values.store.notes))


def _close_all(widget: ipywidgets.DOMWidget) -> None:
    """Close a widget and those inside it. ipywidgets keeps every open widget alive, and a box closes only itself."""
    for child in getattr(widget, "children", ()):
        _close_all(child)
    widget.layout.close()
    widget.close()


def _box(kind: str, *children: ipywidgets.Widget) -> ipywidgets.Box:
    return ipywidgets.Box(children).add_class(f"gl-{kind}")
