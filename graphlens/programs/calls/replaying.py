"""Running a recorded call again with other inputs, and pairing the ports of two calls' models."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...backends.runtime import with_options
from ...comparison.compared_model import ComparedModel
from ...errors import GraphLensError
from ...execution.capture import RunArguments
from ...execution.progress import Progress
from ...formats.source import Source
from ...graph.records import TensorId
from ...graph.types import Value
from ...model import LoadedModel
from ...ports.feeds import converted, feed_of
from ...ports.matcher import PortMatcher
from ...ports.pairing import Pairing
from ...recording.calls import Call
from ...recording.ports import state_tensors, tensors_of
from ...recording.recorded import RecordedCalls
from ...recording.recorder import paused
from ...values.distance import ROUNDING, distance
from ...values.run import RunValues
from ..recorded_samples import with_all_positions
from ..sources import with_values
from .measuring import CallPair, is_same_kind


def replayed(calls: RecordedCalls, number: int, all_positions: bool, progress: Progress | None) -> ComparedModel:
    """A call's model with its values. With `all_positions`, a module that kept only its last logits gives them all."""
    run, call = calls.run(number, progress), calls[number]
    if all_positions and call.session.module is not None and run.store.made_by:
        return _module_run(call, {}, True, progress)
    return ComparedModel(run.model, _unoptimised(run, progress) or run)


def _unoptimised(run: RunValues[LoadedModel], progress: Progress | None) -> RunValues[LoadedModel] | None:
    """An optimised session fuses tensors away. A plain run has them all, and stands in if it has the same outputs."""
    if not (runtime := run.store.made_by) or runtime.options.get("optimize", "none") == "none" or run.store.failures:
        return None
    with suppress(GraphLensError):
        plain = run.model.run(RunArguments.repeating(run), with_options(runtime, optimize="none"), progress=progress)
        gaps = (distance(run.value(ref), plain.value(ref)) for ref in run.network.output_positions)
        return plain if all(gap.rel_l2 <= 10 * ROUNDING and not gap.is_exact for gap in gaps) else None
    return None


def with_inputs_of_a(
    a: ComparedModel, b: ComparedModel, calls_b: RecordedCalls, number: int, pair: CallPair, progress: Progress | None
) -> ComparedModel:
    """b's call again, with a's value for each input that both have. Raises GraphLensError if b cannot take them."""
    call_a, call_b = pair.calls
    given: dict[str, dict[str, Value]] = {"inputs": {}, "state": {}}
    for each in pair.inputs:
        given[each.part][each.names[1]] = getattr(call_a, each.part)[each.names[0]]
    if call_b.session.module is not None:
        values = {name: _like(value, call_b.inputs[name]) for name, value in given["inputs"].items()}
        return _module_run(call_b, values, any(each.is_last_position for each in pair.outputs), progress)
    feed, lefts, rights = calls_b.inputs(number), input_tensors(a, call_a), input_tensors(b, call_b)
    for left, right in (each.names for each in pair.inputs if each.part == "inputs"):
        if left in lefts and right in rights:
            feed[rights[right]] = converted(call_a.inputs[left], a.model, lefts[left], b.model, rights[right])
    state = {
        ref: given["state"].get(name, call_b.state[name]) for name, ref in state_tensors(b.network, call_b).items()
    }
    return with_feed(b, call_b, feed, state, progress)


def with_feed(
    side: ComparedModel,
    call: Call,
    feed: Mapping[TensorId, Value],
    state: Mapping[TensorId, Value],
    progress: Progress | None,
) -> ComparedModel:
    """The call's model, run with the call's settings. Raises GraphLensError if it fails."""
    arguments = RunArguments(feed, overrides=state if any(map(np.size, state.values())) else None)
    run = side.model.run(arguments, side.runtime or call.session.runtime, progress=progress)
    if run.store.failures:
        raise GraphLensError(f"{side.network.label}: {next(iter(run.store.failures.values()))}")
    return side.with_run(run)


def input_tensors(side: ComparedModel, call: Call) -> dict[str, TensorId]:
    """The tensor of each of the call's inputs that its model has."""
    found: dict[str, TensorId] = {}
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
    positions = {
        a.network.input_positions[lefts[left]][0]: b.network.input_positions[rights[right]][0]
        for left, right in (each.names for each in pair.inputs if each.part == "inputs")
        if left in lefts and right in rights
    }
    tested = ports.partners["input"].items()
    kept = {at: to for at, to in tested if at in positions and to.position in positions.values() and not to.is_guess}
    ports = ports.having("input", kept).completed("input", positions.items())
    paired = ports.tensors("input")
    return replace(ports, given={ref: value for ref, value in feed_of(b.run).items() if ref not in paired})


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
    """In the precision that the module was given."""
    return value.astype(own.dtype) if is_same_kind(value, own) else value
