"""Looking into If, Loop and TensorIterator, which OpenVINO runs in one piece.

Each body runs again as a model of its own. Its values count only if they add up to what the layer itself gave.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count
from typing import Dict

import numpy as np

from ...execution.job import Job
from ...execution.protocol import Computed, TensorId
from ...values.distance import distance
from ..onnx.values import Value
from .loader import IrLoader
from .program import Body, Control, IrProgram, Slices

Values = Dict[TensorId, Value]

_MAX_ITERATIONS = 1_000_000


def relative_error(a: Value, b: Value) -> float:
    """The relative error between two values in memory."""
    x, y = ((v.data.astype(np.uint32) << 16).view(np.float32) if v.dtype == "bfloat16" else v.data for v in (a, b))
    return distance(np.asarray(x), np.asarray(y)).rel_l2


class BodyRunner:
    def __init__(self, program: IrProgram, loader: IrLoader, job: Job, tolerance: float) -> None:
        self._keep, self._loader, self._job, self._tolerance = set(program.keep), loader, job, tolerance
        self._loop_disk = job.task.loop_disk
        self._pending: list[Computed] = []

    def report(self, control: Control, reads: Values, gives: Values) -> None:
        """Report the tensors inside a layer of the main graph, or why they have no values."""
        self._pending = []
        entered: set[int] = set()
        try:
            self._run(control, reads, gives, "", entered)
        except (RuntimeError, ValueError, LookupError) as error:
            for body in control.bodies:
                self._job.skipped(body.graph, f"the inside of {control.title} cannot be shown: {error}")
            return
        for report in self._pending:
            self._job.send(report)
        for graph in _graphs_in(control):
            reason = "the iterations of loops took all the disk that they may"
            self._job.skipped(graph, reason if graph in entered else "its graph was not entered with these inputs")

    def _run(self, control: Control, reads: Values, gives: Values, context: str, entered: set[int]) -> None:
        """Raises ValueError if the bodies do not give the layer's own results."""
        role = "body" if control.op != "If" else "then_body" if reads[control.reads[0]].data.any() else "else_body"
        body = {body.role: body for body in control.bodies}[role]
        pieces: dict[TensorId, list[Value]] = {link.outer: [] for link in body.outputs}
        given = {link.inner: reads[link.outer] for link in body.inputs}
        for iteration in _iterations(control, body, reads):
            place = context if control.op == "If" else ", ".join(filter(None, [context, f"iteration {iteration}"]))
            for outer, inner, slices in body.inputs:
                if slices:
                    given[inner] = _piece(reads[outer], slices, iteration)
            if body.counter:
                given[body.counter.tensor] = Value(np.full(body.counter.shape, iteration, body.counter.dtype))
            values = self._run_body(body, given, place, entered)
            for outer, inner, slices in body.outputs:
                pieces[outer][len(pieces[outer]) if slices else 0 :] = [values[inner]]
            given.update(
                {tensor: _carried(values[source], given[tensor]) for tensor, source in body.back_edges.items()}
            )
            if body.condition and not values[body.condition].data.all():
                break
        for outer, _, slices in body.outputs:
            if pieces[outer] and relative_error(_joined(pieces[outer], slices), gives[outer]) > self._tolerance:
                raise ValueError("run by itself, its body gives other results")

    def _run_body(self, body: Body, given: Values, context: str, entered: set[int]) -> Values:
        entered.add(body.graph)
        results = self._loader.run(body.net.xml, [given[tensor] for tensor in body.net.inputs])
        values = {**given, **dict(zip(body.net.outputs, results))}
        kept = [tensor for tensor in sorted(values) if tensor in self._keep]
        if context:
            self._loop_disk -= sum(max(values[tensor].size, 1024) for tensor in kept)
        if context and self._loop_disk < 0:
            self._job.note("Later iterations of loops were not kept, since they took all the disk that they may.")
        else:
            write = self._job.file.write
            self._pending += [Computed(t, write(values[t].data, values[t].dtype), context) for t in kept]
        for control in body.controls:
            self._run(control, values, values, context, entered)
        return values


def _iterations(control: Control, body: Body, reads: Values) -> Iterator[int]:
    """The iterations that the layer's inputs allow. A Loop's body may end it sooner."""
    limits = [1] if control.op == "If" else []
    for outer, _, slices in body.inputs:
        if slices:
            length = reads[outer].data.shape[slices.axis]
            start, end = (at + length if at < 0 else at for at in (slices.start, slices.end))
            limits.append((abs(end - start) + 1) // max(slices.size, 1) if length else 0)
    if control.op == "Loop":
        trips, goes = (reads[tensor].data.item() for tensor in control.reads[:2])
        limits += [0] if not goes else [trips] if trips >= 0 else []
    for iteration in range(min(limits)) if limits else count():
        if iteration == _MAX_ITERATIONS:
            raise ValueError(f"it has more than {_MAX_ITERATIONS:,} iterations")
        yield iteration


def _carried(new: Value, old: Value) -> Value:
    """Along a back edge, OpenVINO takes a scalar and a vector of one element for each other."""
    return Value(new.data.reshape(old.data.shape), new.dtype) if new.data.size == old.data.size == 1 else new


def _piece(value: Value, slices: Slices, iteration: int) -> Value:
    first = slices.start + (value.data.shape[slices.axis] if slices.start < 0 else 0) + iteration * slices.stride
    first -= slices.size - 1 if slices.stride < 0 else 0
    return Value(value.data.take(range(first, first + slices.size), slices.axis), value.dtype)


def _joined(pieces: list[Value], slices: Slices | None) -> Value:
    if slices is None:
        return pieces[-1]
    arrays = [piece.data for piece in pieces]
    return Value(np.concatenate(arrays[::-1] if slices.stride < 0 else arrays, slices.axis), pieces[0].dtype)


def _graphs_in(control: Control) -> Iterator[int]:
    for body in control.bodies:
        yield body.graph
        for inner in body.controls:
            yield from _graphs_in(inner)
