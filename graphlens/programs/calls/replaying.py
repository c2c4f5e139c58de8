"""Running a recorded call again with other inputs, and pairing the ports of two calls' models."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ...backends.runtime import with_options
from ...comparison.compared_model import ComparedModel
from ...errors import GraphLensError
from ...execution.capture import RunArguments
from ...execution.progress import Progress
from ...formats.source import Source
from ...graph.records import TensorId
from ...graph.types import Value
from ...model import LoadedModel
from ...ports.bench import Run
from ...ports.feeds import Feed, converted, feed_of
from ...ports.matcher import PortMatcher
from ...ports.pairing import Pairing
from ...recording.calls import Call, Session
from ...recording.ports import state_tensors, tensors_of
from ...recording.recorded import RecordedCalls
from ...recording.recorder import paused
from ...values.distance import ROUNDING, distance
from ..recorded_samples import with_all_positions
from ..sources import with_values
from .measuring import CallPair, is_same_kind, rounding_rtol


def replayed(calls: RecordedCalls, number: int, pair: CallPair, progress: Progress | None) -> ComparedModel:
    """A call's model with its values, in the form that suits the other call of the `pair`."""
    run, call = calls.run(number, progress), calls[number]
    if call.session.module is not None and run.store.made_by and any(each.is_last_position for each in pair.outputs):
        return _module_run(call, {}, True, progress)
    run = _plain(run, call.session, progress) or run
    return ComparedModel(run.model, run)


def _plain(run: Run, session: Session, progress: Progress | None) -> Run | None:
    """A session may fuse tensors away, round them, or keep state. A plain run stands in if it has the same outputs."""
    if not (runtime := run.store.made_by) or run.store.failures:
        return None
    model = run.model.stateless
    if session.rounding:
        runtime = session.rounding.without
    elif runtime.options.get("optimize", "none") != "none":
        runtime = with_options(runtime, optimize="none")
    elif model is run.model:
        return None
    with suppress(GraphLensError):
        feed = feed_of(run)
        variables = (ref for ref in run.network.state_tensors if ref in model.network.input_positions)
        if initial := [ref for ref in variables if ref not in feed]:  # Only the stateful model computes these.
            fresh = run.model.run(RunArguments(feed, only=initial), runtime, progress=progress)
            feed |= {ref: fresh.value(ref) for ref in initial}
        plain = model.run(RunArguments(feed), runtime, progress=progress)
        if session.rounding:
            plain.store.notes.insert(0, f"The tensors are those of a replay without {session.rounding.settings}.")
        gaps = (distance(run.value(ref), plain.value(ref)) for ref in run.network.output_positions)
        allowed = max(10 * ROUNDING, rounding_rtol(session))
        return plain if all(gap.rel_l2 <= allowed and not gap.is_exact for gap in gaps) else None
    return None


def with_inputs_of_a(
    a: ComparedModel, b: ComparedModel, calls_b: RecordedCalls, number: int, pair: CallPair, progress: Progress | None
) -> ComparedModel:
    """b's call again, with a's value for each input that both have. Raises GraphLensError if b cannot take them."""
    call_a, call_b = pair.calls
    given = {each.names[1]: call_a.given[each.names[0]] for each in pair.inputs}
    if call_b.session.module is not None:
        values = {name: _like(value, call_b.inputs[name]) for name, value in given.items()}
        return _module_run(call_b, values, any(each.is_last_position for each in pair.outputs), progress)
    assert a.run and b.run
    feed, lefts, rights = calls_b.inputs(number) | feed_of(b.run), input_tensors(a, call_a), input_tensors(b, call_b)
    for left, right in (each.names for each in pair.inputs if each.names[1] in rights):
        ref, origin = rights[right], lefts.get(left)
        # An empty variable stands for its initial value, which the replay has.
        value = a.run.value(origin) if origin and left in call_a.state and a.has(origin) else given[right]
        feed[ref] = converted(value, a.model, origin, b.model, ref) if origin else _like(value, call_b.given[right])
    return with_feed(b, call_b, feed, progress)


