"""Running the model from a button, while the kernel stays free for clicks and cells."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ..api.run import Run
from ..errors import GraphLensError
from ..model import LoadedModel
from ..values.run import RunValues
from .runtime_menu import RuntimeMenu
from .state import ExplorerState

if TYPE_CHECKING:
    from .controller import Controller

T = TypeVar("T")


class _Stopped(Exception):
    """Raised inside the progress callback, to abandon a run."""


class Runner:
    """Runs or profiles the model on a thread of its own, one at a time, and then has the explorer show the result.

    Both use the inputs of the form and the runtime of the menu.
    """

    def __init__(self, controller: Controller, runtimes: RuntimeMenu) -> None:
        self._controller, self.runtimes = controller, runtimes
        self.percent: int | None = None
        """How far the work in progress is, or None if there is none."""
        self._is_stopping = False

    def start(self) -> None:
        """Run the model."""
        self._start(self._controller.state.loaded.run, self._show_run)

    def start_profile(self) -> None:
        """Time the model's nodes."""
        self._start(self._controller.state.loaded.profile, self._controller.show_profile)

    def stop(self) -> None:
        """Have the work in progress end at its next report. Its result is never shown."""
        self._is_stopping = True

    def _start(self, method: Callable[..., T], show: Callable[[T], None]) -> None:
        if self.percent is not None:
            raise GraphLensError("The model is running already. Wait for it, or press Stop.")
        work = partial(method, self._controller.inputs.arguments(), self.runtimes.chosen, progress=self._report)
        self.percent, self._is_stopping = 0, False
        threading.Thread(target=self._work, args=[work, show], daemon=True).start()

    def _work(self, work: Callable[[], T], show: Callable[[T], None]) -> None:
        try:
            result = work()
            with self._controller.changing():
                self.percent = None
                if not self._is_stopping:
                    show(result)
        except Exception as error:
            with self._controller.changing():
                self.percent = None
                if not isinstance(error, _Stopped):
                    self._controller.notice.show_error("run", error)

    def _show_run(self, values: RunValues[LoadedModel]) -> None:
        controller = self._controller
        controller.switch(ExplorerState(controller.state.model, Run(values)), controller.selected)
        controller.repairs.preview_again(keep_choices=True)

    def _report(self, done: int, total: int) -> None:
        if self._is_stopping:
            raise _Stopped
        if (percent := 100 * done // max(total, 1)) != self.percent:
            with self._controller.changing():
                self.percent = percent
