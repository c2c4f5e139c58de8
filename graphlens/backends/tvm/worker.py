"""Hands a program to the part of TVM that runs it. No release of TVM has both, so each is imported when needed."""

from __future__ import annotations

import tvm

from ...execution.job import Job
from .graph_executor.program import Program as GraphProgram
from .relax.program import Program as RelaxProgram


def run(program: GraphProgram | RelaxProgram, options: None, job: Job) -> None:
    job.identify(f"TVM {tvm.__version__}")
    if isinstance(program, RelaxProgram):
        from .relax import worker as relax

        relax.run(program, job)
    else:
        from .graph_executor import worker as graph_executor

        graph_executor.run(program, job)
