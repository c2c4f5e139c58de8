"""How values flow through a model, as if its functions were written out: converters inline them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.reach import reached
from ..graph.records import Graph, Node, TensorId


class Flow:
    def __init__(self, network: Network, computed: Iterable[TensorId]) -> None:
        """`computed` holds the tensors that a run has values for."""
        self._network = network
        self.calls = _sole_calls(network, computed)
        """The function of each node that is its only caller."""
        self.origin: dict[TensorId, TensorId] = {}
        """For such a function's parameters and such a call's results, the tensor that they are."""
        for node, function in self.calls.items():
            self._join(network.nodes[node], function)
        self.aliases = grouped(self.origin, self.origin.__getitem__)
        self.nodes = list(self._in_order())
        """Each after all that it may read."""
        self.fixed: set[int] = set()
        """The nodes that no input reaches: weights, and what only reads, converts or combines them."""
        self.shapes: set[int] = set()
        """The nodes that the inputs reach only through their shapes, and that give a shape."""
        for each in self.nodes:
            if self._is_fixed(each):
                self.fixed.add(each.id)
            elif (info := network.op_info(each)).reads_shape or (
                info.keeps_shapes and all(n in self.shapes or n in self.fixed for n, _ in network.needs(each))
            ):
                self.shapes.add(each.id)

    def sources(self, ref: TensorId) -> list[TensorId]:
        return [self.origin[ref]] if ref in self.origin else self._network.needs(self._network.nodes[ref[0]])

    def _join(self, call: Node, function: Graph) -> None:
        for parameter, argument in zip(function.inputs, call.inputs.values(), strict=True):
            if parameter.source and argument.source:
                self.origin[parameter.source] = argument.source
        for result, returned in zip(call.refs, function.outputs, strict=True):
            if returned.source:
                self.origin[result] = returned.source

    def _in_order(self) -> Iterator[Node]:
        network, inlined = self._network, {function.id for function in self.calls.values()}
        roots = (node for graph in network.graphs if graph.id not in inlined for node in network.in_order(graph))
        pending = [(node, node.id in self.calls) for node in roots][::-1]
        while pending:
            node, is_unopened = pending.pop()
            if is_unopened:
                body = network.in_order(self.calls[node.id])
                pending += [(node, False), *((inner, inner.id in self.calls) for inner in reversed(body))]
            else:
                yield node

    def _is_fixed(self, node: Node) -> bool:
        if node.kind == "constant" or not self._network.required_inputs:  # Without inputs, everything would be.
            return node.kind == "constant"
        if node.kind == "input":
            return (node.id, 0) in self.origin and self.origin[node.id, 0][0] in self.fixed
        reads_fixed = all(use.source and use.source[0] in self.fixed for use in node.inputs.values())
        return reads_fixed and not node.bodies and not self._network.op_info(node).random


def _sole_calls(network: Network, computed: Iterable[TensorId]) -> dict[int, Graph]:
    """Only callers that ran or that lead to an output count, since a SavedModel has others for its other signatures."""
    if all(graph.role != "function" for graph in network.graphs):
        return {}
    nodes, graphs = network.nodes, network.graphs
    needed = network.ancestors(node for use in network.main.outputs for node, _ in use.possible_sources)
    used = reached(
        needed | {node for node, _ in computed},
        lambda node: (inner for body in nodes[node].bodies for inner in graphs[body].nodes),
    )
    calls = {}
    for body, uses in grouped(((body, node) for node in used for body in nodes[node].bodies), lambda u: u[0]).items():
        function, call = graphs[body], nodes[uses[0][1]]
        pairs_up = (len(call.inputs), len(call.outputs)) == (len(function.inputs), len(function.outputs))
        if function.role == "function" and len(uses) == len(call.bodies) == 1 and pairs_up:
            calls[call.id] = function
    return calls
