"""The explorer as a notebook's code sees it."""

from __future__ import annotations

import os
from pathlib import PurePath
from typing import Any

import pandas as pd
import traitlets

from ..api.comparison import Comparison
from ..api.diagnosis import Diagnosis
from ..api.model import Model
from ..api.recording import Recording
from ..api.run import Run
from ..backends.runtime import RuntimeLike
from ..diagram.overlay import checked_direction
from ..errors import GraphLensError
from ..graph.records import Tensor, TensorId, TensorLike
from ..graph.text import shortened
from ..graph.types import Value
from .assembly import assemble
from .base.host import Host
from .calls.series import CallSeries
from .calls.strip import CallStrip
from .controller import Controller
from .running.comparing import Comparer
from .running.runtime_menu import RuntimeMenu
from .state import ExplorerState


def explore(
    source: Any,
    run: Run | None = None,
    *,
    python: str | os.PathLike[str] | None = None,
    runtime: RuntimeLike = None,
    color: str | pd.Series | None = None,
    direction: str = "TB",
) -> Explorer:
    """Return an explorer for a model, a comparison, a diagnosis, a recording or anything that `load` takes.

    `run` gives the values to show. `runtime` and `python` are what the Run button uses, for model b if there are two.
    `color` and `direction` are what the diagram starts with, as in `Model.draw`.
    """
    return Explorer(source, run, python=python, runtime=runtime, color=color, direction=direction)


class Explorer(Host):
    """Pick a tensor to see its index and value. Get one from `explore`."""

    selection = traitlets.Any(None, help="The picked Tensor, or None. It can be observed and set.")

    def __init__(
        self,
        model: Model | Comparison | Diagnosis | Recording,
        run: Run | None = None,
        *,
        python: str | os.PathLike[str] | None = None,
        comparison: Comparison | None = None,
        runtime: RuntimeLike = None,
        color: str | pd.Series | None = None,
        direction: str = "TB",
    ) -> None:
        source = model if comparison is None else comparison
        calls = CallSeries.of(source, run)
        state = calls.state_of(calls.first, None) if calls else ExplorerState.at_once(source, run, color)
        state, colouring = state.coloured(color)
        if state.diagnosis and state.is_comparing and runtime is None:
            runtime = state.diagnosis.subjects.runtimes[1]
        if state.alignment and (settings := state.alignment.settings) and runtime is None and run is None:
            runtime, python = settings.runtimes[1], python or settings.pythons[1]
        runtimes = RuntimeMenu(state.loaded, runtime, python, state.values)
        self._controller = controller = Controller(state, colouring, checked_direction(direction))
        self._comparer = Comparer(controller)
        with controller.lock:  # Work on a thread starts at once, and its result must not get lost meanwhile.
            super().__init__(assemble(controller, self._comparer, runtimes, calls))
            controller.attach(self, self._follow)

    @property
    def model(self) -> Model:
        """The model being shown: the one given, or the result of the repairs applied to it."""
        return self._controller.state.model

    @property
    def run(self) -> Run | None:
        """The run being shown: the one given or made by the Run button, less the values that a repair outdated."""
        self._comparer.wait()
        return self._controller.state.run

    @property
    def call(self) -> int | None:
        """The recorded call being shown, or None if the values are not those of one. It can be set."""
        strip = self._components.get("calls")
        return strip.call if isinstance(strip, CallStrip) else None

    @call.setter
    def call(self, number: int) -> None:
        if not isinstance(strip := self._components.get("calls"), CallStrip):
            raise GraphLensError("This explorer has no calls. Explore what gl.record() gives.")
        strip.show_now(number)

    @property
    def value(self) -> Value:
        """The selected tensor's raw value, or None with nothing selected. Raises ValueUnavailable if it has none.

        In a loop or a function, it is the occurrence that the panel shows.
        """
        self._comparer.wait()
        with self._controller.lock:
            return self._controller.value_view.value

    def select(self, ref: TensorLike | None) -> None:
        """Pick a tensor, opening the diagram as far as it takes to show it."""
        self._controller.select(None if ref is None else self._controller.state.network.ref(ref))

    def close(self) -> None:
        """Close the explorer and let go of its run, whose values leave the disk once nothing else refers to it."""
        if self.comm is not None:
            self._controller.close()
        super().close()

    @traitlets.validate("selection")
    def _as_tensor(self, proposal: Any) -> Tensor | None:
        return None if proposal["value"] is None else self.model.tensor(proposal["value"])

    def notify_change(self, change: Any) -> None:
        # Before the user's own observers, which may well read `value`.
        if change["name"] == "selection":
            tensor = change["new"]
            if (ref := tensor and (tensor.node, tensor.slot)) != self._controller.selected:
                self._controller.select(ref)
        super().notify_change(change)

    def _follow(self, ref: TensorId | None) -> None:
        self.selection = ref

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """Add a still picture to the widget, for viewers that show no widgets. Notebooks get shared, so no folder."""
        if bundle := super()._repr_mimebundle_(**kwargs):
            caption = f"{shortened(self._file_name, 60)}. Run the cell to explore it."
            with self._controller.lock:
                bundle[0]["image/svg+xml"] = self._controller.canvas.still(caption)
            bundle[0]["text/plain"] = caption  # Jupyter shows no SVG in a notebook that someone else ran.
        return bundle

    @property
    def _file_name(self) -> str:
        return PurePath(self._controller.state.network.label).name

    def __repr__(self) -> str:
        return f"<graphlens.Explorer of {self._file_name!r}>"
