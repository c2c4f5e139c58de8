"""The strip that takes the explorer from one recorded call to another."""

from __future__ import annotations

import threading
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ...api.recording import call_number
from ...graph.network import Network
from ...graph.records import TensorId
from ..base.task import Task
from ..controller import Controller, ExplorerPanel
from ..repair.panel import RepairPanel
from ..running.runner import Runner
from ..running.runtime_menu import RuntimeMenu
from ..state import ExplorerState
from .identity import identities
from .series import CallSeries

_CELLS = 12
_STATES_KEPT = 6
"""Going back is instant for this many calls. Each has all its tensors on disk."""


class _Followed(NamedTuple):
    """The tensor that the user last selected."""

    network: Network
    ref: TensorId


class CallStrip(ExplorerPanel):
    """Replays the chosen call on a thread, and then shows it with the same tensor selected."""

    def __init__(self, controller: Controller, series: CallSeries, runner: Runner, repairs: RepairPanel) -> None:
        super().__init__(
            controller,
            "calls",
            call=lambda number: self._choose(int(number)),
            step=lambda by: self._choose(self._wanted + int(by)),
            type=self._type,
        )
        self._series, self._runner, self._repairs = series, runner, repairs
        self._shown = self._wanted = series.first
        self._states = {series.first: controller.state}  # The latest last.
        self._followed: _Followed | None = None
        self._task: Task[ExplorerState] | None = None
        self._turn = threading.Lock()

    @property
    def call(self) -> int | None:
        """The call on screen, or None once the user has run or repaired the model."""
        state = self._states.get(self._shown)
        return self._shown if state and state.run is self.controller.state.run else None

    def show_now(self, number: int) -> None:
        """Show a call, and return once it is on screen."""
        number = call_number(self._series.calls, number)
        state = self._states.get(number) or self._series.state_of(number, None)
        with self.controller.changing():
            self._cancel()
            self._show(number, state)

    def draw(self) -> None:
        series, count = self._series, len(self._series.calls)
        start = min(self._wanted - self._wanted % _CELLS, max(count - _CELLS, 0))
        alerts = series.alerts
        self.fill(
            "calls",
            cells=[series.cell(number) for number in range(start, min(start + _CELLS, count))],
            count=count,
            wanted=series.cell(self._wanted),
            shown=self.call,
            is_loading=self._task is not None,
            facts=series.facts(self._wanted),
            before=self._wanted - 1 if self._wanted else None,
            after=self._wanted + 1 if self._wanted + 1 < count else None,
            is_live=True,
            alert=series.cell(next((each for each in alerts if each > self._wanted), alerts[0])) if alerts else None,
        )

    def close(self) -> None:
        self._cancel()
        self._states.clear()

    def _type(self, text: str) -> None:
        number = int(text) if text.strip().removeprefix("-").isdecimal() else text
        self._choose(call_number(self._series.calls, number))  # type: ignore[arg-type]

    def _choose(self, number: int) -> None:
        number = min(max(number, 0), len(self._series.calls) - 1)
        if number == self._wanted and (self._task or number == self.call):
            return
        self._cancel()
        if number in self._states:
            self._show(number, self._states[number])
            return
        self._wanted, work = number, partial(self._series.state_of, number)
        self._task = Task(work, self.controller.changing, then=self._finish, turn=self._turn)

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None

    def _finish(self, task: Task[ExplorerState]) -> None:
        self._task = None
        try:
            if task.error or task.result is None:
                raise task.error or ValueError
            self._show(self._wanted, task.result)
        except Exception as error:  # The strip stays at this call, so that the next step goes past it.
            self.controller.notice.show_error("call", error)

    def _show(self, number: int, state: ExplorerState) -> None:
        controller, followed = self.controller, self._followed
        if controller.selected:
            followed = _Followed(controller.state.network, controller.selected)
        selected = followed and _found(followed, state.network)
        self._followed = None if selected else followed  # A later call may have it again.
        self._shown = self._wanted = number
        self._states.pop(number, None)
        self._states[number] = state
        if len(self._states) > _STATES_KEPT:
            del self._states[next(iter(self._states))]
        # What was being run, entered or repaired belongs to the other call.
        self._runner.stop()
        self._runner.runtimes = RuntimeMenu(state.loaded, None, None, state.values)
        self._repairs.close()
        controller.inputs.is_edited = False
        keeps_colours = state.model is controller.state.model
        controller.switch(replace(state, data=controller.state.data) if keeps_colours else state, selected)
        if state.comparison:
            controller.notice.say(state.fault().text)
        if followed and not selected and not controller.notice.html:
            controller.notice.say(f"The model of call {number} has no tensor {followed.network.key(followed.ref)!r}.")


def _found(followed: _Followed, network: Network) -> TensorId | None:
    if network is followed.network:
        return followed.ref
    wanted = identities(followed.network)[followed.ref]
    return next((ref for ref, identity in identities(network).items() if identity == wanted), None)
