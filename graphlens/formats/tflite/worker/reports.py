"""What a worker has learnt, held back until it is known to be the whole truth about each graph."""

from __future__ import annotations

import textwrap
from typing import Any, Dict

import numpy as np

from ....values.job import Job

Graph = Dict[str, Any]
Operator = Dict[str, Any]


class Reports:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._values: list[tuple[int, Any, Any, str]] = []
        self._withdrawn: set[int] = set()
        for ref, reason in job.brief["doubts"].items():
            if ref in job.brief["keep"]:
                job.unavailable(ref, reason)

    def value(self, graph: Graph, index: int, array: np.ndarray, context: str = "") -> None:
        ref, dtype = graph["tensors"].get(index, (None, None))
        if ref not in self._job.brief["keep"]:
            return
        if ("object" if array.dtype.kind in "SU" else array.dtype.name) == dtype:
            self._values.append((graph["id"], ref, self._job.spool.write(array), context))
        else:
            self._job.unavailable(ref, f"the runtime gives {array.dtype.name} for it, not {dtype}")

    def unavailable(self, graph: Graph, index: int, reason: str) -> None:
        if index in graph["tensors"]:
            self._job.unavailable(graph["tensors"][index][0], reason)

    def withdraw(self, graph: int, reason: str) -> None:
        """Some values of a graph are unknown, so the others would pass for all. The same goes for what it calls."""
        if graph and graph not in self._withdrawn:
            self._withdrawn.add(graph)
            self._job.skipped(graph, reason)
            for operator in self._job.brief["graphs"][graph]["operators"]:
                for body in operator["bodies"]:
                    self.withdraw(body, reason)

    def send(self) -> None:
        for graph, ref, record, context in self._values:
            if graph not in self._withdrawn:
                self._job.stored(ref, record, context)


def one_line(error: Exception | str) -> str:
    return textwrap.shorten(str(error), 400, placeholder=" [...]").rstrip(".")
