"""Runs with the XNNPACK delegate, which is how LiteRT runs a model unless it is told otherwise.

Keeping every tensor splits the delegate's work into single operators. So the outputs come from the model as it is,
and the other tensors from a second execution, which counts only if it gives the same outputs.
"""

from __future__ import annotations

import numpy as np

from ...execution.job import Job, Refusal
from ...execution.second_execution import note_second_execution, withhold_inner_tensors
from ...values.distance import distance
from ..tflite.program import Program
from ..tflite.results import ResultBuffer, one_line
from .edited_model import EditedModel
from .session import SubgraphSession, Values

_TOLERANCE = 1e-4


def executed(model: EditedModel, feeds: Values, keeps_all: bool = False) -> SubgraphSession:
    """The main graph after a run. Raises Refusal if LiteRT fails."""
    try:
        session = SubgraphSession(model, model.main, xnnpack=True, keeps_all=keeps_all)
        session.feed(feeds)
        session.invoke()
    except (RuntimeError, ValueError) as error:
        raise Refusal(f"{one_line(error)}.") from error
    return session


def report(program: Program, model: EditedModel, job: Job, feeds: Values, whole: SubgraphSession) -> None:
    """Report the outputs that `whole` has, and the main graph's other tensors."""
    main, results = program.graphs[0], ResultBuffer(program, job)
    outputs = {index: whole.read(index) for index in main.outputs if index in main.tensors}
    wanted = {index for index, (tensor, _) in main.tensors.items() if tensor in program.keep}
    inner = wanted - outputs.keys()
    split = _same_again(model, job, feeds, outputs, inner) if inner else None
    read = {index for operator in main.operators for index in operator.inputs}
    for operator in main.operators:
        for index in wanted.intersection(operator.results):
            if index in outputs:
                results.value(main, index, outputs[index])
            elif split and operator.is_constant:  # Its memory can be read, and holds rubbish.
                results.unavailable(main, index, "XNNPACK unpacks weights for itself, and does not write them here")
            elif split and index not in read:
                results.unavailable(main, index, "nothing reads it, so XNNPACK does not write it")
            elif split:
                results.value(main, index, split.read(index))
    results.send()
    for graph in program.graphs:
        job.skipped(graph.id, "with XNNPACK, LiteRT gives only what the main graph's operators compute")


def _same_again(
    model: EditedModel, job: Job, feeds: Values, outputs: Values, inner: set[int]
) -> SubgraphSession | None:
    """An execution that keeps every tensor, if it leads to these outputs."""
    tensors = [model.main.tensors[index][0] for index in inner]
    try:
        split = executed(model, feeds, keeps_all=True)
    except Refusal as error:
        withhold_inner_tensors(job, tensors, error)
        return None
    gap = max((distance(value, split.read(index)).rel_l2 for index, value in outputs.items()), default=np.inf)
    if gap > _TOLERANCE:
        withhold_inner_tensors(job, tensors)
        return None
    note_second_execution(job, gap)
    return split
