"""Comparing two recordings: the first call that differs, and whether the program or the model is why."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import NamedTuple

import numpy as np

from ...comparison.compare import CompareArguments, compare_models
from ...comparison.compared_model import ComparedModel
from ...comparison.display.verdict import Context
from ...comparison.result import ComparisonResult, SampleResult
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...graph.reach import reached
from ...graph.records import TensorId
from ...graph.text import counted, element_text, listed
from ...graph.types import Value
from ...ports.feeds import feed_of
from ...recording.recorded import RecordedCalls
from ..recorded_samples import NO_CALLS
from . import wording
from .measuring import CallMeasurer, CallPair
from .replaying import input_tensors, paired_ports, replayed, with_feed, with_inputs_of_a

_MOST_GUESSES = 4
_OTHER_TOKENS = "The programs may have chosen different tokens from outputs that agree, by sampling or in a near tie."


class InputFault(NamedTuple):
    """An input of b's that is wrong, with a's counterpart: an input too, or a tensor that a computes itself."""

    refs: tuple[TensorId, TensorId]
    text: str


@dataclass
class Finding:
    """What one pair of calls shows, tensor by tensor."""

    shown: ComparisonResult
    lines: list[str] = field(default_factory=list)
    is_judged: bool = False
    """Whether both models had the same inputs in `shown`, so that a node can be blamed."""
    on_same_inputs: ComparisonResult | None = None
    faults: list[InputFault] = field(default_factory=list)
    """By the tensors of the models in `on_same_inputs`."""
    private: list[str] = field(default_factory=list)
    picture: str = ""
    wrong_input: TensorId | None = None


@dataclass(eq=False, kw_only=True)
class ComparedCalls(ComparisonResult):
    """A comparison of two recordings. The verdict and `samples` are about all calls, and the tensors about one."""

    programs: Programs
    number: int
    finding: Finding
    recorded_b: ComparedModel
    """b as its program ran it, which `b` is not if the tensors are those of an experiment."""

    @property
    def agrees(self) -> bool | None:
        """Programs are judged by what they got, not by what happens inside their models."""
        verdicts = {row.agrees for row in self.samples}
        return False if False in verdicts else None if None in verdicts or self.programs.differ_in_length else True

    @property
    def outputs_agree(self) -> bool | None:
        return self.agrees


class Programs:
    """Two recordings, with their calls paired in order and measured. Only `at` runs anything."""

    def __init__(self, a: RecordedCalls, b: RecordedCalls, arguments: CompareArguments) -> None:
        if empty := next((name for name, calls in zip("ab", (a, b), strict=True) if not len(calls)), None):
            raise GraphLensError(f"Recording {empty} {NO_CALLS}")
        if any(tolerance is not None and not tolerance >= 0 for tolerance in (arguments.rtol, arguments.atol)):
            raise GraphLensError("rtol and atol cannot be negative.")
        self.a, self.b, self._arguments = a, b, arguments
        self.measurer = CallMeasurer((a, b), arguments.rtol, arguments.atol)
        self.differ_in_length = len(a) != len(b)
        self.rows: list[SampleResult] = []
        self.other_tokens: int | None = None
        """The first call after one that differs whose integer inputs differ."""
        self.first: int | None = None
        """The first call that differs."""
        for number, pair in enumerate(self.measurer.all()):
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
        unlike = max(
            self.rows, key=lambda row: (not row.inputs_agree, row.error if row.agrees and row.inputs_agree else 0)
        ).number
        return self.at(unlike if self.first is None else self.first, progress, is_whole=True)

    def at(self, number: int, progress: Progress | None = None, *, is_whole: bool = False) -> ComparedCalls:
        """Replay one pair of calls. With `is_whole`, the verdict speaks of the other calls too."""
        pair = self.measurer.measure(number)
        examination = _Examination(self, number, pair, self._arguments, progress)
        finding = examination.finding()
        shown = finding.shown
        if shown.blame and not finding.is_judged:
            shown.blame.first_divergence = shown.blame.culprit = shown.blame.fault = None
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
        return ComparedCalls(**common, programs=self, number=number, finding=finding, recorded_b=examination.b)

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


class _Examination:
    """Replays one pair of calls. Where their inputs differ, b is also given a's, to tell the program from the model."""

    def __init__(
        self, programs: Programs, number: int, pair: CallPair, arguments: CompareArguments, progress: Progress | None
    ) -> None:
        self._programs, self._number, self._pair = programs, number, pair
        self._arguments, self._progress = arguments, progress
        is_cut = any(each.is_last_position for each in pair.outputs)
        self.a, self.b = (replayed(calls, number, is_cut, progress) for calls in (programs.a, programs.b))
        self._is_later = programs.first is not None and number > programs.first

    def finding(self) -> Finding:
        pair, number = self._pair, self._number
        differences = wording.input_differences(self._programs.measurer, number, pair)
        lines = [line for each in differences for line in (each.text, each.values) if line]
        if differences:
            lines[0] = f"The inputs of call {number} differ: {lines[0]}"
            more = len(pair.unlike_inputs) - len(differences)
            lines += [f"And {counted(more, 'more input')}."] * bool(more)
            lines.append(wording.outcome(pair))
        else:
            lines.append(f"In call {number}, the inputs that both have agree. {wording.outcome(pair)}")
        if pair.agrees is not False:
            found = Finding(self._compared(self.b), ["That does no harm here."] * bool(differences and pair.agrees))
        elif self._is_later and (differences or self._has_unknown_inputs()):
            found = Finding(self._compared(self.b))
            lines.insert(0, f"Call {self._programs.first} differs already, so no model is blamed for this one.")
        elif any(each.measured.diverges for each in pair.inputs):
            found = self._on_inputs_of_a(differences)
        else:
            found = self._on_own_inputs()
        found.lines = [*lines, *found.lines]
        found.private += [each.values for each in differences]
        found.picture = next((each.picture for each in differences if each.picture), "")
        inputs = input_tensors(found.shown.b, pair.calls[1])
        wrong = (inputs.get(each.pair.names[1]) for each in differences if pair.agrees is False)
        found.wrong_input = found.wrong_input or next(wrong, None)
        return found

    def _compared(self, b: ComparedModel) -> ComparisonResult:
        return compare_models(self.a, b, replace(self._arguments, ports=paired_ports(self.a, b, self._pair)))

    def _has_unknown_inputs(self) -> bool:
        return bool(self._pair.lone(1, "inputs") or self._pair.lone(1, "state"))

    def _is_replayed(self, side: ComparedModel) -> bool:
        return bool(side.runtime)

    def _on_inputs_of_a(self, differences: list[wording.InputDifference]) -> Finding:
        pair = self._pair
        if not self._is_replayed(self.a) or not (self._is_replayed(self.b) or pair.calls[1].error):
            return Finding(self._compared(self.b), ["A call could not be replayed, so no model is blamed."])
        try:
            b = with_inputs_of_a(self.a, self.b, self._programs.b, self._number, pair, self._progress)
        except GraphLensError as failure:
            problem = str(failure).removeprefix(f"{self.b.network.label}: ").rstrip(".")
            return Finding(self._compared(self.b), [f"No model is blamed, as b cannot run on a's inputs: {problem}."])
        trial = self._compared(b)
        lefts, rights = input_tensors(self.a, pair.calls[0]), input_tensors(b, pair.calls[1])
        named = ((each.pair.names, each.text) for each in differences if each.pair.part == "inputs")
        faults = [InputFault((lefts[x], rights[y]), text) for (x, y), text in named if x in lefts and y in rights]
        if not _gives_outputs_of_a(trial):
            found = self._judged(trial, b)
            found.lines.insert(0, "Given a's inputs, b still differs. The tensors shown are those of that run.")
            found.faults = [*faults, *found.faults]
            return found
        error = element_text(trial.samples[0].error, 2)
        cause = "the program, not the model" if differences else "small errors that earlier calls handed on"
        line = f"Given a's inputs, b gives a's outputs (relative error {error}). So the cause is {cause}."
        lines = [line, *[_OTHER_TOKENS] * (self._number > 0 and any(map(_is_choice, differences)))]
        return Finding(self._compared(self.b), lines, faults=faults, on_same_inputs=trial)

    def _on_own_inputs(self) -> Finding:
        shown = self._compared(self.b)
        if not (self._is_replayed(self.a) and self._is_replayed(self.b)):
            return Finding(shown, ["A call could not be replayed, so no node is blamed."])
        return self._judged(shown, self.b)

    def _judged(self, result: ComparisonResult, b: ComparedModel) -> Finding:
        """A node is blamed, unless the difference starts at what b alone is given."""
        first = result.blame and result.blame.first_divergence
        if not (first and (suspects := _unchecked_sources(result, first))):
            return Finding(result, is_judged=True, on_same_inputs=result)
        assert b.run
        for ref in (each for each in suspects if each in result.ports.given):
            for source, value in _stand_ins(result, first, b.run.value(ref)):
                with suppress(GraphLensError):
                    state = {each: b.run.value(each) for each in b.run.store.overridden}
                    feed = feed_of(b.run) | {ref: value}
                    trial = self._compared(with_feed(b, self._pair.calls[1], feed, state, self._progress))
                    if _gives_outputs_of_a(trial):
                        return self._wrong_input(result, trial, (source, ref))
        names = listed((repr(b.network.key(ref)) for ref in suspects), 3)
        return Finding(
            result,
            [
                f"The first tensor that differs is {b.network.key(first)!r}. It is computed from {names}, which only b "
                "is given. Either may be wrong, so no node is blamed."
            ],
        )

    def _wrong_input(
        self, result: ComparisonResult, trial: ComparisonResult, refs: tuple[TensorId, TensorId]
    ) -> Finding:
        assert result.b.run and trial.b.run
        source, name = result.a.network.key(refs[0]), result.b.network.key(refs[1])
        text = f"b's {name!r} is wrong: given what a computes as {source!r} instead, b gives a's outputs."
        wrong, right = (wording.quoted(each.value(refs[1])) for each in (result.b.run, trial.b.run))
        values = f"It is {wrong} in b, and {right} in a."
        lines = [text, values, "So the cause is the program, not the model."]
        return Finding(
            result, lines, faults=[InputFault(refs, text)], on_same_inputs=trial, private=[values], wrong_input=refs[1]
        )


