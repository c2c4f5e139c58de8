"""The Causes tab: what a diagnosis found, and how much of the error a remedy leaves."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ...diagnosis.result import DiagnosisResult
from ...diagnosis.roles import roles
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...files.atomic import PathTaken
from ...files.paths import expanded
from ...formats.saving import save
from ...remedies.curve import Curve, curve
from ...remedies.planners import Plan, restoring_plan
from ...remedies.recipes.base import Restored
from ...remedies.remedy import MeasuredRemedy, best_remedy, remedy_by
from ..base.paging import Pager
from ..base.panel import error_text
from ..base.task import Task
from ..cause_rows import CauseRow, histogram, plot
from .base import Heading, Tab

T = TypeVar("T")


class _Saving(NamedTuple):
    """A save that was asked for. `box` is "model" or "reproducer", and the task's result says what was written."""

    box: str
    path: str
    task: Task[str]

    @property
    def offers_replace(self) -> bool:
        return isinstance(self.task.error, PathTaken)


class CausesTab(Tab):
    """Ranks the causes. Experiments run one at a time in the background, and only the last choice is measured.

    The curve can take minutes, so it grows only while the tab is open, and gives way to clicks.
    """

    label = "Causes"
    _diagnosis: DiagnosisResult | None = None
    _plotting: Task[Curve] | None = None
    _remedy: Task[MeasuredRemedy] | None = None

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {
            "tick": lambda place: self._tick(self.controller.state.causes[int(place)]),
            "point": self._choose_point,
            "clear": lambda _: self._choose(()),
            "page": lambda number: self._pager.turn(number),
            "type": self._note_path,
            "save": self._save,
            "replace": self._replace,
        }

    @property
    def is_available(self) -> bool:
        return self.controller.state.diagnosis is not None

    @property
    def opens_first(self) -> bool:
        return self.is_available

    @property
    def heading(self) -> Heading:
        return Heading(self.label, len(self.controller.state.causes))

    def load(self) -> None:
        if (diagnosis := self.controller.state.diagnosis) is self._diagnosis:
            return
        for task in (self._plotting, self._remedy):
            if task:
                task.cancel()
        self._diagnosis, self._plotting, self._remedy = diagnosis, None, None
        self._curve: Curve | None = None
        self._turn = threading.Lock()
        self._plan: Plan = ()
        self._saving: _Saving | None = None
        self._pager = Pager()
        stem = diagnosis.b.path.stem if diagnosis and diagnosis.b.path else "model"
        self._paths = {"model": f"{stem}.mended.onnx", "reproducer": "bug_report"}

    def draw(self) -> None:
        state, selected = self.controller.state, self.controller.selected
        if (diagnosis := self._diagnosis) is None:
            self.html = ""
            return
        has_curve = not diagnosis.passes and not diagnosis.is_estimate and len(state.causes) > 1
        if diagnosis.passes:
            self._remedy = self._remedy or self._start(lambda progress: best_remedy(diagnosis, progress=progress))
        elif has_curve and self._is_curve_next:
            work = partial(curve, diagnosis, most=len(self._curve.points) + 1 if self._curve else 2)
            self._plotting = Task(work, self.controller.changing, then=self._take_curve, turn=self._turn)
        self._pager.follow(selected, (at for at, row in enumerate(state.causes) if selected in row.refs))
        self.fill(
            "causes",
            is_live=True,
            explain=lambda cause: cause.explanation,
            state=state,
            page=self._pager.page(state.causes),
            selected=selected,
            chosen=set(self._chosen),
            is_point=bool(self._plan and not self._chosen),
            roles=roles(diagnosis),
            histogram=histogram,
            has_curve=has_curve,
            is_plotting=self._is_curve_unfinished,
            remedy=self._remedy and self._remedy.result,
            failures=[error_text(task.error) for task in (self._plotting, self._remedy) if task and task.error],
            is_measuring=bool(self._remedy and not self._remedy.is_done),
            paths=self._paths,
            saving=self._saving,
            error_text=error_text,
            **self._plotted(),
        )

    @property
    def _chosen(self) -> tuple[int, ...]:
        """The nodes that are ticked. A plan that changes the quantiser's settings ticks none."""
        how = self._plan[-1].result if self._plan else None
        return how.nodes if isinstance(how, Restored) else ()

    @property
    def _is_curve_next(self) -> bool:
        """Whether the curve lacks a point, and neither the values nor what the user asked for would wait for it."""
        tasks = (self._plotting, self._remedy, self._saving and self._saving.task)
        is_busy = self.controller.state.is_comparing or any(task and not task.is_done for task in tasks)
        return self._is_curve_unfinished and not is_busy

    @property
    def _is_curve_unfinished(self) -> bool:
        return not (self._curve and self._curve.is_complete) and not (self._plotting and self._plotting.error)

    def _take_curve(self, done: Task[Curve]) -> None:
        self._curve = done.result or self._curve

    def _plotted(self) -> dict[str, Any]:
        """Return the plot, and which of its points is the present choice."""
        if not self._curve:
            return {"plot": None, "pressed": None}
        pressed = next((at for at, point in enumerate(self._curve.points) if point.plan == self._plan), None)
        choice = self._remedy.result if self._remedy and pressed is None else None
        return {"plot": plot(self._curve, choice), "pressed": pressed}

    def _start(self, work: Callable[[Progress], T]) -> Task[T]:
        if self._plotting:
            self._plotting.cancel()  # The search keeps what it has measured, and goes on afterwards.
        return Task(work, self.controller.changing, turn=self._turn)

    def _tick(self, row: CauseRow) -> None:
        chosen = set(self._chosen)
        self._choose(restoring_plan(sorted(chosen - row.nodes if row.nodes <= chosen else chosen | row.nodes)))

    def _choose_point(self, place: str) -> None:
        self._choose(self._curve.points[int(place)].plan if self._curve else ())

    def _choose(self, plan: Plan) -> None:
        assert self._diagnosis
        self._plan, self._saving = plan, None
        if self._remedy:
            self._remedy.cancel()
        self._remedy = self._start(partial(remedy_by, self._diagnosis, plan)) if plan else None

    def _note_path(self, setting: str) -> None:
        box, _, text = setting.partition("=")
        self._paths[box] = text

    def _replace(self, _: str) -> None:
        """Overwrite what the user was asked about, and nothing else whose name was typed since."""
        if (asked := self._saving) and asked.offers_replace:
            self._save(asked.box, overwrite=asked.path == self._paths[asked.box].strip())

    def _save(self, box: str, *, overwrite: bool = False) -> None:
        diagnosis, path, selected = self._diagnosis, self._paths[box].strip(), self.controller.selected
        assert diagnosis
        model = self._remedy.result.model if self._remedy and self._remedy.result else None
        rank = next((at for at, cause in enumerate(diagnosis.causes) if cause.tensor_b == selected), 0)

        def write(progress: Progress) -> str:
            if not Path(path).name.rsplit(".", 1)[0].strip():
                raise GraphLensError("Type a name to save it under.")
            if box == "reproducer":
                part = diagnosis.reproducer(rank, progress)
                part.save(path, overwrite=overwrite)
                key = diagnosis.a.network.key(diagnosis.causes[rank].tensor_a)
                return f"Saved the fault at {key!r} in {expanded(path).absolute()}. Run reproduce.py there to see it."
            if model is None:
                raise GraphLensError("Nothing was saved, as this choice has not been measured yet.")
            save(model.format, model.document, path, overwrite=overwrite)
            return f"Saved as {expanded(path).absolute()}"

        self._saving = _Saving(box, path, self._start(write))
