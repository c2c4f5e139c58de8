"""Inlined nodes: those that get no box of their own, and are listed in the nodes that read them."""

from __future__ import annotations

from ..graph.network import Network
from ..graph.records import Node

_HANDLE = "opaque<resource>"
_INDICES = {"int64", "int32", "bool"}


def inlined_nodes(network: Network, *, arithmetic: bool) -> dict[int, str]:
    """Map each node to inline to its kind: "constant", "derived" (from constants alone) or "shape".

    Weights are always inlined, and the other two kinds only with `arithmetic`. A node stays a node if nothing reads it,
    or if it is a graph's output or a candidate of an undecided use.
    """
    consumed = {use.source[0] for node in network.nodes for use in node.inputs.values() if use.source}
    needed = {use.source[0] for graph in network.graphs for use in graph.outputs if use.source}
    needed |= {node for node, _ in network.possible_readers}
    controlled = [node for node in network.nodes if node.control_inputs]
    needed |= {node.id for node in controlled}
    # A TensorFlow function waits for every read of a variable, which is no reason to draw them all.
    needed |= {
        end for node in controlled for end in node.control_inputs if not _reads_a_handle(network, network.nodes[end])
    }
    eligible = consumed - needed
    inlined = {node.id: "constant" for node in network.nodes if node.id in eligible and is_weight(node)}
    if not arithmetic or not any(node.kind == "input" for node in network.nodes):
        return inlined
    for graph in network.graphs:
        for node in network.in_order(graph):
            if node.id not in eligible or node.bodies or not (node.inputs or _makes_indices(node)):
                continue
            op, kinds = network.op_info(node), []
            for use in node.inputs.values():
                kinds.append(inlined.get(use.source[0]) if use.source else None)
            if op.reads_shape:
                inlined[node.id] = "shape"
            elif None in kinds or op.random or op.macs:
                continue
            elif "shape" not in kinds:
                inlined[node.id] = "derived"
            elif all(slot.dtype in _INDICES if slot.dtype else op.keeps_shapes for slot in node.outputs.values()):
                inlined[node.id] = "shape"
    return inlined


def is_weight(node: Node) -> bool:
    """Return whether the node is a constant or the handle of a variable."""
    if node.kind == "constant" or node.inputs:
        return node.kind == "constant"
    return [slot.dtype for slot in node.outputs.values()] == [_HANDLE]


def _makes_indices(node: Node) -> bool:
    """Return whether the node is an operator such as `arange`, if it has no inputs."""
    return node.kind == "op" and all(slot.dtype in _INDICES for slot in node.outputs.values())


def _reads_a_handle(network: Network, node: Node) -> bool:
    return [use.source and network.slot(use.source).dtype for use in node.inputs.values()] == [_HANDLE]
