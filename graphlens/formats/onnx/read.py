"""From a ModelProto to nodes and slots. Every definition is kept, whatever its name.

Node ids go graph by graph: inputs, initializers, then the node list. An input with an initializer is one node of kind
`constant`, as is a `Constant`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto
from onnx.defs import OpSchema

from ...graph.network import Network
from ...graph.origin import Origin
from ...graph.reach import reached
from ...graph.records import Graph, Node, Slot, Use
from ...graph.scopes import scope_of
from .attributes import attributes, constant_of, stored_type
from .dtypes import dtype_of
from .inference.slots import InferredSlot
from .meanings import OPS
from .origins import origin_of, torch_scope
from .protos import Body, bodies, function_id, opsets, schema_of
from .weights import Weights


@dataclass
class ParsedModel:
    """A network, and where each part of it stands in the proto. Graph ids index `bodies`."""

    proto: ModelProto
    weights: Weights
    network: Network
    bodies: list[Body]
    infer: Callable[[], object]
    """Gives the slots their types. It is called when one is first read."""
    domains: set[str] = field(default_factory=set)
    """The domains that nodes name, other than the empty one."""
    opsets: list[dict[str, int]] = field(default_factory=list)
    constants: dict[int, TensorProto | SparseTensorProto] = field(default_factory=dict)
    initializers: dict[int, tuple[str, int]] = field(default_factory=dict)
    """A node's field of the GraphProto (initializer or sparse_initializer), and its index there."""
    functions: dict[tuple[str, str, str], list[int]] = field(default_factory=dict)
    """The graphs that define each function identifier."""
    callees: dict[int, list[int]] = field(default_factory=dict)
    """The function graphs that a node may mean: several where their identifiers collide."""

    @cached_property
    def used_graphs(self) -> set[int]:
        """The main graph, and the subgraphs and functions that it leads to."""
        network = self.network
        return reached([0], lambda graph: (b for node in network.nodes_of(network.graphs[graph]) for b in node.bodies))

    def node_proto(self, node: Node) -> NodeProto:
        """The NodeProto of a node from a node list. Inputs and initializers have none."""
        assert node.file_index is not None
        return self.bodies[node.graph].proto.node[node.file_index]

    def callee(self, node: Node) -> int | None:
        """The function that a call means, or None if different ones share its identifier."""
        return graphs[0] if self.are_equal(graphs := self.callees[node.id]) else None

    def are_equal(self, graphs: list[int]) -> bool:
        """Whether these functions have the very same definition."""
        return all(self.bodies[graph].proto == self.bodies[graphs[0]].proto for graph in graphs[1:])


def read_nodes(proto: ModelProto, weights: Weights, label: str, infer: Callable[[], object]) -> ParsedModel:
    """Make a network of the model, with its uses not yet bound.

    Node ids go graph by graph: inputs, initializers, sparse initializers, then the node list.
    """
    parsed = ParsedModel(proto, weights, Network(label, OPS, copyable=True), bodies(proto), infer)
    for number, body in enumerate(parsed.bodies):
        if isinstance(body.proto, FunctionProto):
            parsed.functions.setdefault(function_id(body.proto), []).append(number)
    parsed.network.read_origin = partial(_origin, parsed.bodies, proto.producer_name)
    first_listed: list[int] = []
    for body in parsed.bodies:
        owner = body.owner and first_listed[body.owner[0]] + body.owner[1]
        graph = parsed.network.add_graph(_text(body.proto.name), _text(body.role), owner)
        for info in body.proto.value_info:
            _text(info.name)
        parsed.opsets.append(parsed.opsets[body.owner[0]] if body.owner else opsets(proto) | body.opsets)
        defaults = body.proto.attribute_proto if isinstance(body.proto, FunctionProto) else ()
        parsed.network.dialect.append(f"{sorted(parsed.opsets[-1].items())}")
        parsed.network.dialect += [default.SerializeToString().hex() for default in defaults]
        _add_sources(parsed, graph, body)
        first_listed.append(len(parsed.network.nodes))
        _add_listed(parsed, graph, body)
        graph.outputs = [Use(_text(name)) for name in body.port_names("output")]
    return parsed


