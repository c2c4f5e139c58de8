"""Running the model from a button, while the kernel stays free for clicks and cells."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from ..api.run import Run
from ..model import LoadedModel
from ..values.run import RunValues
from .runtime_menu import RuntimeMenu
from .state import ExplorerState

if TYPE_CHECKING:
    from .controller import Controller


class _Stopped(Exception):
    """Raised inside the progress callback, to abandon a run."""


class Runner:
    """Runs the model on a thread of its own, one run at a time, and then has the explorer show the values."""

    def __init__(self, controller: Controller, runtimes: RuntimeMenu) -> None:
        self._controller, self.runtimes = controller, runtimes
        self.percent: int | None = None
        """How far the run in progress is, or None if there is none."""
        self._is_stopping = False

    def start(self) -> None:
        """Run with the inputs of the form and the runtime of the menu, unless a run is in progress."""
        if self.percent is not None:
            return
        controller = self._controller
        work = partial(controller.state.loaded.run, controller.inputs.arguments(), self.runtimes.chosen)
        self.percent, self._is_stopping = 0, False
        controller.notice.say("")
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def stop(self) -> None:
        """Have the run in progress end at its next report. Its values are never shown."""
        self._is_stopping = True

    def _run(self, work: Callable[..., RunValues[LoadedModel]]) -> None:
        controller = self._controller
        try:
            values = work(progress=self._report)
            with controller.changing():
                self.percent = None
                if not self._is_stopping:
                    controller.switch(ExplorerState(controller.state.model, Run(values)), controller.selected)
                    controller.repairs.preview_again(keep_choices=True)
        except Exception as error:
            with controller.changing():
                self.percent = None
                if not isinstance(error, _Stopped):
                    controller.notice.show_error("run", error)

    def _report(self, done: int, total: int) -> None:
        if self._is_stopping:
            raise _Stopped
        if (percent := 100 * done // max(total, 1)) != self.percent:
            with self._controller.changing():
                self.percent = percent
