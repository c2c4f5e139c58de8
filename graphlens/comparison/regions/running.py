"""Running as much of a model as some of its tensors need."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ...backends.runtime import RuntimeLike
from ...execution.capture import WorkerDied
from ...graph.reach import reached
from ...graph.records import TensorId
from ...graph.region import Region, region_of
from ...graph.types import Value
from ...model import LoadedModel
from ...values.run import RunValues
from ...values.store import Store

T = TypeVar("T")

Occurrences = Mapping[TensorId, list[Value]]
"""Each tensor's values. Only one in a subgraph or a function has other than one."""


def run_from(
    model: LoadedModel, runtime: RuntimeLike, wanted: Iterable[TensorId], feed: Occurrences
) -> RunValues[LoadedModel]:
    """Compute the `wanted` tensors, with the readers of those in `feed` getting its values. Raises RuntimeRefused.

    A subgraph runs as part of its node if that is needed, and otherwise alone, once for each value that it is fed.
    """
    network = model.network
    computed = [ref for ref in dict.fromkeys(wanted) if (node := network.nodes[ref[0]]).kind == "op" or node.graph]
    if not computed:
        return RunValues(model, Store())
    region = region_of(network, computed, feed)

    def bodies(nodes: Iterable[int]) -> list[int]:
        return [body for node in nodes for body in network.nodes[node].bodies]

    running = reached(bodies(region.nodes), lambda graph: bodies(network.graphs[graph].nodes))
    inputs = {}
    for ref, values in feed.items():
        node = network.nodes[ref[0]]
        if node.kind != "input" if node.graph in running else ref in region.inputs:
            inputs[ref] = values if node.graph else values[0]
    nodes = region.nodes.union(*(network.graphs[graph].nodes for graph in running))
    return once_more(lambda: model.run_region(Region(nodes, tuple(inputs), region.outputs), inputs, runtime))


def once_more(run: Callable[[], T]) -> T:
    """Try a run again if its worker dies. It may have been killed, which says nothing about the model."""
    try:
        return run()
    except WorkerDied:
        return run()
