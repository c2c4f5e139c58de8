"""The calls that an explorer or a report can go through."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...api.comparison import Comparison
from ...api.facade import unwrap, wrap
from ...api.model import Model
from ...api.recording import Recording, call_number
from ...api.run import Run
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...graph.text import listed, shape_text
from ...programs.calls.comparison import ComparedCalls
from ...recording.recorded import RecordedCalls
from ..state import ExplorerState


class Mark(NamedTuple):
    """What the strip says of a call: a sign beside its number, and the same in words."""

    sign: str
    text: str
    is_alert: bool = False


AGREES, DIFFERS, FAILED = Mark("=", "agrees"), Mark("≠", "differs", True), Mark("!", "failed", True)
OTHER_INPUTS, UNKNOWN = Mark("≠", "has other inputs", True), Mark("?", "was not compared")


class Cell(NamedTuple):
    """One call in the strip."""

    number: int
    mark: Mark | None
    model: str


@dataclass(frozen=True)
class CallSeries:
    """Recorded calls, and how to show each."""

    calls: RecordedCalls
    state_of: Callable[[int, Progress | None], ExplorerState]
    """Makes the state that shows a call. It may take long, and is called on a thread."""
    marks: Mapping[int, Mark]
    first: int = 0
    """The call to open at."""

    @classmethod
    def of(cls, source: Any, run: Run | None) -> CallSeries | None:
        """Return the series for what `explore` or `report` was given, or None if that has no calls."""
        if isinstance(source, Comparison) and isinstance(compared := unwrap(source), ComparedCalls) and run is None:
            return cls._compared(compared)
        if not isinstance(source, Recording):
            return None
        if run is not None:
            raise GraphLensError("A recording has a run for each call, so leave run out.")
        calls = unwrap(source)

        def replayed(number: int, progress: Progress | None) -> ExplorerState:
            values = calls.run(number, progress)
            return ExplorerState(wrap(Model, values.model), Run(values))

        marks = {number: FAILED for number, call in enumerate(calls) if call.error}
        return cls(calls, replayed, marks, call_number(calls, min(marks, default=0)))

    @classmethod
    def _compared(cls, compared: ComparedCalls) -> CallSeries:
        def state_of(number: int, progress: Progress | None) -> ExplorerState:
            result = compared if number == compared.number else compared.programs.at(number, progress)
            return ExplorerState.of(wrap(Comparison, result), None)

        marks = {
            row.number: {True: AGREES, None: UNKNOWN, False: DIFFERS if row.inputs_agree else OTHER_INPUTS}[row.agrees]
            for row in compared.samples
        }
        return cls(compared.programs.b.subset(range(len(marks))), state_of, marks, compared.number)

    @property
    def alerts(self) -> list[int]:
        """The calls that failed or differ, in order."""
        return sorted(number for number, mark in self.marks.items() if mark.is_alert)

    def cell(self, number: int) -> Cell:
        return Cell(number, self.marks.get(number), self.calls[number].session.name)

    def facts(self, number: int) -> list[str]:
        """Return a few phrases about a call: its inputs' shapes, its time, and the line that made it."""
        call = self.calls[number]
        shapes = listed((f"{name} {shape_text(shape)}" for name, shape in call.inputs.shapes.items()), 3)
        time = (
            ""
            if call.seconds is None
            else f"{call.seconds:.3g} s"
            if call.seconds >= 1
            else f"{call.seconds * 1e3:.3g} ms"
        )
        return list(filter(None, [shapes, time, call.source]))