def _is_choice(difference: wording.InputDifference) -> bool:
    """Whether it may be a token that the program chose. Masks and positions are counted, not chosen."""
    pair = difference.pair
    return pair.measured.distance.is_exact and not re.search("mask|position", pair.names[1], re.IGNORECASE)


def _gives_outputs_of_a(result: ComparisonResult) -> bool:
    return bool(result.blame and result.blame.measures.outputs) and result.outputs_agree is not False


def _unchecked_sources(result: ComparisonResult, ref: TensorId) -> list[TensorId]:
    """The inputs and the state of b's own whose values reach a tensor by a way on which nothing was seen to agree."""
    b = result.b
    assert result.blame and b.run
    differences = result.blame.measures.differences

    def sources(each: TensorId) -> list[TensorId]:
        is_checked = each != ref and each in differences and not differences[each].diverges
        return [] if is_checked or b.network.op_info(b.node(each)).reads_shape else list(b.flow.sources(each))

    own, behind = [*result.ports.given, *b.run.store.overridden], reached([ref], sources)
    is_sound = {each for each in own if each in differences and not differences[each].diverges}
    return [each for each in own if each in behind and each not in is_sound and np.size(b.run.value(each))]


def _stand_ins(result: ComparisonResult, ref: TensorId, value: Value) -> Iterator[tuple[TensorId, Value]]:
    """Integers that a computes on its way to a tensor's counterpart, shaped as an input of b. The nearest first."""
    a, left = result.a, result.matching.counterparts.get(ref)
    if not (left and isinstance(value, np.ndarray) and value.dtype.kind in "biu"):
        return
    seen = {value.tobytes()}
    for node in reversed(a.in_order({each[0] for each in reached([left], a.flow.sources)})):
        for each in (each for each in node.refs if "int" in (a.type(each)[0] or "") and node.kind != "constant"):
            held = a.occurrences(each)
            if len(held) == 1 and np.size(held[0]) == value.size and len(seen) <= _MOST_GUESSES:
                guess = np.asarray(held[0]).astype(value.dtype).reshape(value.shape)
                if guess.tobytes() not in seen:
                    seen.add(guess.tobytes())
                    yield each, guess
