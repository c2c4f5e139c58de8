"""Drives TVM's graph executor. Loading the compiled library runs its native code."""

from __future__ import annotations

import shutil

import tvm
from tvm.contrib import graph_executor

from ....execution.job import Job, Refusal
from .program import Program


def run(program: Program, job: Job) -> None:
    """Runs the graph once and reports every wanted tensor. Any error of TVM's ends the whole run."""
    try:
        library = tvm.runtime.load_module(shutil.copy(program.library, "./library.so"))  # TVM goes by the extension.
        # Linked weights are found by storage id, and the private copy renumbers those.
        if _has_function(library, "_lookup_linked_param"):
            raise Refusal("its weights are linked into the library. Build it without link-params.")
        executor = graph_executor.create(program.graph, library, tvm.cpu())
        if program.params:
            with open(program.params, "rb") as stream:
                executor.load_params(stream.read())
        for position, tensor in program.feeds:
            executor.set_input(position, job.feed(tensor))
        executor.run()
    except (tvm.TVMError, RuntimeError, ValueError) as error:
        raise Refusal(str(error).strip().splitlines()[-1].strip()) from error
    for position, (ref, dtype) in enumerate(program.outputs):
        job.value(ref, executor.get_output(position).numpy(), dtype)


def _has_function(library: tvm.runtime.Module, name: str) -> bool:
    try:
        library.get_function(name, query_imports=True)
    except AttributeError:
        return False
    return True
