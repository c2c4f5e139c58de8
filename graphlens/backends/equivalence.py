"""Showing by a run that an edit leaves some nodes' values as they are."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing

from ..errors import GraphLensError
from ..execution.capture import RunArguments, RuntimeRefused, WorkerDied, capture, replay
from ..execution.pool import WorkerPool
from ..formats.base import Document, Format
from ..graph.records import TensorId
from ..graph.region import region_of
from ..graph.types import Value
from ..values.distance import distance
from ..values.store import Store
from .runtime import backends_for, engine_for

_TOLERANCES = {"float16": 1e-2, "bfloat16": 5e-2}
_TOLERANCE = 1e-4
"""The relative error between two runtimes' kernels for one node."""


def keeps_values(format: Format, original: Document, edited: Document, refs: Sequence[TensorId]) -> bool:
    """Whether the original's nodes give these tensors as the edited model does, from the same operands.

    The two have the same nodes. The edited one runs on generated inputs, and the original's nodes are replayed on the
    first runtime that takes them. A node that cannot be run, or that the inputs do not reach, gives False.
    """
    network, pool = original.network, WorkerPool()
    region = region_of(network, refs, {ref for ref in network.refs() if network.nodes[ref[0]].kind != "constant"})
    replaying = (each for each in backends_for(format) if each.runs_inner_regions and each.is_installed)
    arguments = RunArguments(only=[*region.inputs, *region.outputs])
    try:
        recorded = capture(edited, engine_for(format, network.label, None), pool, arguments)
    except WorkerDied:
        raise
    except GraphLensError:
        return False
    with closing(recorded):
        if not all(ref in recorded.values for ref in (*region.inputs, *region.outputs)):
            return False
        feed = {ref: _values(recorded, ref) for ref in region.inputs}
        feed = {ref: values if network.graph_of(ref).id else values[0] for ref, values in feed.items()}
        for backend in replaying:
            try:
                replayed = replay(original, engine_for(format, network.label, backend.name), pool, region, feed)
            except RuntimeRefused:
                continue
            with closing(replayed):
                errors = {ref: distance(_values(replayed, ref), _values(recorded, ref)).rel_l2 for ref in refs}
            return all(errors[ref] <= _TOLERANCES.get(network.slot(ref).dtype or "", _TOLERANCE) for ref in refs)
    return False


def _values(store: Store, ref: TensorId) -> list[Value]:
    return [store.read(occurrence.location) for occurrence in store.values.get(ref, ())]