def with_feed(
    side: ComparedModel, call: Call, feed: Mapping[TensorId, Value], progress: Progress | None
) -> ComparedModel:
    """The call's model, run with the call's settings. `feed` may hold a state. Raises GraphLensError if it fails."""
    run = side.model.run(RunArguments(feed), side.runtime or call.session.runtime, progress=progress)
    if run.store.failures:
        raise GraphLensError(f"{side.network.label}: {next(iter(run.store.failures.values()))}")
    return side.with_run(run)


def after_reset(side: ComparedModel, stateful: LoadedModel, call: Call, progress: Progress | None) -> ComparedModel:
    """The call again, with the variables at their initial values. Raises GraphLensError if it fails."""
    assert side.run
    feed = {ref: value for ref, value in feed_of(side.run).items() if ref not in side.network.state_tensors}
    run = stateful.run(RunArguments(feed), side.runtime or call.session.runtime, progress=progress)
    return ComparedModel(stateful, run)


def input_tensors(side: ComparedModel, call: Call) -> dict[str, TensorId]:
    """The tensor of each of the call's inputs and variables that its model has."""
    found = state_tensors(side.network, call)
    if call.session.module is not None:
        return {name: ref for ref in side.inputs if (name := side.network.slot(ref).name) in call.inputs}
    for name in call.inputs:
        with suppress(GraphLensError):
            found |= tensors_of(side.network, call.session, "input", [name])
    return found


def paired_ports(a: ComparedModel, b: ComparedModel, pair: CallPair) -> Pairing:
    """Inputs pair only if the calls' values did. One that b alone is given keeps its value in every experiment."""
    assert a.run and b.run
    ports = PortMatcher(a.model, b.model).tested(a.run, b.run)
    lefts, rights = input_tensors(a, pair.calls[0]), input_tensors(b, pair.calls[1])
    named = (each.names for each in pair.inputs)
    refs = [(lefts[left], rights[right]) for left, right in named if left in lefts and right in rights]
    mine, theirs = a.network.input_positions, b.network.input_positions
    positions = {mine[left][0]: theirs[right][0] for left, right in refs if left in mine and right in theirs}
    tested = ports.partners["input"].items()
    kept = {at: to for at, to in tested if positions.get(at) == to.position and not to.is_guess}
    ports = ports.having("input", kept).completed("input", positions.items())
    paired, feed = ports.tensors("input"), feed_of(a.run)
    given = {ref: value for ref, value in feed_of(b.run).items() if ref not in paired}
    states = {y: converted(feed[x], a.model, x, b.model, y) for x, y in refs if x in feed and y in given}
    return replace(ports, given=given | states)


def tested_ports(a: ComparedModel, b: ComparedModel, fed: Pairing) -> Pairing:
    """The pairing that experiments bear out, for runs that had the same inputs as `fed` pairs them."""
    assert a.run

    def outputs(side: ComparedModel, feed: Feed) -> Run:
        return side.model.run(RunArguments(feed, only=list(side.network.output_positions)), side.runtime)

    return PortMatcher(a.model, b.model).tested(a.run, b.run, (partial(outputs, a), partial(outputs, b)), fed)


def _module_run(
    call: Call, values: Mapping[str, Value], all_positions: bool, progress: Progress | None
) -> ComparedModel:
    from ...recording.hooks.pytorch import arguments_of

    arguments = with_values(arguments_of(call), map(values.get, call.inputs))
    with paused():
        model = LoadedModel.read(
            Source(call.session.module, inputs=with_all_positions(arguments) if all_positions else arguments)
        )
    return ComparedModel(model, model.run(RunArguments(), call.session.runtime, progress=progress))


def _like(value: Value, own: Value) -> Value:
    """In the precision that the model was given."""
    return value.astype(own.dtype) if is_same_kind(value, own) else value
