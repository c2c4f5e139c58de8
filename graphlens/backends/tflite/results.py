"""Holds a worker's values back until the run ends, when it is known which graphs' values are complete."""

from __future__ import annotations

import textwrap

import numpy as np

from ...execution.job import Job
from ...execution.protocol import TensorId
from ...values.tensor_file import TensorLocation
from .program import Program, Subgraph


class ResultBuffer:
    """Takes values by graph and tensor index, and reports them to the job by (node, slot).

    It ignores tensors that the run does not keep, and those whose memory the program calls unreliable.
    """

    def __init__(self, program: Program, job: Job) -> None:
        self._program, self._job = program, job
        self._values: list[tuple[int, TensorId, TensorLocation, str]] = []
        self._discarded: set[int] = set()
        for ref, reason in program.unreliable.items():
            if ref in program.keep:
                job.unavailable(ref, reason)

    def value(self, graph: Subgraph, index: int, array: np.ndarray, context: str = "") -> None:
        """Store one occurrence of a tensor. If its type is not the file's, the tensor is unavailable instead."""
        ref, dtype = graph.tensors.get(index, (None, None))
        if ref is None or ref not in self._program.keep:
            return
        if ("object" if array.dtype.kind in "SU" else array.dtype.name) == dtype:
            self._values.append((graph.id, ref, self._job.file.write(array), context))
        else:
            self._job.unavailable(ref, f"the runtime gives {array.dtype.name} for it, not {dtype}")

    def unavailable(self, graph: Subgraph, index: int, reason: str) -> None:
        """Report why a tensor has no value."""
        if index in graph.tensors:
            self._job.unavailable(graph.tensors[index][0], reason)

    def discard_graph(self, graph: int, reason: str) -> None:
        """Drop the values of a body and of all that it calls, because only some of its calls are known."""
        if graph and graph not in self._discarded:
            self._discarded.add(graph)
            self._job.skipped(graph, reason)
            for operator in self._program.graphs[graph].operators:
                for body in operator.bodies:
                    self.discard_graph(body, reason)

    def send(self) -> None:
        """Report the stored values of the graphs that were not discarded."""
        for graph, ref, location, context in self._values:
            if graph not in self._discarded:
                self._job.stored(ref, location, context)


def one_line(error: Exception | str) -> str:
    """A runtime's message, shortened to fit inside a sentence."""
    return textwrap.shorten(str(error), 400, placeholder=" [...]").rstrip(".")
