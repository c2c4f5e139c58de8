"""What the calls of two recordings show, in sentences."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...comparison.result import SampleResult
from ...graph.text import counted, element_text, listed, setting_text, shortened, type_text
from ...graph.types import Value
from .measuring import CallMeasurer, CallPair, ValuePair, rounding_rtol
from .pictures import side_by_side
from .transforms import transform

_EXPLAINED, _QUOTED = 3, 12
_MESSAGE_WIDTH = 300


class InputDifference(NamedTuple):
    """How one input differs. `values` and `picture` show the input itself, which a report may not."""

    pair: ValuePair
    text: str
    values: str
    picture: str


def input_differences(measurer: CallMeasurer, number: int, pair: CallPair) -> list[InputDifference]:
    """For the first few inputs that differ."""
    return [input_difference(measurer, number, pair, each) for each in pair.unlike_inputs[:_EXPLAINED]]


def input_difference(measurer: CallMeasurer, number: int, pair: CallPair, each: ValuePair) -> InputDifference:
    a, b = measurer.values(number, each)
    left, right = each.names
    subject = f"b's {'state ' * (right in pair.calls[1].state)}{right!r}" + f" (a's {left!r})" * (left != right)
    are_arrays = isinstance(a, np.ndarray) and isinstance(b, np.ndarray)
    steps = (are_arrays and transform(a, b)) or [_other_input(pair, each, b) or _unexplained(each, a, b)]
    text = f"{subject} {', and '.join(steps) if len(steps) < 3 else '; '.join(steps)}."
    is_small = are_arrays and a.size == b.size <= _QUOTED
    values = f"It is {quoted(b)} in b, and {quoted(a)} in a." if is_small else ""
    return InputDifference(each, text, values, side_by_side(right, a, b) if are_arrays else "")


def quoted(array: np.ndarray) -> str:
    return setting_text(array.tolist(), 100)


def _other_input(pair: CallPair, each: ValuePair, value: Value) -> str | None:
    given = pair.calls[0].given
    others = (other.names[0] for other in pair.unlike_inputs if other is not each)
    equal = (
        name for name in others if given.shapes.get(name) == np.shape(value) and np.array_equal(given[name], value)
    )
    return next((f"is what a passes as {name!r}" for name in equal), None)


def _unexplained(each: ValuePair, a: Value, b: Value) -> str:
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return "has other contents"
    if a.size != b.size or each.measured.note == "another type":
        return f"is {type_text(b.dtype.name, b.shape)}, and a's {type_text(a.dtype.name, a.shape)}"
    if each.measured.distance.is_exact and a.dtype.itemsize > 2:
        count = np.count_nonzero(a.ravel() != b.ravel())
        return f"differs in {count:,} of {a.size:,} elements" if a.size > 1 else "has another value"
    error = each.measured.note or f"a relative error of {element_text(each.measured.rel_l2, 2)}"
    return f"has {error}, which no change of order, scale or layout explains"


def outcome(pair: CallPair) -> str:
    """What the two calls gave."""
    if errors := [(side, call.error) for side, call in zip("ab", pair.calls, strict=True) if call.error]:
        return " ".join(f"In {side} it failed: {shortened(text, _MESSAGE_WIDTH).rstrip('.')}." for side, text in errors)
    if not pair.outputs:
        return "No output has a counterpart."
    if not (wrong := [each for each in pair.outputs if each.measured.diverges]):
        return f"The outputs agree: relative error up to {element_text(pair.error, 2)}."
    first = wrong[0].measured
    error = first.note if first.rel_l2 == float("inf") else f"a relative error of {element_text(first.rel_l2, 2)}"
    more = f", and {counted(len(wrong) - 1, 'more output')} {'differ' if len(wrong) > 2 else 'differs'}"
    return f"b's {wrong[0].names[1]!r} has {error}{more * (len(wrong) > 1)}."


def left_out(pair: CallPair) -> Iterator[str]:
    """What the programs passed or got that was not compared, or only coarsely."""
    for side, name in enumerate("ab"):
        if inputs := pair.lone(side, "inputs"):
            yield f"Only {name} is given {listed(map(repr, inputs), 3)}."
        if (outputs := pair.lone(side, "outputs")) and not pair.calls[1 - side].error:
            yield f"Not compared, for lack of a counterpart: {name}'s {listed(map(repr, outputs), 3)}."
        if pair.allows_rounding and (rounding := pair.calls[side].session.rounding):
            allowed = element_text(rounding_rtol(pair.calls[side].session), 2)
            yield f"{name} runs with {rounding.settings}, so a relative error of up to {allowed} counts as rounding."
    if last := [each.names[1] for each in pair.outputs if each.is_last_position]:
        yield f"One program keeps only the last position of {listed(map(repr, last), 3)}, so it is judged by that."


def overview(rows: Sequence[SampleResult], first: int | None) -> str:
    """How many calls agree, given the first that does not."""
    if first is not None:
        count = sum(row.agrees is False for row in rows)
        earlier = {0: "", 1: " Call 0 agrees."}.get(first, f" Calls 0 to {first - 1} agree.")
        earlier *= all(row.agrees for row in rows[:first])
        tally = f" In all, {count:,} of {len(rows):,} differ." if count > 1 else ""
        return f"Call {first} is the first that differs.{earlier}{tally}"
    if unknown := [row.number for row in rows if row.agrees is None]:
        calls = f"call{'s' * (len(unknown) > 1)} {listed(unknown)}"
        return f"Inconclusive: no call differs, but {calls} gave nothing to compare."
    error = element_text(max(row.error for row in rows), 2)
    return f"{'The call agrees' if len(rows) == 1 else f'All {len(rows):,} calls agree'}: relative error up to {error}."
