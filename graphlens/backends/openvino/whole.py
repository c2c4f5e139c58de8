"""Running an IR. The outputs come from the model as it is, and other tensors from a second execution."""

from __future__ import annotations

from ...execution.job import Job, Refusal
from ...execution.second_execution import note_second_execution, withhold_inner_tensors
from ..onnx.values import Value
from .control import BodyRunner, distance
from .loader import IrLoader
from .program import IrProgram, Net


def run_ir(program: IrProgram, loader: IrLoader, job: Job, tolerance: float) -> None:
    feeds = {tensor: Value(job.feed(tensor), location["dtype"]) for tensor, location in job.task.feeds.items()}

    def run(net: Net) -> list[Value]:
        try:
            return loader.run(net.xml, [feeds[tensor] for tensor in net.inputs])
        except RuntimeError as error:
            raise Refusal(str(error)) from error

    outputs = run(program.whole)
    values, is_trusted = dict(zip(program.whole.outputs, outputs)), True
    if program.exposed:
        refusal = None
        try:
            results = run(program.exposed)
            gap = max(map(distance, outputs, results), default=0.0)
        except Refusal as error:
            gap, refusal = float("inf"), error
        if is_trusted := gap <= tolerance:
            note_second_execution(job, gap)
            values.update(list(zip(program.exposed.outputs, results))[len(outputs) :])
        else:
            withhold_inner_tensors(job, [tensor for tensor in program.keep if tensor not in values], refusal)
    for tensor in program.keep:
        if tensor in values:
            job.value(tensor, values[tensor].data, values[tensor].dtype)
    for tensor, reason in program.unavailable.items():
        job.unavailable(tensor, reason)
    for graph, reason in program.skipped.items():
        job.skipped(graph, reason)
    bodies = BodyRunner(program, loader, job, tolerance)
    for control in program.controls if is_trusted else ():
        bodies.report(control, {**values, **feeds}, {**feeds, **values})
