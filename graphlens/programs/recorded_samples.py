"""A recording's calls as the samples of `compare` and `diagnose`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..errors import GraphLensError
from ..execution.inputs import Inputs, given_inputs
from ..formats.source import is_module
from ..graph.grouping import grouped
from ..graph.text import counted, listed
from ..model import LoadedModel
from ..ports.feeds import feed_for_b
from ..ports.matcher import PortMatcher
from ..recording.calls import Session
from ..recording.recorded import RecordedCalls
from .sources import ModelSource, as_sample

NO_CALLS = (
    "has no calls. It sees onnxruntime, OpenVINO and LiteRT, and a PyTorch module only if it is passed to record() "
    "and called as module(...)."
)


class RecordedSamples:
    """The inputs of the calls that were made to a, b or a model with their inputs, as a takes them."""

    def __init__(self, calls: RecordedCalls, a: ModelSource, b: ModelSource) -> None:
        self._calls, self._a, self._b = calls, a, b
        self._matchers: dict[LoadedModel, PortMatcher] = {}
        if not len(calls):
            raise GraphLensError(f"The recording of samples {NO_CALLS}")
        sessions = grouped(range(len(calls)), lambda number: calls[number].session)
        own = [each for each in sessions if _runs(each, a) or _runs(each, b)]
        chosen = own or [each for each, numbers in sessions.items() if len(sessions) == 1 or self._fits(numbers[0])]
        if not chosen:
            raise GraphLensError(
                f"Cannot tell which calls are the samples: the recording has {listed(each.name for each in sessions)}. "
                "Choose them, as in recording[recording.calls.model == name]."
            )
        numbers = sorted(number for each in chosen for number in sessions[each])
        self.numbers = [number for number in numbers if not calls[number].error or self._fits(number)]
        """Which calls they are. One that failed for inputs of the wrong type is left out."""
        left_out = len(calls) - len(self.numbers)
        self.notes = [f"Left out: {counted(left_out, 'call')} whose inputs are for other models."] * bool(left_out)
        if any(calls[number].state for number in self.numbers):
            self.notes.append("The samples are the calls' inputs, without the state that the model had.")

    def __iter__(self) -> Iterator[Inputs]:
        return map(self._sample, self.numbers)

    def _fits(self, number: int) -> bool:
        """Whether a file among the models takes the call's inputs under their own names."""
        for model in (each for each in (self._a, self._b) if isinstance(each, LoadedModel)):
            with suppress(GraphLensError):
                given = given_inputs(model.network, dict(self._calls[number].inputs))
                if given.keys() >= set(model.network.required_inputs):
                    return True
        return False

    def _sample(self, number: int) -> Inputs:
        a, b, call = self._a, self._b, self._calls[number]
        if is_module(a) and call.session.module is not None:
            from ..recording.hooks.pytorch import arguments_of

            return arguments_of(call) if is_module(b) else with_all_positions(arguments_of(call))
        if is_module(a):
            if cache := [name for name in call.inputs if name.startswith("past_key_values.")]:
                raise GraphLensError(
                    f"{call.session.name}: a module cannot be given {cache[0]!r} without its cache. Record the module, "
                    "and pass that recording as the samples."
                )
            return as_sample(self._calls.model(number), self._calls.inputs(number), a)
        with suppress(GraphLensError):
            feed = given_inputs(a.network, dict(call.inputs))
            if feed.keys() >= set(a.network.required_inputs):
                return as_sample(a, feed, b)
        recorded = self._calls.model(number)
        if recorded not in self._matchers:
            self._matchers = {recorded: PortMatcher(recorded, a)}
        return as_sample(a, feed_for_b(self._matchers[recorded].assumed, self._calls.inputs(number)), b)


def with_all_positions(arguments: Any) -> Any:
    """A module's arguments, asking for the logits of every position, like an export. `generate` asks for one."""
    is_cut = isinstance(arguments, Mapping) and isinstance(arguments.get("logits_to_keep"), int)
    return {**arguments, "logits_to_keep": 0} if is_cut else arguments


def _runs(session: Session, source: ModelSource) -> bool:
    if isinstance(source, LoadedModel):
        path = session.source and session.source.path
        return bool(path and source.path and path.resolve() == source.path.resolve())
    return session.module is source
