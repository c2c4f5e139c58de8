"""The copy of an ONNX model that programs are cut from. Making it is the only step that visits the whole model."""

from __future__ import annotations

import os
from functools import cached_property

from onnx import ModelProto

from ...errors import ValueUnavailable
from ...files.content import Content
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.protos import stored_tensors
from ...formats.onnx.renaming import private_copy
from ...formats.onnx.weights import Weights, is_referenced, point_to
from ...graph.fresh import made_unique
from ...graph.network import Network
from ...graph.reach import reached
from ...graph.records import Node, TensorId, UseSite
from ...graph.text import listed

_EMBEDDED_UP_TO = 1 << 16  # onnxruntime's shape inference cannot read an external tensor.


class RunnableCopy:
    """A model in which every tensor and node has a unique name, and large weights are references to their files.

    It holds no reference to its document, so a cache may keep it for as long as the document lives.
    """

    def __init__(self, document: OnnxDocument) -> None:
        network = document.network
        self.proto, self.bodies, self.names, unbound = private_copy(document.parsed, document.defined)
        self.unbound = {name: _why_unbound(network, site) for site, name in unbound.items()}
        """The names that are read but not defined, each with the reason."""
        self.weight_files: set[Content] = set()
        self.weights_folder = self._point_at_weights(document.parsed.weights)
        """Where the locations of external data start from."""
        for body in self.bodies:
            node_names = made_unique([proto.name for proto in body.proto.node], "node")
            for proto, name in zip(body.proto.node, node_names, strict=True):
                proto.name = name
        self.place = {node.id: place for place, node in enumerate(network.all_in_order())}
        """Each node's place in an order that has producers before their readers."""
        self._graph_of = {node.id: node.graph for node in network.nodes if node.bodies}
        self._holders: dict[int, list[int]] = {}
        for node in self._graph_of:
            for graph in network.nodes[node].bodies:
                self._holders.setdefault(graph, []).append(node)
        inner = (node for graph in network.graphs[1:] for node in network.nodes_of(graph))
        self.random_holders = self.holders({node.graph for node in inner if is_random(network, node)})

    @cached_property
    def functions(self) -> bytes:
        """A ModelProto that holds only the functions."""
        return ModelProto(functions=self.proto.functions).SerializeToString()

    def holders(self, graphs: set[int]) -> set[int]:
        """The nodes that hold or call any of these graphs, at any depth."""
        direct = (node for graph in graphs for node in self._holders.get(graph, ()))
        return reached(direct, lambda node: self._holders.get(self._graph_of[node], ()))

    def second_name(self, ref: TensorId) -> str:
        """Another unique name for a tensor, for when its readers are to get another value than its node computes."""
        name = f"computed {ref[0]}:{ref[1]}"
        while name in self._taken:
            name += "_"
        return name

    def drop_annotations(self) -> None:
        """A stale `value_info` makes onnxruntime refuse a model, or compute with the wrong shape."""
        for body in self.bodies:
            body.proto.ClearField("value_info")

    @cached_property
    def _taken(self) -> set[str]:
        return set(self.names.values())

    def _point_at_weights(self, weights: Weights) -> str:
        """Let the runtime read large tensors from where they lie. Returns the folder that holds all those files."""
        places = []
        for tensor in filter(is_referenced, stored_tensors(self.bodies)):
            try:
                span = weights.span(tensor)
            except ValueUnavailable:
                continue
            if span.length <= _EMBEDDED_UP_TO or span.content.is_in_memory:
                weights.embed(tensor)
            else:
                assert span.content.path
                self.weight_files.add(span.content)
                places.append((tensor, span.content.path, span))
        folder = os.path.commonpath({path.parent for _, path, _ in places}) if places else ""
        for tensor, path, span in places:
            point_to(tensor, path.relative_to(folder).as_posix(), span.offset, span.length)
        return folder


def is_random(network: Network, node: Node) -> bool:
    return network.op_info(node).random or (node.op == "Dropout" and 2 in node.inputs)  # training_mode


def _why_unbound(network: Network, site: UseSite) -> str:
    use, place = network.use(site), network.describe(site)
    if not use.candidates:
        return f"it depends on {place}, {use.name!r}, which nothing defines"
    keys = listed(repr(network.key(ref)) for ref in use.candidates)
    return f"it depends on {place}, where {use.name!r} is undecided between {keys}"
