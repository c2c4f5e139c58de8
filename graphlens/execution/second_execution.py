"""For workers whose runtime shows inner tensors only in a second execution, with its fusions undone.

Those tensors count only if that execution gives the outputs of the first.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .job import Job, Refusal
from .protocol import TensorId


def withhold_inner_tensors(job: Job, tensors: Iterable[TensorId], refusal: Refusal | None = None) -> None:
    """For a second execution that gave other outputs, or that the runtime refused."""
    reason = "asking the runtime for inner tensors changes the model's outputs, so they are not this run's"
    if refusal:
        reason = f"the runtime does not give inner tensors ({refusal})"
    job.note(f"Only the outputs have values: {reason}.")
    for tensor in tensors:
        job.unavailable(tensor, reason)


def note_second_execution(job: Job, gap: float | None) -> None:
    """For inner tensors that come from the model without its fusions."""
    if gap is not None:
        within = f"within {gap:.1g} of these" if gap else "the same"
        job.note(f"Inner tensors come from a second execution that keeps them all. Its outputs were {within}.")


def relative_error(a: object, b: object) -> float:
    """The relative L2 distance between two values. Any difference that is not one of floats is infinite."""
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(relative_error, a, b), default=0.0)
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