def _add_sources(parsed: ParsedModel, graph: Graph, body: Body) -> None:
    stored: list[tuple[str, str, int, Any]] = []
    if isinstance(body.proto, GraphProto):
        stored += [(t.name, "initializer", i, t) for i, t in enumerate(body.proto.initializer)]
        stored += [(t.values.name, "sparse_initializer", i, t) for i, t in enumerate(body.proto.sparse_initializer)]
    defaults = {entry[0]: entry for entry in reversed(stored)}
    added: dict[tuple[str, int], Node] = {}

    def untyped(name: str) -> Slot:
        return InferredSlot(_text(name), parsed.infer)

    def constant(name: str, list_name: str, index: int, tensor: Any) -> Node:
        if (list_name, index) not in added:
            slot = Slot(_text(name), *stored_type(tensor))
            node = parsed.network.add_node(graph, "constant", "Initializer", name, outputs={0: slot})
            parsed.constants[node.id], parsed.initializers[node.id] = tensor, (list_name, index)
            added[list_name, index] = node
        return added[list_name, index]

    for position, name in enumerate(body.port_names("input")):
        # Only the main graph's inputs go by name, so only there can a repeated entry be the same input.
        if name in defaults and (graph.id == 0 or defaults[name][1:3] not in added):
            node = constant(*defaults[name])
            if graph.id == 0:  # It has the input's declared type.
                node.outputs[0] = untyped(name)
        else:
            node = parsed.network.add_node(graph, "input", "Input", name, outputs={0: untyped(name)})
        if graph.id == 0 and (dtype := dtype_of(parsed.proto.graph.input[position].type)) and node.kind == "input":
            node.outputs[0].dtype = dtype  # Grouping asks for it, and need not wait for inference.
        graph.inputs.append(Use(name, (node.id, 0)))
    for entry in stored:
        constant(*entry)


def _add_listed(parsed: ParsedModel, graph: Graph, body: Body) -> None:
    """Add the nodes of the node list. This loop is most of the time that a large model takes to load."""
    network, infer, versions, nodes = parsed.network, parsed.infer, parsed.opsets[graph.id], parsed.network.nodes
    for index, proto in enumerate(body.proto.node):
        name, op, reads, writes = proto.name, proto.op_type, proto.input[:], proto.output[:]
        inputs: dict[int, Use] = {}
        outputs: dict[int, Slot] = {}
        for number, text in enumerate(reads):
            inputs[number] = Use(text)
        for number, text in enumerate(writes):
            outputs[number] = InferredSlot(text, infer)
        for text in (op, name, *reads, *writes):
            if type(text) is bytes:
                _text(text)
        if "" in reads or "" in writes:
            schema = schema_of(proto, versions)
            inputs = {i: use for i, use in inputs.items() if use.name or (schema and _required(schema.inputs, i))}
            outputs = {i: slot for i, slot in outputs.items() if slot.name or (schema and _required(schema.outputs, i))}
        scope = (proto.metadata_props and torch_scope(proto)) or scope_of(name) or scope_of(writes[0] if writes else "")
        nodes.append(node := Node(len(nodes), graph.id, "op", sys.intern(op), name, scope, index, inputs, outputs))
        graph.nodes.append(node.id)
        if proto.attribute:
            node.attrs = partial(attributes, proto, parsed.weights)
        if op == "Constant" and (value := constant_of(proto)) is not None:
            node.kind, node.outputs[0], parsed.constants[node.id] = (
                "constant",
                Slot(writes[0], *stored_type(value)),
                value,
            )
        if domain := proto.domain:
            parsed.domains.add(domain)
            network.dialect.append(f"{node.id} {domain}")
        callees = parsed.functions and parsed.functions.get((domain, op, proto.overload))
        if callees and not schema_of(proto, versions):
            parsed.callees[node.id] = callees
            node.bodies += tuple(callees)


def _origin(bodies: list[Body], producer: str, node: Node) -> Origin | None:
    return None if node.file_index is None else origin_of(bodies[node.graph].proto.node[node.file_index], producer)


def _required(parameters: Sequence[OpSchema.FormalParameter], slot: int) -> bool:
    """An empty name means "omitted", except in a slot that cannot be omitted."""
    return slot < len(parameters) and parameters[slot].option == OpSchema.FormalParameterOption.Single


def _text(name: str | bytes) -> str:
    if isinstance(name, bytes):  # How protobuf hands over a string that it cannot decode.
        raise ValueError(f"the name {name!r} is not UTF-8")
    return name
