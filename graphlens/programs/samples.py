"""Comparing and diagnosing two models on samples that may be recorded calls, differ in shape, or be resized."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from ..backends.runtime import Python, Runtime, RuntimeLike
from ..comparison.compare import CompareArguments, compare_models
from ..comparison.compared_model import ComparedModel
from ..comparison.display.verdict import Context
from ..comparison.result import ComparisonResult, SampleResult
from ..diagnosis.diagnose import DiagnoseArguments, diagnose_models
from ..diagnosis.result import DiagnosisResult
from ..errors import GraphLensError
from ..execution.inputs import Inputs
from ..execution.progress import Progress
from ..formats.source import Source, is_module
from ..graph.text import listed
from ..recording.recorded import RecordedCalls
from .recorded_samples import RecordedSamples
from .resizing import Sweep, sizes_tried
from .sources import Group, ModelSource, groups

_TRY_OTHERS = " The option resize tries others."


class _Plan:
    """All samples in their order: the user's, and then those at other sizes of the first."""

    def __init__(
        self,
        a: ModelSource,
        b: ModelSource,
        arguments: CompareArguments | DiagnoseArguments,
        resize: bool,
        pythons: tuple[Python, Python] = (None, None),
    ) -> None:
        label = Source(a).label if is_module(a) else a.network.label
        if arguments.inputs is not None and arguments.samples is not None:
            raise GraphLensError(f"{label}: give inputs or samples, not both.")
        given: Any = [arguments.inputs] if arguments.samples is None else arguments.samples
        self.notes: list[str] = []
        self.calls: list[int] = []
        if isinstance(given, RecordedCalls):
            given = RecordedSamples(given, a, b)
            self.notes, self.calls = given.notes, given.numbers
        if not (first := list(islice(rest := iter(given), 1))):
            raise GraphLensError(f"{label}: samples is empty. Give at least one set of inputs.")
        self.sweep = Sweep((a, b), first[0], arguments.dims, arguments.runtimes, pythons) if resize else None
        self.trials = self.sweep.trials if self.sweep else []
        self.samples: Iterable[Inputs] = chain(first, rest, (each.sample for each in self.trials if not each.refusal))
        self.notes += self.sweep.notes if self.sweep else []


def compare_samples(a: ModelSource, b: ModelSource, arguments: CompareArguments, resize: bool) -> ComparisonResult:
    """The work of `gl.compare` for two models and their samples, which may be a `RecordedCalls`."""
    plan = _Plan(a, b, arguments, resize, arguments.pythons)
    return _compared(groups(a, b, plan.samples), arguments, plan)[0]


def diagnose_samples(
    a: ModelSource, b: ModelSource, arguments: DiagnoseArguments, resize: bool, progress: Progress | None
) -> DiagnosisResult:
    """The work of `gl.diagnose`. Experiments need one graph, so of a module's several the worst is diagnosed."""
    plan = _Plan(a, b, arguments, resize)
    found = groups(a, b, plan.samples)
    group, comparison = found[0], None
    if len(found) > 1 or plan.trials:
        found = [each._replace(samples=list(each.samples)) for each in found]
        runtimes: tuple[RuntimeLike, RuntimeLike] = arguments.runtimes
        runtimes = (runtimes[0], b) if isinstance(b, Runtime) else runtimes
        comparison, group = _compared(found, CompareArguments(dims=arguments.dims, runtimes=runtimes), plan)
    if (refused := [each.sample for each in plan.trials if each.refusal]) and comparison and not _diverges(comparison):
        group = groups(a, b, refused[:1])[0]
    result = diagnose_models(group.a, group.b, replace(arguments, inputs=None, samples=group.samples), progress)
    if comparison:
        result.opening, result.comparison = list(comparison.context.opening), comparison
        result.notes += comparison.context.closing
    else:
        result.notes += [*plan.notes, *_sizes_diagnosed(result, resize)]
    return result


