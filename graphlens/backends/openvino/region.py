"""Replaying a region of an IR: a model of its layers alone, whose only ports are the region's boundary."""

from __future__ import annotations

from collections.abc import Sequence

from ...execution.job import Job
from ...execution.protocol import TensorId
from ...graph.reach import reached
from ..bisection import compute_what_runs, failures
from ..onnx.values import Value
from .loader import IrLoader
from .program import Net, RegionProgram


def run_region(program: RegionProgram, loader: IrLoader, job: Job) -> None:
    """Report each of the region's outputs, or why it has no value."""

    def compute(outputs: Sequence[TensorId]) -> None:
        net = _net(program, outputs)
        feeds = [Value(job.feed(tensor), job.task.feeds[tensor]["dtype"]) for tensor in net.inputs]
        constants = [place for place, tensor in enumerate(net.inputs) if tensor in program.constants]
        for tensor, value in zip(outputs, loader.run(net.xml, feeds, constants)):
            job.value(tensor, value.data, value.dtype)

    for tensor, reason in program.unavailable.items():
        job.unavailable(tensor, reason)
    compute_what_runs(job, list(program.results), compute)


def refused_outputs(program: RegionProgram, loader: IrLoader) -> dict[TensorId, str]:
    """OpenVINO's message for each of the region's outputs whose layers it will not compile."""
    return dict(failures(list(program.results), lambda outputs: loader.load(_net(program, outputs).xml)))


def _net(program: RegionProgram, outputs: Sequence[TensorId]) -> Net:
    """The model that computes these outputs. OpenVINO refuses a whole model for one bad layer, so it has no others."""
    results = [program.results[tensor] for tensor in outputs]
    needed = reached(results, lambda layer: program.layers[layer].sources)
    inputs = {layer: tensor for tensor, layer in program.parameters.items() if layer in needed}
    layers = [program.layers[layer] for layer in (*inputs, *sorted(needed.difference(inputs, results)), *results)]
    xml = b'<net name="region" version="11"><layers>%b</layers><edges>%b</edges>%b</net>' % (
        b"".join(layer.xml for layer in layers),
        b"".join(layer.edges for layer in layers),
        program.rt_info,
    )
    return Net(xml, list(inputs.values()), list(outputs))
