"""Which definition each use of a name means."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator

from ...graph.network import Network
from ...graph.records import Graph, TensorId, Use, UseSite

Definitions = list[dict[str, list[TensorId]]]
"""For each graph, the tensors of each name, in file order."""


def scopes(network: Network, graph: Graph, node: int | None) -> Iterator[tuple[int, int]]:
    """From the inside out, each graph that is visible from a node (None: from the end), and the place within it."""
    yield graph.id, len(network.nodes) if node is None else node
    while graph.owner is not None:
        owner = network.nodes[graph.owner]
        yield owner.graph, owner.id
        graph = network.graphs[owner.graph]


def bind(network: Network, defined: Definitions) -> None:
    """Give every use its source, or its candidates if the file does not say which definition is meant.

    A use means the latest earlier definition, unless that one overwrote others which nothing had read.
    """

    def resolve(site: UseSite, use: Use) -> None:
        refs = _visible(network, defined, site, use.name)
        use.source, use.candidates = (refs[0], ()) if len(refs) == 1 else (None, tuple(refs))

    nodes = network.nodes
    for node in nodes:
        local = defined[node.graph]
        for slot, use in node.inputs.items():
            if (only := local.get(use.name)) and len(only) == 1 and (ref := only[0])[0] < node.id:
                use.source, use.name = ref, nodes[ref[0]].outputs[ref[1]].name  # The same text, held once.
            else:
                resolve(UseSite(node.graph, node.id, slot), use)
    for graph in network.graphs:
        for position, use in enumerate(graph.outputs):
            resolve(UseSite(graph.id, None, position), use)
    repeats = [refs for names in defined for refs in names.values() if len(refs) > 1]
    if not repeats:
        return
    read = {use.source for _, use in network.uses()}
    rivals: dict[TensorId, list[TensorId]] = {}
    for refs in repeats:
        unread: list[TensorId] = []
        for ref in refs:
            unread.append(ref)
            if ref in read:
                rivals[ref], unread = unread, []
    for _, use in network.uses():
        if use.source and len(candidates := rivals.get(use.source, ())) > 1:
            use.source, use.candidates = None, tuple(candidates)
    # Several outputs under one repeated name are meant to be different tensors, whether or not nodes read them.
    for graph in network.graphs:
        listed = Counter(use.name for use in graph.outputs)
        for use in graph.outputs:
            if listed[use.name] > 1 and len(refs := defined[graph.id].get(use.name, [])) > 1:
                use.source, use.candidates = None, tuple(refs)


def _visible(network: Network, defined: Definitions, site: UseSite, name: str) -> list[TensorId]:
    later: list[TensorId] = []
    for graph, place in scopes(network, network.graphs[site.graph], site.node):
        refs = defined[graph].get(name, [])
        if earlier := bisect_left(refs, (place, 0)):
            return [refs[earlier - 1]]
        later = later or [ref for ref in refs if ref[0] != place]
    return later  # The nodes are out of order, or there is no definition.