def with_sizes(result: ComparisonResult, *, resize: bool = False) -> ComparisonResult:
    """The result, with a line that says which sizes its symbolic axes had, if it has any."""
    if sizes := sizes_tried((result.a.network, result.b.network), result.samples):
        advice = _TRY_OTHERS * (result.agrees is True and not resize)
        result.context = result.context._replace(closing=[*result.context.closing, sizes + advice])
    return result


def _compared(found: list[Group], arguments: CompareArguments, plan: _Plan) -> tuple[ComparisonResult, Group]:
    """The comparison of the worst group, with the rows of all. Only it keeps its runs."""
    rows: dict[int, SampleResult] = {}
    worst: tuple[ComparisonResult, Group] | None = None
    for group in found:
        sides = ComparedModel(group.a, None), ComparedModel(group.a if isinstance(group.b, Runtime) else group.b, None)
        result = compare_models(*sides, replace(arguments, inputs=None, samples=group.samples))
        rows |= zip(group.numbers or range(len(result.samples)), result.samples, strict=True)
        worst = (result, group) if worst is None or _harm(result) > _harm(worst[0]) else worst
    assert worst
    result, group = worst
    numbers = _numbers(len(rows), plan.calls)
    shown = [numbers[at] for at in group.numbers or range(len(rows))]
    _renumber(result, shown)
    result.samples = [rows[at]._replace(number=numbers[at]) for at in sorted(rows)]
    closing = list(plan.notes)
    if len(found) > 1:
        closing.append(
            f"The tensors are those of sample{'s' * (len(shown) > 1)} {listed(shown)}. The module has other graphs "
            f"for the rest of the {len(rows):,}."
        )
    opening = _about_sweep(plan.sweep, result) if plan.sweep else []
    result.context = Context(opening, closing)
    return with_sizes(result, resize=bool(plan.sweep)), group


def _about_sweep(sweep: Sweep, result: ComparisonResult) -> list[str]:
    """The sentences that name the axes at fault. A size at which b gave nothing is an objection to it."""
    count = sum(not trial.refusal for trial in sweep.trials)
    tried = iter(result.samples[len(result.samples) - count :])
    agreements = [False if trial.refusal else next(tried).agrees for trial in sweep.trials]
    if count < len(sweep.trials):
        result.objections = [*result.objections, "b does not run at every size that a does."]
    return list(sweep.findings(result.samples[0].agrees, agreements))


def _numbers(count: int, calls: list[int]) -> list[int]:
    """Recorded samples keep the numbers of their calls."""
    start = calls[-1] + 1 if calls else 0
    return [*calls, *range(start, start + count - len(calls))]


def _renumber(result: ComparisonResult, numbers: Sequence[int]) -> None:
    assert result.blame
    measures = result.blame.measures
    measures.worst_number = numbers[measures.worst_number]
    measures.worst_samples = {ref: (*worst[:2], numbers[worst[2]]) for ref, worst in measures.worst_samples.items()}


def _diverges(result: ComparisonResult) -> bool:
    return any(sample.agrees is False for sample in result.samples)


def _harm(result: ComparisonResult) -> tuple[bool, bool, bool, bool, float]:
    """A result that is worse in each of these speaks for all: its verdict is theirs."""
    outputs, whole = result.outputs_agree, result.agrees
    return outputs is False, whole is False, whole is None, outputs is None, max(each.error for each in result.samples)


def _sizes_diagnosed(result: DiagnosisResult, resize: bool) -> list[str]:
    """Only where b agrees: with a cause in hand, other sizes can wait."""
    if result.differs:
        return []
    keys = result.a.network.key, result.b.network.key

    def shapes(number: int) -> tuple[dict[str, tuple[int, ...]], ...]:
        feeds = (result.subjects.feed(side, number) for side in (0, 1))
        return tuple(
            {name(ref): getattr(value, "shape", ()) for ref, value in feed.items()}
            for name, feed in zip(keys, feeds, strict=True)
        )

    rows = [SampleResult(number, True, 0.0, shapes(number)) for number in range(len(result.samples))]
    sizes = sizes_tried((result.a.network, result.b.network), rows)
    return [sizes + _TRY_OTHERS * (not resize)] if sizes else []
