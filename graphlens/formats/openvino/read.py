"""From the XML to nodes and slots. Nodes are in the file's order, and a subgraph's follow those of its parent."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element

from ...graph.records import Graph, Kind, Node, Slot, TensorId, Use
from ...graph.scopes import scope_of
from .constants import DTYPES, element_type
from .layers import Edge, Layer, read_layers
from .network import IrNetwork
from .parsing import required

_KINDS: dict[str, Kind] = {"Parameter": "input", "Const": "constant"}
_RANK_FROM_SIZES = re.compile("Squeeze|Reshape|Broadcast|Reduce.*|RandomUniform")
"""The operators whose result has no known rank unless the sizes of their inputs are known."""


def read_network(net: Element, version: int, label: str) -> IrNetwork:
    """Builds the network. Damage raises ValueError."""
    network = IrNetwork(label, version)
    _read_graph(network, net, network.add_graph(net.get("name", ""), "main"))
    for node in network.all_in_order():
        if node.kind == "op" and _may_lack_rank(network, node):
            for slot in node.outputs.values():
                slot.shape = slot.shape or None
    readers = (node for node in network.nodes_of(network.main) if node.op == "ReadValue")
    network.state_tensors = [ref for node in readers for ref in node.refs[:1]]
    return network


def _read_graph(network: IrNetwork, element: Element, graph: Graph) -> None:
    layers = read_layers(element)
    results = [layer for layer in layers if layer.type == "Result"]
    network.elements.append(element)
    network.results.append(results)
    nodes = [(_add_node(network, graph, layer), layer) for layer in layers if layer.type != "Result"]
    refs = {Edge(layer.id, port.id): (n.id, slot) for n, layer in nodes for slot, port in enumerate(layer.outputs)}

    def use(reader: Layer, port: int) -> Use:
        edge = reader.inputs[port]
        if edge is None:
            return Use(f"edge to port {port} of layer {reader.id}")
        if edge not in refs:
            return Use(f"output port {edge.port} of layer {edge.layer}")
        return Use(network.slot(refs[edge]).name, refs[edge])

    graph.outputs = [use(result, *result.inputs) for result in results]
    _name_outputs(network, graph)
    for node, layer in nodes:
        node.inputs = {slot: use(layer, port) for slot, port in enumerate(layer.inputs)}
        if node.kind == "input":
            graph.inputs.append(Use(node.outputs[0].name, (node.id, 0), aliases=node.outputs[0].aliases))
    for node, layer in nodes:
        for body in layer.bodies:
            _read_graph(network, body, network.add_graph(layer.name, body.tag, node.id))


def _add_node(network: IrNetwork, graph: Graph, layer: Layer) -> Node:
    kind = _KINDS.get(layer.type, "op")
    outputs = {}
    for number, port in enumerate(layer.outputs):
        # OpenVINO keeps names as a set. The one that the layer has too is the likeliest to be the user's.
        name, *aliases = sorted(port.names, key=lambda name: name != layer.name) or [""]
        outputs[number] = Slot(name, DTYPES.get(port.type), port.dims, port.id, aliases=tuple(aliases))
    if kind != "op":  # OpenVINO goes by these, and not by the port's.
        outputs[0].dtype = DTYPES.get(element_type(required(layer.data, "element_type")))
        outputs[0].shape = layer.declared_shape()
    network.layers.append(layer)
    return network.add_node(
        graph, kind, layer.type, layer.name, _scope(layer.name), layer.id, outputs=outputs, attrs=layer.attributes
    )


def _name_outputs(network: IrNetwork, graph: Graph) -> None:
    """A Result's own names are names of its tensor too. Those of an operator's tensor come first."""
    own: dict[TensorId, list[str]] = {}
    outputs = list(zip(graph.outputs, network.results[graph.id], strict=True))
    for use, result in outputs:
        if use.source:
            own.setdefault(use.source, []).extend(network.output_names(result))
    for ref, names in own.items():
        slot = network.slot(ref)
        is_first = slot.name in names or network.nodes[ref[0]].kind == "input"
        slot.name, *aliases = dict.fromkeys([*slot.names, *names] if is_first else [*names, *slot.names]) or [""]
        slot.aliases = tuple(aliases)
    for use, result in outputs:
        if use.source:
            use.name, *aliases = network.output_names(result) or network.slot(use.source).names or [""]
            use.aliases = (*aliases, result.name)


def _may_lack_rank(network: IrNetwork, node: Node) -> bool:
    """The file writes a scalar and a tensor of unknown rank alike, so a scalar is believed only with a reason."""
    shapes = [use.source and network.slot(use.source).shape for use in node.inputs.values()]
    if node.bodies or node.op == "ReadValue" or None in shapes:
        return True
    is_dynamic = any(not isinstance(size, int) for shape in shapes for size in shape or ())
    return is_dynamic and bool(_RANK_FROM_SIZES.fullmatch(node.op))


def _scope(name: str) -> tuple[str, ...]:
    """The PyTorch front end names layers like `__module.encoder.layer.0/aten::linear/MatMul`."""
    if name.startswith("__module."):
        module = name.removeprefix("__module.").partition("/")[0]
        return scope_of(re.sub(r"\.(?![0-9])", "/", module) + "/")
    return scope_of(name)
