"""Looking into a model that a runtime optimises, without changing what it computes.

Asking for a tensor stops the runtime from fusing it away. So the outputs come from the model as it is, in one piece.
The other tensors come from a second execution, and count only if that gives the same outputs.
"""

from __future__ import annotations

from typing import Callable

import numpy as np

from ...execution.job import Job, Refusal
from ...execution.protocol import Computed, Failed, Report
from .interpreter import fed_values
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
    feeds = {w: Value(each.read(job.file), each.dtype, each.container) for w, each in fed_values(program, job).items()}
    try:
        results = load()(feeds)
    except (OSError, Refusal):
        raise
    except Exception as error:
        raise Refusal(str(error).strip()) from error
    outputs = {program.keep[p.wire].tensor: v for p, v in zip(program.main.outputs, results) if p.wire in program.keep}
    inner = [kept.tensor for kept in program.keep.values() if kept.tensor not in outputs]
    reports: list[Report] = []
    gap, reason = None, "asking the runtime for inner tensors changes the model's outputs, so they are not this run's"
    try:
        if inner:
            gap = max(_gap(a, b, job) for a, b in zip(results, inspect(job.reporting_to(reports.append))))
    except Refusal as error:
        gap, reason = np.inf, f"the runtime does not give inner tensors ({error})"
    if gap is not None and gap > tolerance:
        reports, gap = [], None
        job.note(f"Only the outputs have values: {reason}.")
        for tensor in inner:
            job.unavailable(tensor, reason)
    for report in reports:
        if isinstance(report, Computed) and report.tensor in outputs:  # Here, so that the order is kept.
            job.stored(report.tensor, outputs.pop(report.tensor).store(job.file))
        elif not isinstance(report, Failed) and getattr(report, "tensor", None) not in outputs:
            job.send(report)
    for tensor, value in outputs.items():
        job.stored(tensor, value.store(job.file))
    return gap


def note_second_execution(job: Job, gap: float | None) -> None:
    """For inner tensors that come from the model without its fusions."""
    if gap is not None:
        within = f"within {gap:.1g} of these" if gap else "the same"
        job.note(f"Inner tensors come from a second execution that keeps them all. Its outputs were {within}.")


def _gap(first: Value, second: Held, job: Job) -> float:
    if isinstance(second, bytes):  # The output is a constant.
        return 0.0
    if not isinstance(second, Value) or first.dtype != second.dtype:
        return np.inf
    return _relative_error(first.read(job.file), second.read(job.file))


def _relative_error(a: object, b: object) -> float:
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(_relative_error, a, b), default=0.0)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return 0.0 if type(a) is type(b) and not isinstance(a, list) and a == b else np.inf
    if a.shape != b.shape or a.dtype.kind != "f":
        return 0.0 if np.array_equal(a, b) else np.inf
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return np.inf
    x, y = a[finite].astype(np.float64), b[finite].astype(np.float64)
    difference = float(np.linalg.norm(x - y))
    return difference and difference / float(max(np.linalg.norm(x), np.linalg.norm(y)))
