"""For a runtime that runs a model whole or not at all: finding which outputs of a region it can compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..execution.job import Job
from ..execution.protocol import TensorId


def compute_what_runs(job: Job, outputs: Sequence[TensorId], compute: Callable[[Sequence[TensorId]], None]) -> None:
    """Call `compute` on all the outputs, and on each half of any that it fails on.

    `compute` reports their values to the job, or raises RuntimeError or ValueError before it has reported any.
    An output that fails by itself is reported as unavailable, with the runtime's message.
    """
    if not outputs:
        return
    try:
        compute(outputs)
    except (RuntimeError, ValueError) as error:
        if middle := len(outputs) // 2:
            compute_what_runs(job, outputs[:middle], compute)
            compute_what_runs(job, outputs[middle:], compute)
        else:
            job.unavailable(outputs[0], f"its region cannot be run: {' '.join(str(error).split()).rstrip('.')}")
