"""Comparing the two models of a diagnosis after its first picture, since that takes seconds."""

from __future__ import annotations

import threading
from functools import partial

from ...comparison.result import ComparisonResult
from ...diagnosis.result import DiagnosisResult
from ..base.task import Task
from ..controller import Controller, Listener
from ..state import ERROR


class Comparer(Listener):
    """While the state `is_comparing`, makes the comparison on a thread, and then has the explorer show its values."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._turn = controller, threading.Lock()
        self._task: Task[ComparisonResult] | None = None

    def load(self) -> None:
        state = self._controller.state
        if self._task:
            self._task.cancel()
        self._task = None
        if state.is_comparing and (diagnosis := state.diagnosis):
            then = partial(self._finish, diagnosis)
            self._task = Task(lambda _: diagnosis.comparison, self._controller.changing, then=then, turn=self._turn)

    def wait(self) -> None:
        """Return once the values are shown. The caller may hold the explorer's lock, so this joins no thread."""
        state = self._controller.state
        if state.is_comparing and state.diagnosis:
            with self._turn:
                result = state.diagnosis.comparison
            with self._controller.changing():
                self._show(state.diagnosis, result)

    def _finish(self, diagnosis: DiagnosisResult, task: Task[ComparisonResult]) -> None:
        try:
            self._show(diagnosis, task.result)
            if task.error:
                raise task.error
        except Exception as error:
            self._controller.notice.show_error("compare", error)

    def _show(self, diagnosis: DiagnosisResult, result: ComparisonResult | None) -> None:
        controller = self._controller
        if controller.state.is_comparing and controller.state.diagnosis is diagnosis:
            controller.colouring = controller.colouring or ("" if controller.state.causes else ERROR)
            controller.switch(controller.state.compared(result), controller.selected)
