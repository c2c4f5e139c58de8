"""The inputs of every experiment, the outputs that are right for them, and how far others are from those."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from ..backends.onnxruntime.options import Options, SingleSession
from ..backends.runtime import RuntimeLike, engine_for
from ..comparison.regions.running import once_more
from ..errors import GraphLensError, ValueUnavailable
from ..execution.capture import RunArguments, RuntimeRefused, WorkerDied, capture
from ..execution.inputs import Inputs
from ..execution.progress import Progress
from ..files.scratch import ScratchFolder
from ..graph.records import TensorId
from ..graph.types import Value, numpy_dtype
from ..model import LoadedModel
from ..ports.feeds import feed_of
from ..values.distance import INFINITE, Distance
from ..values.run import RunValues
from ..values.tensor_file import FILE_NAME, TensorFile, TensorLocation
from .metrics import MetricLike, metric_for, worst_output

Feed = dict[TensorId, Value]
Outputs = Callable[[int], list[Value]]
"""Gives a model's outputs for the sample of that number, in a's order and layout. Raises RuntimeRefused."""


class Steps:
    """Counts the experiments of a task for a progress callback, which may raise to stop it."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._progress, self._done, self._total = progress, 0, 0

    def expect(self, more: int) -> None:
        self._total = self._done + more

    def advance(self) -> None:
        self._done += 1
        self.poll()

    def poll(self, *_: int) -> None:
        """Gives the callback a chance to stop the task. It serves as the progress callback of a single run."""
        if self._progress:
            self._progress(self._done, max(self._done, self._total))


def outputs_of(model: LoadedModel, feed: Feed, runtime: RuntimeLike, steps: Steps) -> list[Value]:
    """A model's outputs, by position and dequantised. Raises RuntimeRefused if the runtime fails to compute one."""
    engine = engine_for(model.format, model.network.label, runtime)
    if isinstance(engine.options, Options):
        engine = engine._replace(options=SingleSession(**dataclasses.asdict(engine.options)))
    arguments = RunArguments(feed, only=list(model.network.output_positions))
    store = once_more(lambda: capture(model.document, engine, model.workers, arguments, steps.poll))
    return _outputs(RunValues(model, store))


def _outputs(run: RunValues[LoadedModel]) -> list[Value]:
    network = run.network
    if loose := [use.name for use in network.main.outputs if use.source is None]:
        raise GraphLensError(f"{network.label}: its output {loose[0]!r} has no certain source. Settle it with fix().")
    try:
        values = [run.dequantized(use.source) for use in network.main.outputs if use.source]
    except ValueUnavailable as error:
        raise RuntimeRefused(str(error), cause=next(iter(run.store.failures.values()), str(error))) from error
    return [np.array(value) if isinstance(value, np.ndarray) else value for value in values]  # The run's file goes.


class Samples:
    """a's inputs and outputs for each sample. They are read once and kept on disk, as every experiment needs them."""

    def __init__(
        self,
        a: LoadedModel,
        given: Iterable[Inputs],
        dims: Mapping[str, int] | None,
        runtime: RuntimeLike,
        metric: MetricLike,
        steps: Steps,
    ) -> None:
        self._names = [use.name for use in a.network.main.outputs]
        self._positions = list(range(len(a.network.main.outputs)))
        self.generated: list[TensorId] = []
        self.failures: tuple[type[GraphLensError], ...] = (RuntimeRefused,)
        """The errors that count as an experiment's result. Others end the diagnosis."""
        self._label, self._folder = a.network.label, ScratchFolder()
        self._file = TensorFile(self._folder.path / FILE_NAME)
        self._stored: list[tuple[dict[TensorId, TensorLocation], TensorLocation]] = []
        for inputs in given:
            arguments = RunArguments(inputs, dims=dims, only=list(a.network.output_positions))
            self._add(once_more(lambda: a.run(arguments, runtime, progress=steps.poll)))  # noqa: B023
        if not self._stored:
            raise GraphLensError(f"{self._label}: samples is empty. Give at least one.")
        self.judge_by(metric)

    def __len__(self) -> int:
        return len(self._stored)

    @property
    def vary_in_shape(self) -> bool:
        return len({str([place.get("shape") for place in feed.values()]) for feed, _ in self._stored}) > 1

    def feed(self, number: int) -> Feed:
        return {ref: self._file.read(place, numpy_dtype) for ref, place in self._stored[number][0].items()}

    def feeds(self) -> Iterator[Feed]:
        return map(self.feed, range(len(self)))

    def expected(self, number: int) -> list[Value]:
        outputs = self._file.read(self._stored[number][1], numpy_dtype)
        return [outputs[position] for position in self._positions]

    def measure_only(self, positions: list[int]) -> None:
        """Leave a's other outputs out of every error."""
        self._positions = positions
        self.judge_by(self._asked)

    def judge_by(self, metric: MetricLike) -> None:
        """Set `metric`. For None it is the one that suits a's outputs."""
        names = [self._names[position] for position in self._positions]
        self._asked, self.metric = metric, metric_for(metric, names, self.expected(0), self._label)

    def measured(self, outputs: Outputs) -> tuple[float, list[Distance]]:
        """The error, and each sample's distance whatever the metric. The list ends, at infinity, where a run fails.

        If these outputs kill a worker twice running, a worker's death counts as a failure from then on.
        """
        errors, distances = [], list[Distance]()
        for number in range(len(self)):
            try:
                right, got = self.expected(number), outputs(number)
            except (RuntimeRefused, WorkerDied) as error:
                self.failures = (RuntimeRefused, type(error))
                return math.inf, [*distances, INFINITE]
            errors.append(self._measure(right, got))
            distances.append(worst_output(right, got))
        return math.fsum(errors) / len(errors), distances

    def error(self, outputs: Outputs, right: Outputs | None = None, numbers: Iterable[int] | None = None) -> float:
        """The metric's mean over all samples or some, against a's outputs or the `right` ones. Infinite on failure."""
        right, numbers = right or self.expected, range(len(self)) if numbers is None else numbers
        try:
            errors = [self._measure(right(number), outputs(number)) for number in numbers]
        except self.failures:
            return math.inf
        return math.fsum(errors) / len(errors)

    def _measure(self, right: list[Value], outputs: list[Value]) -> float:
        error = self.metric.function(right, outputs)
        try:
            error = float(error)
        except (TypeError, ValueError) as cause:
            raise GraphLensError(f"{self._label}: metric must give one number, not {type(error).__name__}.") from cause
        return math.inf if math.isnan(error) else error

    def _add(self, run: RunValues[LoadedModel]) -> None:
        try:
            feed = {ref: self._file.write(value) for ref, value in feed_of(run).items()}
            self._stored.append((feed, self._file.write(_outputs(run))))
        except OSError as error:
            raise GraphLensError(
                f"{self._label}: sample {len(self)} could not be stored ({error}). "
                "If the disk is full, point TMPDIR at a larger one, or give fewer samples."
            ) from error
        self.generated = self.generated or run.store.generated
