"""Running the model from a button, while the kernel stays free for clicks and cells."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ...api.run import Run
from ...backends.runtime import Runtime, RuntimeLike
from ...comparison.compare import CompareArguments, compare_models
from ...comparison.compared_model import ComparedModel
from ...comparison.coverage import optimiser_fault
from ...comparison.result import ComparisonResult
from ...errors import GraphLensError
from ...execution.capture import RunArguments
from ...execution.progress import Progress
from ...execution.protocol import Profile
from ...model import LoadedModel
from ...values.run import RunValues
from ..base.task import Task
from ..controller import Controller, Listener
from ..state import CHANGES, ERROR, ExplorerState
from .runtime_menu import RuntimeMenu

T = TypeVar("T")


class Runner(Listener):
    """Runs or profiles the model on a thread of its own, one at a time, and then has the explorer show the result.

    Both use the inputs of the form and the runtime of the menu.
    """

    def __init__(self, controller: Controller, runtimes: RuntimeMenu) -> None:
        self._controller, self.runtimes = controller, runtimes
        self._model = controller.state.model
        self._task: Task[Any] | None = None
        self._waiting: Callable[[], None] | None = None
        controller.inputs.on_uploaded = self._resume

    @property
    def is_waiting(self) -> bool:
        """Whether work was asked for that starts once the form's files have arrived."""
        return self._waiting is not None

    @property
    def percent(self) -> int | None:
        """How far the work in progress is, or None if there is none."""
        return self._task.percent if self._task and not self._task.is_done else None

    def load(self) -> None:
        if self._controller.state.model is not self._model:
            self._model = self._controller.state.model
            self.stop()

    def close(self) -> None:
        self.stop()

    def start(self) -> None:
        """Run the model or, in a comparison, both."""
        self._when_ready(lambda: self._start(*self._running()))

    def start_profile(self) -> None:
        """Time the model's nodes. If the run on screen had other inputs or another runtime, run it again first."""
        self._when_ready(self._start_profile)

    def stop(self) -> None:
        """Have the work in progress end at its next report, or not begin. Its result is never shown."""
        self._waiting = None
        if self._task:
            self._task.cancel()

    def _when_ready(self, begin: Callable[[], None]) -> None:
        if self._controller.state.is_comparing:
            raise GraphLensError("The diagnosis's values are still being computed. Wait for them.")
        if self.percent is not None:
            raise GraphLensError("The model is running already. Wait for it, or press Stop.")
        if self._controller.inputs.uploads:
            self._waiting = begin
        else:
            begin()

    def _resume(self, has_arrived: bool) -> None:
        begin, self._waiting = self._waiting, None
        if begin and has_arrived:
            self._when_ready(begin)
        elif begin:
            self._controller.notice.say(
                "The model was not run, as a file for its inputs did not arrive.", is_alert=True
            )

    def _running(self) -> tuple[Callable[..., Any], Callable[[Any], None]]:
        """Return the work of the Run button, and the function that shows its result."""
        state = self._controller.state
        if not state.alignment:
            return state.loaded.run, self._show_run
        # a's values may be recorded ones, so they stay for as long as the inputs do.
        keeps_a = state.comparison is not None and not self._controller.inputs.is_edited
        return partial(_run_both, state.alignment, keeps_a), self._show_both

    def _start_profile(self) -> None:
        controller, (run, show_run) = self._controller, self._running()
        model, values = controller.state.loaded, controller.state.values
        if values is None or (not controller.inputs.is_edited and self.runtimes.made(values)):
            self._start(model.profile, controller.show_profile)
            return

        def work(arguments: RunArguments, runtime: RuntimeLike, progress: Progress) -> tuple[Any, Profile]:
            return run(arguments, runtime, progress=progress), model.profile(arguments, runtime, progress)

        def show(outcome: tuple[Any, Profile]) -> None:
            show_run(outcome[0])
            controller.show_profile(outcome[1])

        self._start(work, show)

    def _start(self, method: Callable[..., T], show: Callable[[T], None]) -> None:
        work = partial(method, self._controller.inputs.arguments(), self.runtimes.chosen)
        changing = self._controller.changing
        self._task = Task(lambda progress: work(progress=progress), changing, then=partial(self._finish, show))

    def _finish(self, show: Callable[[Any], None], task: Task[Any]) -> None:
        self._task = None  # It would keep the run on disk.
        try:
            if task.error:
                raise task.error
            show(task.result)
        except Exception as error:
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
        changed = {"run": Run(values), "comparison": result, "alignment": result, "profile": None}
        self._switch(replace(controller.state, **changed))  # type: ignore[arg-type]
        if controller.state.failure():
            return
        if controller.state.causes:  # The comparison's culprit is only a hint, and may contradict the experiments.
            controller.notice.say("Both sides have new values. The causes are still those of the diagnosis's samples.")
            return
        if controller.selected is None:
            controller.go_to_fault()
        controller.notice.say("\n".join(controller.state.findings))

    def _switch(self, state: ExplorerState) -> None:
        self._controller.switch(state, self._controller.selected)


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
    # `compare` tries the optimiser only on a b that it runs itself. Without this, Run would clear such a fault.
    is_plain = isinstance(runtime, Runtime) and runtime.options == Runtime(runtime.name).options
    if is_plain and settings.runtimes[1] is None and result.blame and result.outputs_agree:
        fault = optimiser_fault(result.blame.measures.worst, (settings.runtimes[0] is None, True))
        result = replace(result, objections=[fault]) if fault else result
    return values, result
