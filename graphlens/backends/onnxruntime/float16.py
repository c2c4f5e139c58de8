"""Unoptimised runs of float16 models.

The CPU provider computes chains of float16 nodes in float32, and rounds only what leaves a session. So a run in several
sessions rounds where the bare runtime does not. Its outputs then come from the model in one piece.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...execution.job import Job, Refusal
from ...execution.protocol import Report
from ...execution.second_execution import note_second_execution
from ..onnx.interpreter import Interpreter
from ..onnx.parts import Session
from ..onnx.program import Program
from ..onnx.values import Held, Missing
from ..onnx.whole import run_whole

_TOLERANCE = 1e-2
_IN_PARTS = (
    "The model ran in parts, and float16 values were rounded where a part ends, which a plain run does not do. "
    "A larger memory= makes fewer parts, and a runtime with strict=True rounds after every node."
)


def run_unoptimized(
    program: Program, job: Job, interpret: Callable[[Job], Interpreter], load_whole: Callable[[], Session]
) -> None:
    """Run in parts. A program with float16 tensors has a `whole`, and its reports wait until they are confirmed."""
    reports: list[Report] = []
    interpreter = interpret(job.reporting_to(reports.append) if program.whole else job)
    outputs = interpreter.run()
    _note_chains(interpreter)

    def report(job: Job) -> list[Held]:
        for each in reports:
            job.send(each)
        return outputs

    if "float16" in interpreter.between_parts:
        if not {port.name for port in program.main.outputs}.issuperset(program.keep):
            job.note(_IN_PARTS)
        if program.whole and not program.is_random and not any(isinstance(held, Missing) for held in outputs):
            with suppress(Refusal):  # It refuses some files whose parts it runs.
                note_second_execution(job, run_whole(program, job, load_whole, report, _TOLERANCE))
                return
        job.note(_IN_PARTS)
    report(job)


def _note_chains(interpreter: Interpreter) -> None:
    job, keep = interpreter.job, interpreter.program.keep
    rounded = {name: value for name, value in interpreter.inside_parts.items() if value.dtype == "float16"}
    overflowing = [name for name, value in rounded.items() if np.isinf(value.read(job.file)).any()]
    for name in rounded:
        effect = "so they can be finite although it shows inf" if name in overflowing else "before this rounding"
        job.note(
            f"Its readers may have got it in float32, {effect}. A run with strict=True rounds it.", keep[name].tensor
        )
    if rounded:
        keys = ", ".join(repr(keep[name].key) for name in overflowing[:8]) + ", ..." * (len(overflowing) > 8)
        job.note(
            f"onnxruntime computes chains of float16 nodes in float32, so for {len(rounded):,} tensors the value shown "
            f"may not be what the next node read.{f' These show inf: {keys}.' if keys else ''} "
            "A runtime with strict=True rounds after every node."
        )
