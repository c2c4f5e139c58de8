"""A stateful IR with its variables as inputs, so that one call's state can be paired and fed like any other."""

from __future__ import annotations

import copy

from .document import OpenVinoDocument
from .parsing import integer, written


def stateless(stateful: OpenVinoDocument) -> OpenVinoDocument:
    """Each ReadValue becomes a Parameter, and each Assign leads nowhere. Nodes and tensors keep their ids."""
    network = stateful.network
    net = copy.deepcopy(network.elements[0])
    twin = dict(zip(network.elements[0].iter(), net.iter(), strict=True))
    for ref in network.state_tensors:
        layer, shape = twin[network.layers[ref[0]].element], network.slot(ref).shape
        layer.attrib |= {"type": "Parameter", "version": "opset1"}
        layer[:] = [child for child in layer if child.tag != "input"]
        sizes = "..." if shape is None else ",".join(str(size) if isinstance(size, int) else "?" for size in shape)
        for data in layer.iterfind("data"):
            data.attrib |= {"element_type": network.port(ref).type, "shape": sizes}
    for layer in net.iterfind("layers/layer[@type='Assign']"):
        layer.attrib |= {"type": "Identity", "version": "opset16"}
    readers = {network.layers[node].id for node, _ in network.state_tensors}
    for edges in net.iterfind("edges"):
        edges[:] = [edge for edge in edges if integer(edge, "to-layer") not in readers]
    document = OpenVinoDocument(stateful.bundle._replace(xml=written(net)), network.label)
    document.network.state_tensors = network.state_tensors
    return document
