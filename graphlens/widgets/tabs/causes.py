"""The Causes tab: what a diagnosis found, and how much of the error a remedy leaves."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ...diagnosis.result import CurvePoint, DiagnosisResult, MeasuredRemedy
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...files.atomic import PathTaken
from ...files.paths import expanded
from ...formats.saving import save
from ..base.paging import Pager
from ..base.panel import error_text
from ..base.task import Task
from ..cause_rows import CauseRow, plot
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
    """Ranks the causes. Experiments run one at a time in the background, and only the last choice is measured."""

    label = "Causes"
    _diagnosis: DiagnosisResult | None = None
    _curve: Task[list[CurvePoint]] | None = None
    _remedy: Task[MeasuredRemedy] | None = None

    def own_actions(self) -> dict[str, Callable[[str], object]]:
        return {
            "tick": lambda place: self._tick(self.controller.state.causes[int(place)]),
            "restore": self._restore_first,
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
        for task in (self._curve, self._remedy):
            if task:
                task.cancel()
        self._diagnosis, self._curve, self._remedy = diagnosis, None, None
        self._turn = threading.Lock()
        self._chosen: list[int] = []
        self._saving: _Saving | None = None
        self._pager = Pager()
        stem = diagnosis.b.path.stem if diagnosis and diagnosis.b.path else "model"
        self._paths = {"model": f"{stem}.mended.onnx", "reproducer": "bug_report"}

    def draw(self) -> None:
        state, selected = self.controller.state, self.controller.selected
        if (diagnosis := self._diagnosis) is None:
            self.html = ""
            return
        if diagnosis.passes:
            self._remedy = self._remedy or self._start(lambda progress: diagnosis.remedy(progress=progress))
        elif not diagnosis.is_estimate and len(state.causes) > 1:
            self._curve = self._curve or self._start(diagnosis.curve)
        self._pager.follow(selected, (at for at, row in enumerate(state.causes) if selected in row.refs))
        self.fill(
            "causes",
            is_live=True,
            explain=lambda cause: cause.explanation,
            state=state,
            page=self._pager.page(state.causes),
            selected=selected,
            chosen=set(self._chosen),
            has_curve=self._curve is not None,
            remedy=self._remedy and self._remedy.result,
            failures=[error_text(task.error) for task in (self._curve, self._remedy) if task and task.error],
            is_measuring=bool(self._remedy and not self._remedy.is_done),
            paths=self._paths,
            saving=self._saving,
            error_text=error_text,
            **self._plotted(),
        )

    def _plotted(self) -> dict[str, Any]:
        """Return the plot, and which of its points is the present choice."""
        if not (self._curve and (curve := self._curve.result)):
            return {"plot": None, "pressed": None}
        pressed = next((len(point.nodes) for point in curve if set(point.nodes) == set(self._chosen)), None)
        remedy = self._remedy.result if self._remedy and pressed is None else None
        choice = CurvePoint(tuple(remedy.nodes), remedy.error) if remedy else None
        return {"plot": plot(curve, choice), "pressed": pressed}

    def _start(self, work: Callable[[Progress], T]) -> Task[T]:
        return Task(work, self.controller.changing, turn=self._turn)

    def _tick(self, row: CauseRow) -> None:
        if row.nodes.issubset(self._chosen):
            self._choose(node for node in self._chosen if node not in row.nodes)
        else:
            self._choose([*self._chosen, *sorted(row.nodes)])

    def _restore_first(self, count: str) -> None:
        """Choose the nodes of one of the curve's points, or none."""
        curve = (self._curve and self._curve.result) or []
        self._choose(next((point.nodes for point in curve if len(point.nodes) == int(count)), ()))

    def _choose(self, nodes: Iterable[int]) -> None:
        assert self._diagnosis
        self._chosen, self._saving = list(dict.fromkeys(nodes)), None
        if self._remedy:
            self._remedy.cancel()
        self._remedy = self._start(partial(self._diagnosis.remedy_for, self._chosen)) if self._chosen else None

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
