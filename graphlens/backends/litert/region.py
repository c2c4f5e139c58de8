"""Replaying a region: a model of its operators alone, whose only ports are the region's boundary."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ...execution.job import Job
from ...execution.protocol import TensorId
from ..bisection import compute_what_runs
from ..tflite.program import Program
from ..tflite.results import ResultBuffer
from .edited_model import EditedModel
from .session import SubgraphSession, Values


def run_region(program: Program, job: Job, feeds: Values, constants: Values, xnnpack: bool) -> None:
    """Report each of the region's outputs, or why it has no value."""
    main, results = program.graphs[0], ResultBuffer(program, job)
    indices = {main.tensors[index][0]: index for index in main.outputs}

    def compute(tensors: Sequence[TensorId], xnnpack: bool) -> None:
        model = EditedModel(program, constants)
        model.keep_only([indices[tensor] for tensor in tensors])
        session = SubgraphSession(model, model.main, xnnpack, keeps_all=False)
        session.feed({index: feeds[index] for index in model.main.inputs})
        session.invoke()
        for index, array in [(index, session.read(index)) for index in model.main.outputs]:
            results.value(main, index, array)

    # XNNPACK unpacks weights for itself, and does not write what is computed from constants alone.
    unpacked = {index for operator in main.operators if xnnpack and operator.is_constant for index in operator.outputs}
    compute_what_runs(job, [t for t in indices if indices[t] not in unpacked], partial(compute, xnnpack=xnnpack))
    compute_what_runs(job, [t for t in indices if indices[t] in unpacked], partial(compute, xnnpack=False))
    results.send()
