"""Running the model from a button, while the kernel stays free for clicks and cells."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ..api.comparison import Comparison
from ..api.run import Run
from ..backends.runtime import RuntimeLike
from ..comparison.compare import CompareArguments, compare_models
from ..comparison.compared_model import ComparedModel
from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..execution.capture import RunArguments
from ..execution.progress import Progress
from ..model import LoadedModel
from ..values.run import RunValues
from .runtime_menu import RuntimeMenu
from .state import CHANGES, ERROR, ExplorerState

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
        """Run the model or, in a comparison, both."""
        state = self._controller.state
        if state.alignment:
            # a's values may be recorded ones, so they stay for as long as the inputs do.
            keeps_a = state.comparison is not None and not self._controller.inputs.is_edited
            self._start(partial(_run_both, state.alignment, keeps_a), self._show_both)
        else:
            self._start(state.loaded.run, self._show_run)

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
        self._switch(replace(self._controller.state, run=Run(values), comparison=None, profile=None))

    def _show_both(self, outcome: tuple[RunValues[LoadedModel], ComparisonResult | str]) -> None:
        controller, (values, result) = self._controller, outcome
        if isinstance(result, str):
            self._show_run(values)
            controller.notice.say(f"These values were not compared: {result}")
            return
        if controller.colouring in ("", CHANGES) and not controller.state.comparison:
            controller.colouring = ERROR
        changed = {"run": Run(values), "comparison": Comparison(result), "alignment": result, "profile": None}
        self._switch(replace(controller.state, **changed))  # type: ignore[arg-type]
        if controller.state.failure():
            return
        if controller.state.causes:  # The comparison's culprit is only a hint, and may contradict the experiments.
            controller.notice.say("Both sides have new values. The causes are still those of the diagnosis's samples.")
            return
        if controller.selected is None:
            controller.go_to_fault()
        controller.notice.say("\n".join(result.verdict.findings))

    def _switch(self, state: ExplorerState) -> None:
        self._controller.switch(state, self._controller.selected)
        self._controller.repairs.preview_again(keep_choices=True)

    def _report(self, done: int, total: int) -> None:
        if self._is_stopping:
            raise _Stopped
        if (percent := 100 * done // max(total, 1)) != self.percent:
            with self._controller.changing():
                self.percent = percent


def _run_both(
    earlier: ComparisonResult, keeps_a: bool, arguments: RunArguments, runtime: RuntimeLike, progress: Progress
) -> tuple[RunValues[LoadedModel], ComparisonResult | str]:
    """Run b, give a the same inputs, and compare them as before. Where that cannot be done, give the reason."""
    a, b = earlier.a, earlier.b
    values = b.model.run(arguments, runtime, progress=progress)
    sides = ComparedModel(a.model, a.run if keeps_a else None), ComparedModel(b.model, values)
    settings = replace(earlier.settings or CompareArguments(), run=True, progress=progress)
    try:
        result = compare_models(*sides, settings)
    except GraphLensError as error:
        return values, error.worded("screen")
    # If one side was recorded elsewhere, a model that now agrees with itself would pass for a cure.
    if a.model is b.model and result.a.run and result.a.run.store.runtime == values.store.runtime:
        return values, "a is the same model, and would run on the same runtime."
    return values, result
