"""Recorded calls with their models, and runs that replay them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from ..backends.runtime import Runtime
from ..errors import GraphLensError
from ..execution.capture import RunArguments, RuntimeRefused
from ..execution.inputs import given_inputs
from ..execution.progress import Progress
from ..formats.pytorch.document import PyTorchDocument
from ..formats.runtime_errors import without_folders
from ..formats.source import Source
from ..graph.records import TensorId
from ..graph.text import listed
from ..graph.types import Value
from ..model import LoadedModel
from ..values.distance import distance
from ..values.fingerprint import mismatch
from ..values.run import RunValues
from ..values.store import Store
from .calls import Call, CallLog, Session
from .ports import state_tensors, tensors_of
from .recorder import paused
from .stand_in import stand_in

_TRACES_KEPT = 4
"""A module has a graph for each shape of its arguments, and each graph has a copy of the weights."""


class RecordedCalls:
    """Some calls of a log, numbered from 0. It is the inner object of `gl.Recording`.

    `model`, `inputs` and `outputs` raise GraphLensError if the call's model is not known.
    """

    def __init__(self, log: CallLog, rows: Sequence[int] | None = None) -> None:
        self._log, self._rows = log, rows
        self.models = _Models()

    def __len__(self) -> int:
        return len(self._log if self._rows is None else self._rows)

    def __getitem__(self, number: int) -> Call:
        return self._log[self._all_rows()[number]]

    def __iter__(self) -> Iterator[Call]:
        return map(self._log.__getitem__, self._all_rows())

    @property
    def notes(self) -> list[str]:
        """Why recording stopped early, or left something out."""
        return self._log.notes

    def subset(self, numbers: Sequence[int]) -> RecordedCalls:
        rows = self._all_rows()
        subset = RecordedCalls(self._log, [rows[number] for number in numbers])
        subset.models = self.models
        return subset

    def model(self, number: int) -> LoadedModel:
        """The same object for all calls of a session or, for a module, for calls with arguments of the same form."""
        return self.models.of(self._log, self._all_rows()[number])

    def inputs(self, number: int) -> dict[TensorId, Value]:
        """The call's inputs by tensor of `model(number)`."""
        return _inputs(self.model(number), self[number])

    def outputs(self, number: int) -> dict[TensorId, Value]:
        """The outputs that the program got, by tensor of `model(number)`."""
        return _outputs(self.model(number), self[number])

    def run(self, number: int, progress: Progress | None = None) -> RunValues[LoadedModel]:
        """Every tensor, by replay. If that does not give the recorded outputs, only what was recorded, with a note."""
        model, call = None, self[number]
        try:
            model = self.model(number)
            return _failure(model, call, progress) if call.error else _replay(model, call, None, progress)
        except GraphLensError as error:
            problem = str(error).removeprefix(f"{model.network.label}: ") if model else str(error)
            return _as_recorded(model, call, without_folders(problem).rstrip("."))

    def _all_rows(self) -> Sequence[int]:
        return range(len(self._log)) if self._rows is None else self._rows


class _Models:
    """The models of one log's calls, each loaded when it is first needed."""

    def __init__(self) -> None:
        self._loaded: dict[Hashable, LoadedModel] = {}
        self._traces: dict[Hashable, LoadedModel] = {}
        self._unknown: dict[Session, GraphLensError] = {}
        """Trying every candidate is slow, so it is done once."""

    def of(self, log: CallLog, row: int) -> LoadedModel:
        session = (call := log[row]).session
        if session.module is not None:
            return self._traced(call, row)
        if session not in self._loaded and session not in self._unknown:
            try:
                self._loaded[session] = _read(call, log)
            except GraphLensError as error:
                self._unknown[session] = error
        if session in self._unknown:
            raise self._unknown[session]
        return self._loaded[session]

    def _traced(self, call: Call, row: int) -> LoadedModel:
        """Calls with arguments of one form share a model, unless it is a trace, whose path may depend on values."""
        from .hooks.pytorch import arguments_of

        form = call.session, call.arguments, call.inputs.types
        if (model := self._traces.pop((form, None), None) or self._traces.pop((form, row), None)) is None:
            with paused():
                model = LoadedModel.read(Source(call.session.module, inputs=arguments_of(call)))
        assert isinstance(model.document, PyTorchDocument) and model.document.interface
        self._traces[form, row if model.document.interface.is_traced else None] = model
        if len(self._traces) > _TRACES_KEPT:
            del self._traces[next(iter(self._traces))]
        return model


def _read(call: Call, log: CallLog) -> LoadedModel:
    if not (call.session.source or call.session.candidates):
        raise GraphLensError(f"{call.session.name}: its file was gone by the time that it was called.")
    return LoadedModel.read(call.session.source) if call.session.source else _identified(call, log)


