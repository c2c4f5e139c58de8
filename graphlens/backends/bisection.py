"""For a runtime that runs a model whole or not at all: finding which outputs of a region it can compute."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ..execution.job import Job
from ..execution.protocol import TensorId


def compute_what_runs(job: Job, outputs: Sequence[TensorId], compute: Callable[[Sequence[TensorId]], None]) -> None:
    """Call `compute` on all the outputs, and on each half of any that it fails on.

    `compute` reports their values to the job, or raises RuntimeError or ValueError before it has reported any.
    An output that fails by itself is reported as unavailable, with the runtime's message.
    """
    for tensor, message in failures(outputs, compute):
        job.unavailable(tensor, f"its region cannot be run: {message}")


def failures(
    outputs: Sequence[TensorId], attempt: Callable[[Sequence[TensorId]], None]
) -> Iterator[tuple[TensorId, str]]:
    """Each output on which `attempt` raises RuntimeError or ValueError when it is alone, with the message."""
    if not outputs:
        return
    try:
        attempt(outputs)
    except (RuntimeError, ValueError) as error:
        if middle := len(outputs) // 2:
            yield from failures(outputs[:middle], attempt)
            yield from failures(outputs[middle:], attempt)
        else:
            yield outputs[0], " ".join(str(error).split()).rstrip(".")
