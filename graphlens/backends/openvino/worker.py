"""Drives OpenVINO, on its own IR or on an ONNX model."""

from __future__ import annotations

from functools import partial

from ...execution.job import Job, try_each
from ...execution.protocol import Candidate
from ...execution.second_execution import note_second_execution
from ..onnx.interpreter import Interpreter
from ..onnx.parts import Session
from ..onnx.program import Program
from ..onnx.single_session import SingleSessionInterpreter
from ..onnx.whole import run_whole
from .loader import RUNTIME, IrLoader, OnnxLoader, model_loader
from .options import Options
from .program import IrProgram, RegionProgram
from .region import refused_outputs, run_region
from .whole import FLOAT32_TOLERANCE, run_ir

_TOLERANCES = {"f32": FLOAT32_TOLERANCE, "f16": 1e-2, "bf16": 5e-2}


def run(program: IrProgram | RegionProgram | Program, options: Options, job: Job) -> None:
    job.identify(RUNTIME)
    if isinstance(program, (IrProgram, RegionProgram)):
        make = partial(IrLoader, program.weights, options)
        loader = make() if program.is_random else job.kept("loader", make)  # A compiled model holds the generators.
        if isinstance(program, RegionProgram):
            run_region(program, loader, job)
        else:
            run_ir(program, loader, job, _TOLERANCES[options.precision])
    else:
        _run_onnx(program, options, job)


def try_loading(candidates: list[Candidate], options: Options, job: Job) -> list[str | None]:
    return try_each(candidates, model_loader(options))


def refused_layers(program: RegionProgram, options: Options, job: Job) -> dict[int, str]:
    """OpenVINO's message by node."""
    return {
        node: message for (node, _), message in refused_outputs(program, IrLoader(program.weights, options)).items()
    }


def _run_onnx(program: Program, options: Options, job: Job) -> None:
    loader = job.kept("loader", lambda: OnnxLoader(program.weights_folder, options))
    if program.is_region:
        SingleSessionInterpreter(program, loader, loader, job).run()
        return

    def load() -> Session:
        assert program.whole
        return (
            loader.load(program.whole) if program.is_random else job.kept("whole", partial(loader.load, program.whole))
        )

    def inspect(job: Job) -> list:
        return Interpreter(program, loader, job, job.kept("sessions", dict)).run()

    note_second_execution(job, run_whole(program, job, load, inspect, _TOLERANCES[options.precision]))
