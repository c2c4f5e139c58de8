"""The inputs of every experiment, the outputs that are right for them, and how far others are from those."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ..backends.onnxruntime.options import Options, SingleSession
from ..backends.runtime import RuntimeLike, engine_for
from ..errors import GraphLensError, ValueUnavailable
from ..execution.capture import RunArguments, RuntimeRefused, capture
from ..execution.inputs import Inputs
from ..execution.progress import Progress
from ..files.scratch import ScratchFolder
from ..graph.records import TensorId
from ..graph.types import Value, numpy_dtype
from ..model import LoadedModel
from ..values.run import RunValues
from ..values.tensor_file import FILE_NAME, TensorFile, TensorLocation

Metric = Callable[[list[Any], list[Any]], float]
Feed = dict[TensorId, Value]

ROUNDING = 1e-5
"""The relative error up to which float32's rounding explains a difference between outputs."""
_CHUNK = 1 << 20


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


def outputs_of(
    model: LoadedModel, feed: Feed, runtime: RuntimeLike, steps: Steps, overrides: Feed | None = None
) -> list[Value]:
    """A model's outputs, by position and dequantised. Raises RuntimeRefused if the runtime fails to compute one."""
    engine = engine_for(model.format, model.network.label, runtime)
    if isinstance(engine.options, Options):
        engine = engine._replace(options=SingleSession(**dataclasses.asdict(engine.options)))
    arguments = RunArguments(feed, only=list(model.network.output_positions), overrides=overrides)
    return _outputs(RunValues(model, capture(model.document, engine, model.workers, arguments, steps.poll)))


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
        metric: Metric | None,
        steps: Steps,
    ) -> None:
        self._metric, self.has_own_metric = metric or relative_error, metric is not None
        self._positions = list(range(len(a.network.main.outputs)))
        self.generated: list[TensorId] = []
        self._label, self._folder = a.network.label, ScratchFolder()
        self._file = TensorFile(self._folder.path / FILE_NAME)
        self._stored: list[tuple[dict[TensorId, TensorLocation], TensorLocation]] = []
        for inputs in given:
            run = a.run(
                RunArguments(inputs, dims=dims, only=list(a.network.output_positions)), runtime, progress=steps.poll
            )
            fed = (ref for ref in a.network.input_positions if ref in run.store.values)
            feed = {ref: self._file.write(run.value(ref)) for ref in fed}
            self._stored.append((feed, self._file.write(_outputs(run))))
            self.generated = self.generated or run.store.generated
        if not self._stored:
            raise GraphLensError(f"{self._label}: samples is empty. Give at least one.")

    def __len__(self) -> int:
        return len(self._stored)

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

    def gaps(self, outputs: Callable[[Feed], list[Value]]) -> list[float]:
        """The relative error of each sample, whatever the metric. The list ends, with infinity, where a run fails."""
        gaps = []
        for number, feed in enumerate(self.feeds()):
            try:
                gaps.append(relative_error(self.expected(number), outputs(feed)))
            except RuntimeRefused:
                return [*gaps, math.inf]
        return gaps

    def error_and_gaps(self, outputs: Callable[[Feed], list[Value]]) -> tuple[float, list[float]]:
        gaps = self.gaps(outputs)
        return self.error(outputs) if self.has_own_metric else math.fsum(gaps) / len(gaps), gaps

    def error(
        self, outputs: Callable[[Feed], list[Value]], right: Callable[[Feed], list[Value]] | None = None
    ) -> float:
        """The metric's mean over the samples, against a's outputs or the `right` ones. Infinite if a run fails."""
        total = 0.0
        for number, feed in enumerate(self.feeds()):
            try:
                total += self.measure(right(feed) if right else self.expected(number), outputs(feed))
            except RuntimeRefused:
                return math.inf
        return total / len(self)

    def measure(self, right: list[Value], outputs: list[Value]) -> float:
        error = self._metric(right, outputs)
        try:
            error = float(error)
        except (TypeError, ValueError) as cause:
            raise GraphLensError(f"{self._label}: metric must give one number, not {type(error).__name__}.") from cause
        return math.inf if math.isnan(error) else error


def relative_error(a: Any, b: Any) -> float:
    """The worst relative L2 error of two lists of values. Infinite where they differ in shape, or in NaN or Inf."""
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return relative_error(np.array(list(a.values())), np.array([b[key] for key in a]))
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(relative_error, a, b), default=0.0)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return 0.0 if a is b else math.inf
    if a.shape != b.shape or a.dtype.hasobject or b.dtype.hasobject:
        return 0.0 if np.array_equal(a, b) else math.inf
    gap = size = 0.0
    a, b, wide = a.reshape(-1), b.reshape(-1), complex if "c" in (a.dtype.kind, b.dtype.kind) else float
    for start in range(0, a.size, _CHUNK):
        x, y = a[start : start + _CHUNK].astype(wide), b[start : start + _CHUNK].astype(wide)
        if not (finite := np.isfinite(x) & np.isfinite(y)).all():
            if not np.array_equal(x[~finite], y[~finite], equal_nan=True):
                return math.inf
            x, y = x[finite], y[finite]
        gap, size = math.hypot(gap, np.linalg.norm(x - y)), math.hypot(size, np.linalg.norm(x))
    error = gap / size if size else float(gap > 0)
    # Integers are not rounded, so any difference between them must stand out from rounding.
    return max(error, 100 * ROUNDING) if a.dtype.kind in "iu" and not np.array_equal(a, b) else error
