"""Diagnosing two recordings: the causes at the first call that differs, among which may be its inputs."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ...comparison.compare import CompareArguments
from ...comparison.compared_model import ComparedModel
from ...diagnosis.diagnose import DiagnoseArguments, diagnose_models
from ...diagnosis.result import Cause, DiagnosisResult, shares
from ...errors import GraphLensError, ValueUnavailable
from ...execution.progress import Progress
from ...ports.feeds import feed_of
from ...recording.recorded import RecordedCalls
from .comparison import Programs


def diagnose_calls(
    a: RecordedCalls, b: RecordedCalls, arguments: DiagnoseArguments, progress: Progress | None
) -> DiagnosisResult:
    """The work of `gl.diagnose`. The models are diagnosed on a's inputs, so that they are not blamed for b's."""
    comparison = Programs(a, b, CompareArguments()).compared()
    finding, number = comparison.finding, comparison.number
    models = comparison.examination.on_same_inputs if comparison.samples[number].agrees else finding.on_same_inputs
    if not (models and models.a.run and models.a.runtime and models.b.runtime):
        is_replayed = comparison.a.runtime and comparison.b.runtime
        reason = "the models cannot be given the same inputs" if is_replayed else "it cannot be replayed"
        raise GraphLensError(
            f"Call {number} cannot be diagnosed, as {reason}. This is what compare finds:\n{comparison.verdict.text()}"
        )
    runtimes = models.a.runtime, models.b.runtime
    arguments = replace(arguments, inputs=feed_of(models.a.run), runtimes=runtimes, ports=models.ports)
    result = diagnose_models(models.a.model, models.b.model, arguments, progress)
    result.opening = [line for line in comparison.context.opening if line not in comparison.context.private]
    result.notes += [f"This is about call {number}."] * (comparison.programs.first is None and len(a) > 1)
    for name, calls, runtime in zip("ab", (a, b), runtimes, strict=True):
        if (rounding := calls[number].session.rounding) and runtime != calls[number].session.runtime:
            result.notes.append(f"The experiments run {name} without {rounding.settings}.")
    result.picture = comparison.context.picture
    if models.b.model is comparison.b.model:
        result.comparison = comparison
    if finding.faults:
        error = _recorded_error(result, comparison.recorded_b)
        share, rest = shares([error, result.error if result.causes else 0], result.samples.metric)
        joint = " It is measured with the other wrong inputs." * (len(finding.faults) > 1)
        causes = [
            Cause(*fault.refs, "input", error, share / len(finding.faults), fault.text + joint, frozenset())
            for fault in finding.faults
        ]
        result.put_first(causes, rest)
        result.error, result.differs = error, True
        advice = "Fix the inputs in b's program. Other causes and remedies are measured with a's."
        if all(
            right in result.b.network.state_tensors or left in result.a.network.state_tensors
            for (left, right), _ in finding.faults
        ):
            advice = "Check the resets, and what earlier calls store. Other causes are measured with a's state."
        result.notes.insert(0, advice)
    return result


def _recorded_error(result: DiagnosisResult, b: ComparedModel) -> float:
    """What the diagnosis's metric gives for the outputs that b's program got."""
    assert b.run
    subjects, uses = result.subjects, b.network.main.outputs
    try:
        refs = [uses[result.b.network.output_positions[ref][0]].source for ref in subjects.outputs[1]]
        values = [b.run.dequantized(ref) for ref in refs if ref]
        got = [cut.in_layout_of_a(value) for cut, value in zip(subjects.alignment.outputs, values, strict=True)]
    except (ValueUnavailable, IndexError, ValueError):  # The call failed, or has other outputs.
        return math.inf
    is_alike = list(map(np.shape, got)) == list(map(np.shape, result.samples.expected(0)))
    return result.samples.error(lambda _: got) if is_alike else math.inf
