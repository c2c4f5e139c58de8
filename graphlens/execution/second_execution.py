"""For workers whose runtime shows inner tensors only in a second execution, with its fusions undone.

Those tensors count only if that execution gives the outputs of the first, within this relative L2:

- onnxruntime, optimised: 1e-5 on the CPU, and 1e-3 on other providers. A float16 model run in parts: 0.01.
- OpenVINO: 1e-4, 0.01 in f16 and 0.05 in bf16. For an IR, agreement in plain float32 is enough.
- LiteRT with XNNPACK: 1e-4.
"""

from __future__ import annotations

from collections.abc import Iterable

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
