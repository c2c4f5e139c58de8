"""Looking into a model that a runtime optimises, without changing what it computes.

Asking for a tensor stops the runtime from fusing it away. So the outputs come from the model as it is, in one piece.
The other tensors come from a second execution, and count only if that gives the same outputs.
"""

from __future__ import annotations

from typing import Callable

import numpy as np

from ...execution.job import Job, Refusal
from ...execution.protocol import Computed, Failed, Report
from ...execution.second_execution import withhold_inner_tensors
from ...values.distance import distance
from .feeds import fed_values
from .parts import Session
from .program import Program
from .values import Held, Value

Inspect = Callable[[Job], "list[Held]"]
"""Runs the model a second time, reports its tensors to the job, and gives its outputs."""


def run_whole(
    program: Program, job: Job, load: Callable[[], Session], inspect: Inspect, tolerance: float
) -> float | None:
    """Report the model's outputs and the other tensors to keep.

    Returns the relative error between the two executions' outputs if the second one's tensors were reported.
    """
    feeds = {name: each.in_memory(job.file) for name, each in fed_values(program, job).items()}
    try:
        results = load()(feeds)
    except (OSError, Refusal):
        raise
    except Exception as error:
        raise Refusal(str(error).strip()) from error
    outputs = {program.keep[p.name].tensor: v for p, v in zip(program.main.outputs, results) if p.name in program.keep}
    inner = [kept.tensor for kept in program.keep.values() if kept.tensor not in outputs]
    reports: list[Report] = []
    gap, refusal = None, None
    try:
        if inner:
            gap = max(_gap(a, b, job) for a, b in zip(results, inspect(job.reporting_to(reports.append))))
    except Refusal as error:
        gap, refusal = np.inf, error
    if gap is not None and gap > tolerance:
        reports, gap = [], None
        withhold_inner_tensors(job, inner, refusal)
    for report in reports:
        if isinstance(report, Computed) and report.tensor in outputs:  # Here, so that the order is kept.
            job.stored(report.tensor, outputs.pop(report.tensor).store(job.file))
        elif not isinstance(report, Failed) and getattr(report, "tensor", None) not in outputs:
            job.send(report)
    for tensor, value in outputs.items():
        job.stored(tensor, value.store(job.file))
    return gap


def _gap(first: Value, second: Held, job: Job) -> float:
    if isinstance(second, bytes):  # The output is a constant.
        return 0.0
    if not isinstance(second, Value) or first.dtype != second.dtype:
        return np.inf
    return distance(first.numbers(job.file), second.numbers(job.file)).rel_l2