def _identified(call: Call, log: CallLog) -> LoadedModel:
    """The one candidate that gives the outputs of the session's first and last calls."""
    session, first, last = call.session, None, None
    for each in map(log.__getitem__, range(len(log))):
        if each.session is session and each.outputs:
            first, last = first or each, each

    def fitting(source: Source) -> LoadedModel | None:
        with suppress(GraphLensError):
            _inputs(model := LoadedModel.read(source), call)
            for evidence in filter(None, [first, None if last is first else last]):
                _replay(model, evidence, list(_outputs(model, evidence)), None)
            return model
        return None

    found: list[LoadedModel] = []
    for group in (session.candidates or [])[: None if first else 1]:  # Without outputs, only the user's word counts.
        if found := list(filter(None, map(fitting, group))):
            break
    if found and not any(mismatch(found[0].fingerprint(), other.fingerprint()) for other in found[1:]):
        return found[0]
    several = f" It could be any of {listed(model.network.label for model in found)}." * bool(found)
    raise GraphLensError(
        f"{session.name}: its runtime does not tell which model it runs.{several} Load that model inside the with "
        "block, or name its file with record(files=[...])."
    )


def _inputs(model: LoadedModel, call: Call) -> dict[TensorId, Value]:
    if call.session.module is not None:
        from .hooks.pytorch import arguments_of

        return given_inputs(model.network, arguments_of(call))
    tensors = tensors_of(model.network, call.session, "input", call.inputs)
    return {tensor: call.inputs[name] for name, tensor in tensors.items()}


def _outputs(model: LoadedModel, call: Call) -> dict[TensorId, Value]:
    tensors = tensors_of(model.network, call.session, "output", call.outputs)
    return {tensor: call.outputs[name] for name, tensor in tensors.items()}


def _ways_to_start(model: LoadedModel, call: Call, only: list[TensorId] | None) -> list[RunArguments]:
    """With the recorded state, and a fresh one: OpenVINO does not show that a variable awaits its initial value."""
    network, inputs = model.network, _inputs(model, call)
    required = (ref for ref in network.required_inputs if not str(network.slot(ref).dtype).startswith("optional"))
    if missing := [network.key(ref) for ref in required if ref not in inputs]:
        raise GraphLensError(f"no value was recorded for {listed(map(repr, missing))}.")
    state = {tensor: call.state[name] for name, tensor in state_tensors(network, call).items()}
    is_empty = not any(map(np.size, state.values()))
    return [RunArguments(inputs, only=only, overrides=each) for each in ([None] if is_empty else [state, None])]


def _replay(
    model: LoadedModel, call: Call, only: list[TensorId] | None, progress: Progress | None
) -> RunValues[LoadedModel]:
    """Raises GraphLensError unless the run has the recorded outputs."""
    expected, problems = _outputs(model, call), []
    if not expected:
        raise GraphLensError("it has no output by which to check a replay.")
    for arguments in _ways_to_start(model, call, only):
        run = model.run(arguments, call.session.runtime, progress=progress)
        gaps = {tensor: distance(value, run.value(tensor)) for tensor, value in expected.items()}
        worst = max(gaps, key=lambda tensor: (gaps[tensor].exceeds_rounding, gaps[tensor].rel_l2))
        if not gaps[worst].exceeds_rounding:
            return run
        problems.append(
            f"a replay gives another {model.network.key(worst)!r} (relative error {gaps[worst].rel_l2:.2g})"
        )
    raise GraphLensError(
        f"{problems[0]}. The model may be random, have state or settings that were not recorded, or have changed."
    )


def _failure(model: LoadedModel, call: Call, progress: Progress | None) -> RunValues[LoadedModel]:
    """The values up to the node that fails. A runtime that optimises gives none, so its defaults are tried next."""
    arguments, own = _ways_to_start(model, call, None)[0], call.session.runtime
    for runtime in dict.fromkeys([own, Runtime(own.name)]):
        with suppress(RuntimeRefused):
            if not (run := model.run(arguments, runtime, progress=progress)).store.failures:
                raise GraphLensError("a replay does not fail as the call did.")
            run.store.notes.insert(0, f"The call failed: {call.error}")
            return run
    raise GraphLensError("a replay fails too, and gives no values.")


def _as_recorded(model: LoadedModel | None, call: Call, problem: str) -> RunValues[LoadedModel]:
    store = Store()
    store.runtime, store.otherwise = f"a recording of {call.session.runtime.name}", "the call could not be replayed"
    store.notes = [f"The call failed: {call.error}"] * bool(call.error)
    store.notes.append(f"Only what was recorded has values{':' if model else '.'} {problem}.")
    if model is None:
        return RunValues(stand_in(call, store), store)
    for values in (_inputs, _outputs):
        with suppress(GraphLensError):
            for tensor, value in values(model, call).items():
                if tensor not in store.values:
                    store.add(tensor, value)
    return RunValues(model, store)
