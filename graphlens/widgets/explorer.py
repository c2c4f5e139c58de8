"""The explorer: joins the parts, and keeps them in step with the selection."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ipywidgets
import traitlets

from ..comparison.result import Comparison
from ..diagram.overlay import Heat, Overlay
from ..graph.records import Ref, Shape, Tensor, TensorLike
from ..graph.text import listed
from ..graph.types import Value
from ..model import Model, load
from ..values.capture import capture
from ..values.run import Run
from ..values.statistics import STATISTICS
from .assets import render
from .background import BackgroundRun
from .canvas import Canvas
from .listing import Listing
from .panel import Panel, error_text, parse_ref
from .picker import Picker
from .problems import Problems
from .value_view import ValueView
from .workshop import Workshop

_FOCUS_RADIUS = 2
_ERROR = "error"


def explore(source: Any, run: Run | None = None, *, python: str | os.PathLike[str] | None = None) -> Explorer:
    """A widget for a model, a comparison or anything that `load` takes. `python` is for its Run button."""
    if isinstance(source, Comparison):
        return Explorer(source._b.model, run or source._b.run, python=python, comparison=source)
    return Explorer(source if isinstance(source, Model) else load(source), run, python=python)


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
    ) -> None:
        run = model._adopt(run)
        self._model, self._run, self._python = model, run, python
        self._given = model, run
        self._tab = "tensor"
        self._comparison = comparison
        self._colour = _ERROR if self._compared else ""
        self._running: BackgroundRun | None = None
        self._lock = threading.RLock()  # A run ends on a thread of its own.
        self._problems = Problems(self.select, self._show_finding, self._retarget)
        self._problems.load(model, run)
        self._workshop = Workshop(self._problems, self._switch)
        self._workshop.load(model, run)
        self._canvas = Canvas(model, self._overlay(), self.select, self._show_toolbar)
        self._picker = Picker(model._network, self.select)
        self._toolbar = Panel(
            "toolbar",
            go=lambda group: self._canvas.go_to(int(group)),
            focus=self._toggle_focus,
            shapes=lambda _: self._canvas.show_shapes(not self._canvas.view.outline.shapes),
            colour=self._set_colour,
            trouble=lambda _: self._go_to_trouble(),
            run=self._start_run,
            stop=lambda _: self._stop_run(),
        )
        self._notice = Panel("notice", dismiss=lambda _: self._notify())
        self._tabs = Panel("tabs", tab=self._open_tab)
        self._listing = Listing(self.select)
        self._inspector = Panel("inspector", pick=lambda ref: self.select(parse_ref(ref)), tab=self._open_tab)
        self._value_view = ValueView(model, run)
        self._value_view.comparison = self._compared
        self._value_view.actions["run"] = self._start_run
        details = [self._listing, self._problems, self._workshop, self._inspector, self._value_view]
        self._parts = [self._canvas, self._picker, self._toolbar, self._notice, self._tabs, *details]
        for part in self._parts:
            part.guard = self._acting
        side = _box("side", self._tabs, _box("details", *details))
        super().__init__([_box("header", self._picker, self._toolbar), self._notice, _box("body", self._canvas, side)])
        self.add_class("gl-explorer")
        self._show_all()
        if comparison:
            self._go_to_trouble()
        self._report_failures()

    @property
    def model(self) -> Model:
        """The model on show: the one given, or the result of the repairs applied to it."""
        return self._model

    @property
    def run(self) -> Run | None:
        """The run on show: the one given, or the one that the Run button made."""
        return self._run

    @property
    def value(self) -> Value:
        """The selected tensor's value, or None with nothing selected. Raises ValueUnavailable if it has none."""
        return self._value_view.value

    def select(self, ref: TensorLike | None) -> None:
        """Pick a tensor, opening the diagram as far as it takes to show it."""
        before = self.selection
        self.selection = ref
        if self.selection == before:
            self._canvas.select(self._selected)  # It may have been folded away since.

    @traitlets.validate("selection")
    def _as_tensor(self, proposal: Any) -> Tensor | None:
        return None if proposal["value"] is None else self._model.tensor(proposal["value"])

    def notify_change(self, change: Any) -> None:
        # Before the user's own observers, which may well read `value`.
        if change["name"] == "selection":
            with self._lock:
                self._value_view.show(self._selected)
                self._show_details()
                self._canvas.select(self._selected)
        super().notify_change(change)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        """With a still picture, for wherever the notebook is shown without its kernel."""
        return {**super()._repr_mimebundle_(**kwargs), "image/svg+xml": self._canvas.svg}

    def __repr__(self) -> str:
        return f"<graphlens.Explorer of {self._model._network.label!r}>"

    @property
    def _selected(self) -> Ref | None:
        return self.selection and (self.selection.node, self.selection.slot)

    @contextmanager
    def _acting(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except Exception as error:
                self._notify(error_text(error), error=True)

    def _notify(self, text: str = "", error: bool = False) -> None:
        self._notice.fill("notice", text=text, error=error)

    def _types(self, ref: Ref) -> tuple[str | None, Shape | None]:
        return self._run._type(ref) if self._run else self._model._network.slot(ref).type

    def _overlay(self) -> Overlay:
        heat = None
        if self._colour == _ERROR:
            heat = self._compared._heat if self._compared else None
        elif self._colour and self._run:
            heat = Heat(self._colour, self._run._statistic(self._colour))
        return Overlay(self._types, {ref for finding in self._problems.serious for ref in finding.refs}, heat)

    @property
    def _compared(self) -> Comparison | None:
        """The comparison, for as long as its own model and run are on show."""
        comparison = self._comparison
        return (
            comparison if comparison and comparison._b.model is self._model and comparison._b.run is self._run else None
        )

    def _set_colour(self, colour: str) -> None:
        self._colour = colour
        self._canvas.set_overlay(self._overlay())
        self._show_toolbar()

    def _go_to_trouble(self) -> None:
        if self._compared:
            tensor, verdict = self._compared.culprit, "\n".join(self._compared._verdict()[2:])
        else:
            tensor = self._run.first_nonfinite() if self._run else None
            verdict = tensor.explanation if tensor else "No operator gives NaN or Inf, other than as a mask."
        self._notify(verdict)
        if tensor:
            self.select(tensor)

    def _retarget(self) -> None:
        self._workshop.cancel()
        self._canvas.set_overlay(self._overlay())
        self._show_all()

    def _show_finding(self, refs: list[Ref]) -> None:
        if refs:
            self._canvas.show_near(refs, 0)
        else:
            self._canvas.go_to(0)

    def _switch(self, model: Model, run: Run | None) -> None:
        """Show another model, or another run of this one."""
        same_model = model is self._model
        if not same_model:
            self.selection = None
            self._stop_run()
        self._model, self._run, self._picker.network = model, run, model._network
        self._picker.search("")
        self._problems.load(model, run)
        self._workshop.load(model, run)
        run_code = "run" if run is self._given[1] else "explorer.run"
        self._value_view.comparison = self._compared
        self._value_view.load(model, run, run_code, "model" if model is self._given[0] else "explorer.model")
        self._value_view.show(self._selected)
        if same_model:
            self._canvas.set_overlay(self._overlay())
        else:
            self._canvas.load(model, self._overlay())
        self._notify()
        self._show_all()
        self._report_failures()

    def _open_tab(self, tab: str) -> None:
        self._tab = tab
        self._show_all()

    def _toggle_focus(self, _: str) -> None:
        if self._canvas.view.near:
            self._canvas.go_to(0)
            self._canvas.select(self._selected)
        elif self._selected:
            self._canvas.show_near([self._selected], _FOCUS_RADIUS)

    def _show_all(self) -> None:
        self._tabs.fill(
            "tabs", tab=self._tab, outputs=len(self._model._network.main.outputs), problems=len(self._problems.serious)
        )
        self._show_toolbar()
        self._show_details()

    def _show_toolbar(self) -> None:
        colours = ["", *[_ERROR] * bool(self._compared), *STATISTICS]
        state = {"run": self._run, "running": self._running, "colour": self._colour, "comparing": bool(self._compared)}
        self._toolbar.fill("toolbar", canvas=self._canvas, colours=colours, **state)

    def _show_details(self) -> None:
        network, ref = self._model._network, self._selected
        self._listing.show(self._tab, network, self._types, ref)
        self._problems.show(self._tab == "problems", ref)
        self._workshop.show(self._tab == "problems", ref)
        if ref is None:
            self._inspector.html = render("welcome", lines=self._model._summary()) if self._tab == "tensor" else ""
        else:
            about = [finding for finding in self._problems.serious if ref in finding.refs and self._tab != "problems"]
            flat_index = self._model._format.flat_index
            self._inspector.fill(
                "inspector", network=network, ref=ref, type=self._types(ref), flat_index=flat_index, findings=about
            )

    def _start_run(self, _: str) -> None:
        if self._running:
            return
        model = self._model
        self._running = BackgroundRun(
            lambda progress: model._own(capture(model._document, None, python=self._python, progress=progress)),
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
        with self._acting():
            self._running = None
            self._show_toolbar()
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not None and outcome._network is self._model._network:
                self._switch(self._model, outcome)

    def _report_failures(self) -> None:
        if self._run and (failures := self._run._store.failures):
            nodes, message = self._model._network.nodes, next(iter(failures.values()))
            failed = listed((nodes[node].title for node in failures), 3)
            self._notify(f"{failed} failed; the values before that are there. {message}", error=True)


def _box(kind: str, *children: ipywidgets.Widget) -> ipywidgets.Box:
    return ipywidgets.Box(children).add_class(f"gl-{kind}")
