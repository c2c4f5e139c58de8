"""From two models, or a model and a runtime, to a diagnosis."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from ..backends.registry import BACKENDS
from ..backends.runtime import Runtime, RuntimeLike, engine_for, with_options
from ..comparison.compare import CompareArguments, compare_models
from ..comparison.compared_model import ComparedModel
from ..comparison.regions.cuts import A, B
from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..execution.capture import RuntimeRefused
from ..execution.inputs import Inputs
from ..execution.progress import Progress
from ..graph.text import listed
from ..model import LoadedModel
from ..ports.pairing import Pairing
from .estimate import Estimate
from .measured import Measured
from .metrics import MetricLike, require_valid
from .names import add_name_causes
from .refusal import add_refusal
from .result import DiagnosisResult
from .samples import Samples, Steps
from .subjects import Subjects


@dataclass(frozen=True)
class DiagnoseArguments:
    """The arguments of `gl.diagnose`, which describes them."""

    inputs: Inputs = None
    samples: Iterable[Inputs] | None = None
    metric: MetricLike = None
    dims: Mapping[str, int] | None = None
    runtimes: tuple[RuntimeLike, RuntimeLike] = (None, None)
    ports: Pairing | None = None
    """Which port is which, if that is known."""


def diagnose_models(
    a: LoadedModel, b: LoadedModel | Runtime, arguments: DiagnoseArguments, progress: Progress | None = None
) -> DiagnosisResult:
    """The work of `gl.diagnose`. `progress` is told how many experiments are done, and may raise to stop them."""
    _require_valid(arguments, a.network.label)
    models, asked = ((a, a), (arguments.runtimes[A], b)) if isinstance(b, Runtime) else ((a, b), arguments.runtimes)
    runtimes, notes = (_runtime(models[A], asked[A]), _runtime(models[B], asked[B])), []
    if asked[B] is None and "strict" in runtimes[B].options and _float16s(models[B]) > _float16s(models[A]):
        asked = asked[A], with_options(runtimes[B], strict=True)
        runtimes = runtimes[A], _runtime(models[B], asked[B])
        notes.append(
            "b was run with strict=True, which rounds to float16 after every node, as a GPU does. "
            "onnxruntime's CPU provider alone would hide that."
        )
    steps = Steps(progress)
    given = [arguments.inputs] if arguments.samples is None else arguments.samples
    samples = Samples(a, given, arguments.dims, runtimes[A], arguments.metric, steps)

    def compare() -> ComparisonResult:
        sides = ComparedModel(models[A], None), ComparedModel(models[B], None)
        try:
            return compare_models(
                *sides, CompareArguments(samples=samples.feeds(), runtimes=asked, ports=arguments.ports)
            )
        except RuntimeRefused:
            return compare_models(*sides, CompareArguments())

    subjects = Subjects(models, runtimes, samples, steps, arguments.ports)
    result = _diagnosed(subjects, compare, steps)
    # Before the all-clear, what a plain run does not test.
    if not result.differs and (refusal := models[B].refusal(runtimes[B])):
        add_refusal(result, refusal)
    if not result.differs and asked[B] is None and (defaults := BACKENDS[runtimes[B].name].own_defaults):
        served = with_options(runtimes[B], **defaults)
        distances = samples.measured(subjects.outputs_of_b(steps, runtime=served))[1]
        if any(each.exceeds_rounding for each in distances) and result.comparison.objections:
            subjects.runtimes, asked = (runtimes[A], served), (asked[A], served)  # Its values must show the fault.
            result = _diagnosed(subjects, compare, steps)
            notes.append(f"Unoptimised, b agrees. It was diagnosed as a default session runs it: {served!r}.")
    if not result.differs and len(models[B].network.graphs) > 1:
        result.untested = list(result.comparison.untested)
    if samples.generated:
        keys = listed(repr(a.network.key(ref)) for ref in samples.generated)
        notes.append(f"Generated inputs: {keys}. Real ones may show other causes.")
    result.notes = [*result.untested, *subjects.notes, *result.notes, *notes]
    add_name_causes(result, steps)
    return result


def _diagnosed(subjects: Subjects, compare: Callable[[], ComparisonResult], steps: Steps) -> DiagnosisResult:
    measured = subjects.samples.measured(subjects.outputs_of_b(steps))
    backends = (BACKENDS[runtime.name] for runtime in subjects.runtimes)
    if unable := next((backend for backend in backends if not backend.runs_regions), None):
        return Estimate(subjects, measured, compare, unable.title)
    result = Measured(subjects, measured, compare, steps)
    if subjects.samples.metric.is_guess and result.misses_a_fault:
        subjects.samples.judge_by("l2")
        return _diagnosed(subjects, compare, steps)
    return result


def _runtime(model: LoadedModel, asked: RuntimeLike) -> Runtime:
    """Raises at once if it cannot run the model."""
    name = engine_for(model.format, model.network.label, asked).backend.name
    return asked if isinstance(asked, Runtime) else Runtime(name)


def _float16s(model: LoadedModel) -> int:
    return sum(slot.dtype == "float16" for node in model.network.nodes for slot in node.outputs.values())


def _require_valid(arguments: DiagnoseArguments, label: str) -> None:
    if arguments.inputs is not None and arguments.samples is not None:
        raise GraphLensError(f"{label}: give inputs or samples, not both.")
    require_valid(arguments.metric, label)
