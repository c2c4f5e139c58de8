"""From two models, or a model and a runtime, to a diagnosis."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from ..backends.runtime import Runtime, RuntimeLike, engine_for
from ..comparison.compare import CompareArguments, compare_models
from ..comparison.compared_model import ComparedModel
from ..comparison.feeds import feeds_like
from ..comparison.matching.by_origin import is_export
from ..comparison.matching.matcher import match
from ..comparison.result import ComparisonResult
from ..errors import GraphLensError, ValueUnavailable
from ..execution.capture import RunArguments, RuntimeRefused
from ..execution.inputs import Inputs
from ..execution.progress import Progress
from ..graph.text import listed
from ..model import LoadedModel
from .estimate import Estimate
from .ports import Ports
from .replay import Replay
from .result import DiagnosisResult
from .samples import Feed, Metric, Samples, Steps, outputs_of


@dataclass(frozen=True)
class DiagnoseArguments:
    """The arguments of `gl.diagnose`, which describes them."""

    inputs: Inputs = None
    samples: Iterable[Inputs] | None = None
    metric: Metric | None = None
    dims: Mapping[str, int] | None = None
    runtimes: tuple[RuntimeLike, RuntimeLike] = (None, None)


def diagnose_models(
    a: LoadedModel, b: LoadedModel | Runtime, arguments: DiagnoseArguments, progress: Progress | None = None
) -> DiagnosisResult:
    """The work of `gl.diagnose`. `progress` is told how many experiments are done, and may raise to stop them."""
    _require_valid(arguments, a.network.label)
    runtime_a, runtime_b = (Runtime(each) if isinstance(each, str) else each for each in arguments.runtimes)
    model_b, runtime_b = (a, b) if isinstance(b, Runtime) else (b, runtime_b)
    engine_for(model_b.format, model_b.network.label, runtime_b)  # It raises at once if that cannot run b.
    steps = Steps(progress)
    given = [arguments.inputs] if arguments.samples is None else arguments.samples
    samples = Samples(a, given, arguments.dims, runtime_a, arguments.metric, steps)

    def compare(runtime: Runtime | None = runtime_b) -> ComparisonResult:
        asked = CompareArguments(samples=samples.feeds(), runtimes=(runtime_a, runtime))
        return compare_models(ComparedModel(a, None), ComparedModel(model_b, None), asked)

    if isinstance(b, Runtime):
        result = _of_runtimes(a, (runtime_a, b), samples, compare, steps)
    else:
        aligned = _aligned(a, b, samples.feed(0), (runtime_a, runtime_b), steps)
        result = _of_models(aligned, (runtime_a, runtime_b), samples, compare, steps)
    if samples.generated:
        keys = listed(repr(a.network.key(ref)) for ref in samples.generated)
        result.notes.append(f"Generated inputs: {keys}. Real ones may show other causes.")
    return result


def _aligned(
    a: LoadedModel, b: LoadedModel, feed: Feed, runtimes: tuple[RuntimeLike, RuntimeLike], steps: Steps
) -> ComparisonResult:
    """Which tensor is which, by a run of each. Their errors are not measured, as experiments do not need them."""
    left = ComparedModel(a, a.run(RunArguments(feed), runtimes[0], progress=steps.poll))
    converted = feeds_like(ComparedModel(b, None), left)
    right = ComparedModel(b, b.run(RunArguments(converted), runtimes[1], progress=steps.poll))
    return ComparisonResult(match(left, right, weights=False), None, [])


def _of_runtimes(
    model: LoadedModel,
    runtimes: tuple[RuntimeLike, Runtime],
    samples: Samples,
    compare: Callable[[], ComparisonResult],
    steps: Steps,
) -> DiagnosisResult:
    if model.format.name != "onnx":
        error = samples.error(lambda feed: outputs_of(model, feed, runtimes[1], steps))
        return Estimate(compare, samples, error, f"parts cannot be cut out of {model.format.title} models")
    from .two_runtimes import TwoRuntimes  # Imports onnx, which is slow.

    def compare_or_align() -> ComparisonResult:
        try:
            return compare()
        except RuntimeRefused:
            return compare_models(ComparedModel(model, None), ComparedModel(model, None), CompareArguments())

    return TwoRuntimes(model, runtimes, samples, compare_or_align, steps)


def _of_models(
    aligned: ComparisonResult,
    runtimes: tuple[Runtime | None, Runtime | None],
    samples: Samples,
    compare: Callable[..., ComparisonResult],
    steps: Steps,
) -> DiagnosisResult:
    ports, formats = Ports(aligned), [side.model.format for side in (aligned.a, aligned.b)]
    samples.measure_only([left for left, _ in ports.outputs])
    reason = f"nodes of {listed(dict.fromkeys(format.title for format in formats))} models cannot be mixed"
    if all(format.name == "onnx" for format in formats):
        from .onnx.wiring import NoExperiment  # Imports onnx, which is slow.
        from .two_models import TwoModels

        try:
            return TwoModels(aligned, ports, runtimes, samples, compare, steps)
        except NoExperiment as refusal:
            reason = str(refusal)
    # The comparison sees through layouts, which a metric has to do for itself.
    error = samples.error(ports.outputs_of(aligned.b.model, runtimes[1], steps)) if samples.has_own_metric else math.nan
    result: Estimate | None = None
    if is_export(aligned.a, aligned.b):
        with suppress(RuntimeRefused, ValueUnavailable):
            result = Replay(compare, samples, error, reason, ports, runtimes, steps)
    result = result or Estimate(compare, samples, error, reason)
    result.notes += ports.notes
    return result


def _require_valid(arguments: DiagnoseArguments, label: str) -> None:
    if arguments.inputs is not None and arguments.samples is not None:
        raise GraphLensError(f"{label}: give inputs or samples, not both.")
    if arguments.metric is not None and not callable(arguments.metric):
        raise GraphLensError(f"{label}: metric is a function of two lists of outputs, not {arguments.metric!r}.")
