"""The Names tab: which of a's inputs and outputs is which of b's, and a button that gives b a's names."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ...api.comparison import Comparison
from ...api.facade import unwrap, wrap
from ...comparison.compare import CompareArguments, compare_models
from ...comparison.compared_model import ComparedModel
from ...comparison.result import ComparisonResult
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...graph.records import SIDES
from ...ports import wording
from ..base.panel import error_text
from ..base.task import Task
from ..port_lines import port_picture
from ..repair.steps import RepairStep
from ..state import ExplorerState
from .base import Heading, Tab


def has_names_tab(state: ExplorerState) -> bool:
    """One model on two runtimes has only one set of names."""
    return state.alignment is not None and state.alignment.a.model is not state.loaded


def names_heading(state: ExplorerState) -> Heading:
    return Heading(NamesTab.label, len(state.alignment.ports.swapped) if state.alignment else 0, is_alert=True)


def names_content(state: ExplorerState) -> dict[str, Any]:
    """Return what the tab's template needs, in the explorer and in a report."""
    assert state.alignment
    pairing = state.alignment.ports
    return {
        "pairing": pairing,
        "pictures": [picture for side in SIDES if (picture := port_picture(pairing, side)).height or picture.unchanged],
        "swaps": list(wording.swaps(pairing)),
        "doubts": list(wording.doubts(pairing)),
        "was_run": state.alignment.b.run is not None,
    }


class NamesTab(Tab):
    """Its button repairs b and compares the result with a again. The repair panel then offers Undo and Save."""

    label = "Names"
    on_repaired: Callable[[RepairStep, ExplorerState], None]
    """Takes the repair, and the state that shows its model."""
    _task: Task[tuple[RepairStep, ExplorerState]] | None = None
    _repaired: RepairStep | None = None

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {"repair": lambda _: self._start()}

    @property
    def is_available(self) -> bool:
        return has_names_tab(self.controller.state)

    @property
    def opens_first(self) -> bool:
        return self.is_available and self.heading.number > 0

    @property
    def heading(self) -> Heading:
        return names_heading(self.controller.state)

    def load(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = None
        if self._repaired and self._repaired.repair.model is not self.controller.state.model:
            self._repaired = None

    def draw(self) -> None:
        state, task = self.controller.state, self._task
        if not self.is_available:
            self.html = ""
            return
        self.fill(
            "names",
            **names_content(state),
            is_live=True,
            state=state,
            selected=self.controller.selected,
            is_working=bool(task and not task.is_done),
            failure=task and task.error and error_text(task.error),
            repaired=self._repaired and unwrap(self._repaired.repair),
        )

    def _start(self) -> None:
        alignment = self.controller.state.alignment
        if alignment and (self._task is None or self._task.is_done):
            self._task = Task(partial(_repair, alignment), self.controller.changing, then=self._finish)

    def _finish(self, task: Task[tuple[RepairStep, ExplorerState]]) -> None:
        if task.result:
            self._repaired = task.result[0]
            self.on_repaired(*task.result)


def _repair(earlier: ComparisonResult, progress: Progress) -> tuple[RepairStep, ExplorerState]:
    """Repair b, and compare the result with a: on a's inputs if b can run here, and otherwise from the files."""
    comparison = wrap(Comparison, earlier)
    step = RepairStep(comparison.fix(), "fix", [], comparison=comparison)
    if not (outcome := unwrap(step.repair)).changes:
        raise GraphLensError(" ".join(["Nothing can be changed.", *(each.message for each in outcome.unresolved[:3])]))
    a, b = earlier.a, ComparedModel(outcome.model, None)
    if a.run:
        settings = replace(earlier.settings or CompareArguments(), run=True, progress=progress)
        with suppress(GraphLensError):
            return step, ExplorerState.of(Comparison(compare_models(ComparedModel(a.model, a.run), b, settings)), None)
    result = compare_models(ComparedModel(a.model, None), b, CompareArguments())
    return step, ExplorerState.of(Comparison(result), None)
