"""The worker that times whole inferences, without the profiler and what that costs."""

from __future__ import annotations

import time

from ...execution.job import Job, Refusal
from ..onnx.feeds import fed_values
from ..onnx.program import Program
from .loader import OrtLoader
from .options import Options

_RUNS, _SECONDS = 15, 0.5
"""After one run to warm up, the model is timed this often, or until this much time has passed."""


def run(program: Program, options: Options, job: Job) -> float:
    """The seconds of the fastest inference, which other work on the machine disturbed least."""
    assert program.whole
    loader = OrtLoader(program, options, program.weights_folder)
    feeds = {tensor: each.in_memory(job.file) for tensor, each in fed_values(program, job).items()}
    times: list[float] = []
    try:
        session = loader.session(program.whole, loader.settings(options.optimize))
        loader.run(session, feeds)
        while len(times) < _RUNS and sum(times) < _SECONDS:
            start = time.perf_counter()
            loader.run(session, feeds)
            times.append(time.perf_counter() - start)
    except Exception as error:
        raise Refusal(str(error).strip()) from error
    return min(times)
