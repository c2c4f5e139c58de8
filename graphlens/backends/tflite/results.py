"""Holds a worker's values back until the run ends, when it is known which graphs' values are complete."""

from __future__ import annotations

import textwrap
from typing import Any, Dict

import numpy as np

from ...execution.job import Job

Graph = Dict[str, Any]
Operator = Dict[str, Any]


class ResultBuffer:
    """Takes values by graph and tensor index, and reports them to the job by (node, slot).

    It ignores tensors that the run does not keep, and those whose memory the brief calls unreliable.
    """

    def __init__(self, job: Job) -> None:
        self._job = job
        self._values: list[tuple[int, Any, Any, str]] = []
        self._discarded: set[int] = set()
        for ref, reason in job.brief["unreliable"].items():
            if ref in job.brief["keep"]:
                job.unavailable(ref, reason)

    def value(self, graph: Graph, index: int, array: np.ndarray, context: str = "") -> None:
        """Store one occurrence of a tensor. If its type is not the file's, the tensor is unavailable instead."""
        ref, dtype = graph["tensors"].get(index, (None, None))
        if ref not in self._job.brief["keep"]:
            return
        if ("object" if array.dtype.kind in "SU" else array.dtype.name) == dtype:
            self._values.append((graph["id"], ref, self._job.file.write(array), context))
        else:
            self._job.unavailable(ref, f"the runtime gives {array.dtype.name} for it, not {dtype}")

    def unavailable(self, graph: Graph, index: int, reason: str) -> None:
        """Report why a tensor has no value."""
        if index in graph["tensors"]:
            self._job.unavailable(graph["tensors"][index][0], reason)

    def discard_graph(self, graph: int, reason: str) -> None:
        """Drop the values of a body and of all that it calls, because only some of its calls are known."""
        if graph and graph not in self._discarded:
            self._discarded.add(graph)
            self._job.skipped(graph, reason)
            for operator in self._job.brief["graphs"][graph]["operators"]:
                for body in operator["bodies"]:
                    self.discard_graph(body, reason)

    def send(self) -> None:
        """Report the stored values of the graphs that were not discarded."""
        for graph, ref, record, context in self._values:
            if graph not in self._discarded:
                self._job.stored(ref, record, context)


def one_line(error: Exception | str) -> str:
    """A runtime's message, shortened to fit inside a sentence."""
    return textwrap.shorten(str(error), 400, placeholder=" [...]").rstrip(".")
