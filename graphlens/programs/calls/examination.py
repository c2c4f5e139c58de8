"""One pair of calls, replayed: whether the program or the model is why they differ."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...comparison.compare import CompareArguments, compare_models
from ...comparison.compared_model import ComparedModel
from ...comparison.result import ComparisonResult
from ...errors import GraphLensError
from ...execution.progress import Progress
from ...graph.reach import reached
from ...graph.records import TensorId
from ...graph.text import counted, element_text, listed
from ...graph.types import Value
from ...ports.feeds import feed_for_b, feed_of
from . import wording
from .measuring import CallMeasurer, ValuePair
from .replaying import after_reset, input_tensors, paired_ports, replayed, tested_ports, with_feed, with_inputs_of_a

_MOST_GUESSES = 4
_NOT_REPLAYED = "A call could not be replayed, so no node is blamed."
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


class Examination:
    """Replays one pair of calls. Where their inputs differ, b is also given a's, to tell the program from the model."""

    def __init__(
        self,
        measurer: CallMeasurer,
        number: int,
        first: int | None,
        arguments: CompareArguments,
        progress: Progress | None,
    ) -> None:
        """`first` is the number of the first call that differs, if any does."""
        self._measurer, self.number, self._first = measurer, number, first
        self.pair = pair = measurer.measure(number)
        self._arguments, self._progress = arguments, progress
        self.a, self.b = (replayed(calls, number, pair, progress) for calls in measurer.recordings)
        self._is_later = first is not None and number > first

    def finding(self) -> Finding:
        pair, number = self.pair, self.number
        differences = wording.input_differences(self._measurer, number, pair)
        lines = [line for each in differences for line in (each.text, each.values) if line]
        if differences:
            lines[0] = f"The inputs of call {number} differ: {lines[0]}"
            more = len(pair.unlike_inputs) - len(differences)
            lines += [f"And {counted(more, 'more input')}."] * bool(more)
            lines.append(wording.outcome(pair))
        else:
            lines.append(f"In call {number}, the inputs that both have agree. {wording.outcome(pair)}")
        if pair.agrees is not False:
            found = Finding(self._replays, ["That does no harm here."] * bool(differences and pair.agrees))
        elif self._is_later and (differences or self._has_unknown_inputs()):
            found = Finding(self._replays)
            lines.insert(0, f"Call {self._first} differs already, so no model is blamed for this one.")
        elif rounded := self._by_rounding():
            found = rounded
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

    @cached_property
    def on_same_inputs(self) -> ComparisonResult | None:
        """For calls that agree: the models on a's inputs and state. None if they cannot both be given those."""
        pair = self.pair
        if self.a.runtime and self.b.runtime and not (pair.lone_state(0) or pair.lone_state(1)):
            with suppress(GraphLensError):
                is_alike = not any(each.measured.diverges for each in pair.inputs)
                return self._uncrossed(self._replays if is_alike else self._compared(self._with_inputs_of_a()))
        return None

    @cached_property
    def _replays(self) -> ComparisonResult:
        """Each model on its own inputs."""
        return self._compared(self.b)

    def _compared(self, b: ComparedModel, a: ComparedModel | None = None) -> ComparisonResult:
        a = a or self.a
        return compare_models(a, b, replace(self._arguments, ports=paired_ports(a, b, self.pair)))

    def _with_inputs_of_a(self) -> ComparedModel:
        return with_inputs_of_a(self.a, self.b, self._measurer.recordings[1], self.number, self.pair, self._progress)

    def _uncrossed(self, result: ComparisonResult) -> ComparisonResult:
        """`result`, unless experiments show that b wants its inputs in other ports. Then b is fed that way."""
        assert self.a.run
        if result.outputs_agree is False:
            with suppress(GraphLensError):
                ports = tested_ports(self.a, result.b, result.ports)
                if ports.positions("input") != result.ports.positions("input"):
                    b = with_feed(result.b, self.pair.calls[1], feed_for_b(ports, feed_of(self.a.run)), self._progress)
                    return compare_models(self.a, b, replace(self._arguments, ports=ports))
        return result

    def _by_rounding(self) -> Finding | None:
        """The finding, if the calls agree once they are replayed without their sessions' rounding."""
        settings = [rounding.settings for call in self.pair.calls if (rounding := call.session.rounding)]
        if not (settings and self.a.runtime and self.b.runtime and _gives_outputs_of_a(self._replays)):
            return None
        line = f"Without {listed(dict.fromkeys(settings))}, b gives a's outputs. So the cause is rounding."
        return Finding(self._replays, [line], on_same_inputs=self.on_same_inputs)

    def _has_unknown_inputs(self) -> bool:
        return bool(self.pair.lone(1, "given"))

    def _on_inputs_of_a(self, differences: list[wording.InputDifference]) -> Finding:
        pair = self.pair
        if not (self.b.runtime or pair.calls[1].error):
            return Finding(self._replays, [_NOT_REPLAYED])
        try:
            b = self._with_inputs_of_a()
        except GraphLensError as failure:
            problem = str(failure).removeprefix(f"{self.b.network.label}: ").rstrip(".")
            return Finding(self._replays, [f"No model is blamed, as b cannot run on a's inputs: {problem}."])
        trial = self._compared(b)
        if not _gives_outputs_of_a(trial):
            if not self.a.runtime:
                return Finding(self._replays, ["Given a's inputs, b still differs.", _NOT_REPLAYED])
            found = self._judged(trial)
            found.lines.insert(0, "Given a's inputs, b still differs. The tensors shown are those of that run.")
            found.faults = [*self._faults(differences, b), *found.faults]
            return found
        cause = "the program, not the model." if differences else "small errors that earlier calls handed on."
        lines = [_OTHER_TOKENS] * (self.number > 0 and any(map(_is_choice, differences)))
        if not differences and (states := [each for each in pair.states if each.measured.diverges]):
            differences = [wording.input_difference(self._measurer, self.number, pair, max(states, key=_error))]
            cause = f"the state that earlier calls left: {differences[0].text}"
        error = element_text(trial.samples[0].error, 2)
        lines.insert(0, f"Given a's inputs, b gives a's outputs (relative error {error}). So the cause is {cause}")
        return Finding(self._replays, lines, faults=self._faults(differences, b), on_same_inputs=trial)

    def _faults(self, differences: list[wording.InputDifference], b: ComparedModel) -> list[InputFault]:
        lefts, rights = input_tensors(self.a, self.pair.calls[0]), input_tensors(b, self.pair.calls[1])
        named = ((each.pair.names, each.text) for each in differences)
        return [InputFault((lefts[x], rights[y]), text) for (x, y), text in named if x in lefts and y in rights]

    def _on_own_inputs(self) -> Finding:
        if not (self.a.runtime and self.b.runtime):
            return Finding(self._replays, [_NOT_REPLAYED])
        return self._judged(self._replays)

    def _unpaired_state(self, b: ComparedModel) -> str | None:
        """Why no node is blamed, if only one of the models remembers earlier calls."""
        pair = self.pair
        for side, (name, other) in enumerate((("a", "b"), ("b", "a"))):
            call, given = pair.calls[side], pair.calls[1 - side].given
            if lone := pair.lone_state(side):
                with suppress(GraphLensError):
                    model = self._measurer.recordings[side].model(self.number)
                    fresh = after_reset(b if side else self.a, model, call, self._progress)
                    if _gives_outputs_of_a(self._compared(fresh) if side else self._compared(b, fresh)):
                        return f"With its state reset, {name} gives {other}'s outputs. So the cause is that state."
                return f"{name}'s state {listed(map(repr, lone), 3)} cannot be compared, so no node is blamed."
            caches = [each for each in pair.lone(1 - side, "given") if "float" in np.asarray(given[each]).dtype.name]
            if call.state and caches and not any(map(np.size, call.state.values())):
                names = listed(map(repr, caches), 3)
                return f"{name}'s state is empty, as after a reset, while {other} has {names}. So no node is blamed."
        return None

    def _judged(self, fed: ComparisonResult) -> Finding:
        """A node is blamed, unless the difference starts at what only one model is given."""
        if reason := self._unpaired_state(fed.b):
            return Finding(fed, [reason])
        result = self._uncrossed(fed)
        if faults := _misplaced(fed, result):
            lines = [*(each.text for each in faults), "The tensors shown are those of a run with these in place."]
            lines += ["There b gives a's outputs. So the cause is the program."] * _gives_outputs_of_a(result)
            return Finding(result, lines, is_judged=True, on_same_inputs=result, faults=faults)
        b, first = result.b, result.blame and result.blame.first_divergence
        lone = self.pair.lone(1, "given")
        paired = {ref for name, ref in input_tensors(b, self.pair.calls[1]).items() if name not in lone}
        if not (first and (suspects := [ref for ref in _unchecked_sources(result, first) if ref not in paired])):
            return Finding(result, is_judged=True, on_same_inputs=result)
        assert b.run
        for ref in (each for each in suspects if each in b.inputs):
            for source, value in _stand_ins(result, first, b.run.value(ref)):
                with suppress(GraphLensError):
                    feed = feed_of(b.run) | {ref: value}
                    trial = self._compared(with_feed(b, self.pair.calls[1], feed, self._progress))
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


def _error(pair: ValuePair) -> float:
    return pair.measured.rel_l2


def _misplaced(fed: ComparisonResult, tested: ComparisonResult) -> list[InputFault]:
    """The inputs that b's program mixed up. If b's names led it to that, they are the fault instead."""
    if any(row.side == "input" for row in tested.ports.swapped):
        return []
    passed, left, right = fed.ports.tensors("input"), fed.a.network.key, fed.b.network.key
    return [
        InputFault((x, y), f"b's {right(y)!r} stands for a's {left(x)!r}, but is given a's {left(passed[y])!r}.")
        for y, x in tested.ports.tensors("input").items()
        if passed.get(y, x) != x
    ]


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

    own, behind = list(result.ports.given), reached([ref], sources)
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
