"""Rules about tensor names. The runtimes go by index, so these faults harm only tools that go by name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ....graph.grouping import grouped
from ....graph.records import Graph, TensorId
from ....graph.text import counted, listed
from ....naming.findings import Finding, keys, rule
from ..network import TFLiteNetwork
from .context import RuleContext, key_names, rename_after_keys


def _by_name(network: TFLiteNetwork, graph: Graph) -> dict[str, list[TensorId]]:
    """A graph's tensors by name. A tensor that is written several times counts once."""
    refs = (ref for ref in network.refs(graph) if network.writers[graph.id, network.index(ref)][-1] == ref)
    return grouped(refs, lambda ref: network.slot(ref).name)


@rule("warning", title="Tensors share a name")
def duplicate_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """Tensors of one subgraph share a name. The runtimes go by index, but a search by name finds only one of them."""
    network = model.network
    for graph in network.graphs:
        # The name stays with the tensor whose key it is, else with the input or output that a dict by name holds.
        claims = {use.source: place for place, use in enumerate([*graph.outputs, *graph.inputs])}
        own_keys = key_names(network.active_signatures.get(graph.id))
        for name, refs in _by_name(network, graph).items():
            if name and len(refs) > 1:
                keeper = max((own_keys.get(ref) == name, claims.get(ref, -1), ref) for ref in refs)[-1]
                yield Finding(
                    name, graph.id, refs,
                    f"Tensors {listed(map(network.index, refs))} of {graph.title} are all named {name!r}.",
                    "Rename all but one, after their signature keys if they have any.",
                    partial(rename_after_keys, network, [ref for ref in refs if ref != keeper]),
                    explains_collisions=True,
                )  # fmt: skip


@rule("warning", title="A name is missing")
def empty_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """A tensor's name is empty or absent, so only its index finds it. An absent name crashes ONE's onert."""
    network = model.network
    for graph in network.graphs:
        if refs := _by_name(network, graph).get(""):
            yield Finding(
                "", graph.id, refs,
                f"There is no name for {counted(len(refs), 'tensor')} of {graph.title}: {keys(network, refs)}.",
                "Name them, after their signature keys if they have any.",
                partial(rename_after_keys, network, refs), explains_collisions=True,
            )  # fmt: skip


@rule("warning", title="A name is not UTF-8")
def undecodable_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """A name is not UTF-8. LiteRT's `get_tensor_details` omits the tensor, and `get_output_details` raises if it is
    an output."""
    network = model.network
    for ref in network.refs():
        name = network.slot(ref).name
        if name.encode() != network.stored(ref).name:
            yield Finding(
                name, network.graph_of(ref).id, [ref],
                f"The name of tensor {network.index(ref)}, {network.stored(ref).name!r}, is not UTF-8.",
                "Rename it.", partial(rename_after_keys, network, [ref]),
            )  # fmt: skip
