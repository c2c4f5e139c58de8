"""Which nodes of each graph a request needs."""

from __future__ import annotations

from collections.abc import Iterable

from ...execution.backend import RunRequest
from ...graph.grouping import grouped
from ...graph.network import Network
from ...graph.reach import reached
from ...graph.records import Graph, Node, TensorId
from .runnable import RunnableCopy


class Selection:
    """The nodes that lead to the tensors to keep, back to those that are given. It visits no others."""

    def __init__(self, network: Network, copy: RunnableCopy, request: RunRequest) -> None:
        self._network, self._place, nodes = network, copy.place, network.nodes
        self.given = request.fed | request.overridden
        self._given = grouped(sorted(self.given), lambda ref: nodes[ref[0]].graph)
        kept = {node for node, _ in request.keep}
        # Unlike a plain run, a region can start in a subgraph, and lead from there to nodes of the outer graphs.
        needed = reached(kept, self._producers) if request.region else kept
        self._needed = grouped(needed, lambda node: nodes[node].graph)
        self.overridden_inside = copy.holders(set(self._given))
        """The nodes with a given tensor in their subgraphs or their function, at any depth."""
        self.watched = copy.holders(set(self._needed)) | self.overridden_inside
        """The nodes that the worker has to step through, as a tensor inside is given or kept."""
        self._watched = grouped(self.watched, lambda node: nodes[node].graph)

    def given_in(self, graph: Graph) -> list[TensorId]:
        """The given tensors of a subgraph or a function."""
        return self._given.get(graph.id, []) if graph.id else []

    def nodes(self, graph: Graph, ends: Iterable[TensorId] | None) -> list[tuple[Node, bool]]:
        """The graph's operators in order, each with whether it runs itself, or only nodes inside it do.

        With `ends`, the graph runs as it does in the model, and computes those tensors too. With None, only the nodes
        of the region run.
        """
        nodes, watched = self._network.nodes, self._watched.get(graph.id, [])
        running = set(self._needed.get(graph.id, ()))
        if ends is not None:
            starts = (*running, *watched, *(ref[0] for ref in ends if ref not in self.given))
            running = reached(starts, lambda node: self._producers(node) if nodes[node].graph == graph.id else ())
        chosen = (nodes[node] for node in sorted(running.union(watched), key=self._place.__getitem__))
        return [(node, node.id in running) for node in chosen if node.kind == "op" and node.graph == graph.id]

    def _producers(self, node: int) -> list[int]:
        return [ref[0] for ref in self._network.needs(self._network.nodes[node]) if ref not in self.given]
