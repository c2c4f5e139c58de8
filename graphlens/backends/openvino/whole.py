"""Running an IR. The outputs come from the model as it is, and other tensors from a second execution."""

from __future__ import annotations

from ...execution.job import Job, Refusal
from ...execution.second_execution import note_second_execution, withhold_inner_tensors
from ..onnx.values import Value
from .control import BodyRunner, relative_error
from .loader import IrLoader
from .program import IrProgram, Net
from .region import run_region

FLOAT32_TOLERANCE = 1e-4
_ROUNDED_OTHERWISE = (
    "Inner tensors come from a second execution that keeps them all. OpenVINO rounds at other places when it fuses "
    "layers, so that execution's outputs were {} these. In plain float32, the two agree."
)


def run_ir(program: IrProgram, loader: IrLoader, job: Job, tolerance: float) -> None:
    feeds = {tensor: Value(job.feed(tensor), location["dtype"]) for tensor, location in job.task.feeds.items()}
    state = {variable: feeds[tensor] for variable, tensor in program.variables.items()}

    def run(net: Net, rounds: bool = True) -> list[Value]:
        try:
            return loader.run(net.xml, [feeds[tensor] for tensor in net.inputs], state=state, rounds=rounds)
        except RuntimeError as error:
            raise Refusal(str(error)) from error

    outputs = run(program.whole)
    values, is_trusted = dict(zip(program.whole.outputs, outputs)), True
    if program.folded:
        run_region(program.folded, loader, job)
    if program.exposed:
        refusal, is_trusted = None, False
        try:
            results = run(program.exposed)
            if is_trusted := (gap := _gap(outputs, results)) <= tolerance:
                note_second_execution(job, gap)
            elif is_trusted := _gap(run(program.whole, False), run(program.exposed, False)) <= FLOAT32_TOLERANCE:
                job.note(_ROUNDED_OTHERWISE.format(f"{gap:.1g} from" if gap < float("inf") else "other than"))
        except Refusal as error:
            refusal = error
        if is_trusted:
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


def _gap(outputs: list[Value], again: list[Value]) -> float:
    return max(map(relative_error, outputs, again), default=0.0)
