"""Comparing two recordings: the first call that differs, and what follows it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

from ...comparison.compare import CompareArguments
from ...comparison.compared_model import ComparedModel
from ...comparison.display.verdict import Context
from ...comparison.divergence.blame import Blame
from ...comparison.result import ComparisonResult, SampleResult
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...graph.text import counted, listed
from ...recording.recorded import RecordedCalls
from ..recorded_samples import NO_CALLS
from . import wording
from .examination import Examination, Finding
from .measuring import CallMeasurer


@dataclass(eq=False, kw_only=True)
class ComparedCalls(ComparisonResult):
    """A comparison of two recordings. The verdict and `samples` are about all calls, and the tensors about one."""

    programs: Programs
    number: int
    examination: Examination
    finding: Finding

    @property
    def recorded_b(self) -> ComparedModel:
        """b as its program ran it, which `b` is not if the tensors are those of an experiment."""
        return self.examination.b

    @property
    def agrees(self) -> bool | None:
        """Programs are judged by what they got, not by what happens inside their models."""
        verdicts = {row.agrees for row in self.samples}
        return False if False in verdicts else None if None in verdicts or self.programs.differ_in_length else True

    @property
    def outputs_agree(self) -> bool | None:
        return self.agrees


class Programs:
    """Two recordings, with their calls paired in order and measured. Only the methods run anything."""

    def __init__(
        self, a: RecordedCalls, b: RecordedCalls, arguments: CompareArguments, strict: int | None = None
    ) -> None:
        """`strict` is a call that is known to differ by more than the sessions' rounding."""
        if empty := next((name for name, calls in zip("ab", (a, b), strict=True) if not len(calls)), None):
            raise GraphLensError(f"Recording {empty} {NO_CALLS}")
        if any(tolerance is not None and not tolerance >= 0 for tolerance in (arguments.rtol, arguments.atol)):
            raise GraphLensError("rtol and atol cannot be negative.")
        self.a, self.b, self._arguments = a, b, arguments
        self.measurer = CallMeasurer((a, b), arguments.rtol, arguments.atol, strict)
        self.differ_in_length = len(a) != len(b)
        self.rows: list[SampleResult] = []
        self.other_tokens: int | None = None
        """The first call after one that differs whose integer inputs differ."""
        self.first: int | None = None
        """The first call that differs."""
        self._partly_seen: set[int] = set()
        """The calls with a state that has no counterpart, or with positions that one program did not get."""
        for number, pair in enumerate(self.measurer.all()):
            if any(each.is_last_position for each in pair.outputs) or pair.lone_state(0) or pair.lone_state(1):
                self._partly_seen.add(number)
            shapes = tuple(call.inputs.shapes for call in pair.calls)
            self.rows.append(SampleResult(number, pair.agrees, pair.error, shapes, not pair.unlike_inputs))
            if self.first is None:
                self.first = number if pair.agrees is False else None
                known = {each.names for each in pair.unlike_inputs}
            elif self.other_tokens is None:
                new = (each for each in pair.unlike_inputs if each.names not in known)
                self.other_tokens = number if any(each.measured.distance.is_exact for each in new) else None

    def compared(self, progress: Progress | None = None) -> ComparedCalls:
        """At the first call that differs, or else the first whose inputs do, or else the one with most error."""

        def interest(row: SampleResult) -> tuple[bool, bool, float]:
            if not row.inputs_agree:
                return True, True, 0
            return False, row.number not in self._partly_seen, row.error if row.agrees else 0

        examination = self._examination(
            max(self.rows, key=interest).number if self.first is None else self.first, progress
        )
        if self._hides_difference(examination):
            return Programs(self.a, self.b, self._arguments, examination.number).compared(progress)
        return self._result(examination, is_whole=True)

    def at(self, number: int, progress: Progress | None = None) -> ComparedCalls:
        """Replay one pair of calls."""
        return self._result(self._examination(number, progress), is_whole=False)

    def _examination(self, number: int, progress: Progress | None) -> Examination:
        return Examination(self.measurer, number, self.first, self._arguments, progress)

    def _hides_difference(self, examination: Examination) -> bool:
        """Whether calls agree only by what is allowed for rounding, although replays without it differ too."""
        pair = examination.pair
        if not (pair.agrees and pair.allows_rounding) or examination.number in self._partly_seen:
            return False
        return (replays := examination.on_same_inputs) is not None and replays.outputs_agree is False

    def _result(self, examination: Examination, *, is_whole: bool) -> ComparedCalls:
        """With `is_whole`, the verdict speaks of the other calls too."""
        number = examination.number
        pair, finding = examination.pair, examination.finding()
        shown = finding.shown
        if shown.blame and not finding.is_judged:
            shown = replace(shown, blame=Blame(shown.blame.measures, is_withheld=True))
        opening, closing = finding.lines, list(wording.left_out(pair))
        if is_whole:
            overview = wording.overview(self.rows, self.first)
            # Different inputs come before all else.
            closing += [f"The tensors are those of call {number}."] * (self.first is None and len(self.rows) > 1)
            if pair.unlike_inputs:
                opening = [*opening, *[overview] * (len(self.rows) > 1)]
            else:
                opening = [overview, *opening[bool(pair.agrees) :]]
            opening, closing = [*opening, *self._later_calls()], [*closing, *self._limits()]
        context = Context(opening, closing, finding.private, finding.picture, finding.is_judged, finding.wrong_input)
        shown = replace(shown, samples=self.rows, context=context, warnings=shown.warnings if finding.is_judged else ())
        common = {each.name: getattr(shown, each.name) for each in fields(shown)}
        return ComparedCalls(**common, programs=self, number=number, examination=examination, finding=finding)

    def _later_calls(self) -> Iterator[str]:
        if self.other_tokens is not None:
            unlike = self.measurer.measure(self.other_tokens).unlike_inputs
            names = listed((repr(each.names[1]) for each in unlike if each.measured.distance.is_exact), 3)
            yield (
                f"At call {self.other_tokens} the programs pass different {names}, as when they chose different "
                "tokens. From there on they had different inputs, so no model is blamed."
            )
        elif later := [row.number for row in self.rows[(self.first or 0) + 1 :] if not row.inputs_agree]:
            subject = f"Call{'s' * (len(later) > 1)} {listed(later, 3)}"
            yield f"{subject} had different inputs" + ", so no model is blamed there" * (self.first is not None) + "."
        if self.differ_in_length:
            counts = f"a made {counted(len(self.a), 'call')} and b {len(self.b):,}"
            yield f"{counts}. They are paired in order, and the rest is not compared."

    def _limits(self) -> Iterator[str]:
        for name, calls in zip("ab", (self.a, self.b), strict=True):
            yield from (f"Note on recording {name}: {note}" for note in calls.notes)
