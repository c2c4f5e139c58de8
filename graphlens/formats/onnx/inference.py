"""The dtype and shape of each tensor, from annotations and onnx's inference."""

from __future__ import annotations

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, TypeProto
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_shapes

from ...graph.records import TensorId, Type
from .binding import Definitions
from .dtypes import described
from .protos import Body, bodies, bodies_of_copy, copied, delete, function_id
from .read import ParsedModel
from .renaming import PrivateCopy, private_copy

Types = dict[TensorId, TypeProto]

INFERENCE_ERRORS = (InferenceError, ValidationError, RuntimeError, ValueError, IndexError)
_MAX_CALLED_NODES = 200_000


def infer_types(parsed: ParsedModel, defined: Definitions, *, annotations: bool = True, inner: bool = True) -> Types:
    """What is known about each tensor. Without `annotations`, only the inputs' declared types are believed.

    Without `inner`, only the types of graphs' inputs and outputs are collected.
    """
    copy = private_copy(parsed, defined, runnable=False)
    fields = ("value_info",) * inner + ("output", "input")
    if not annotations:
        for body in copy.bodies:
            body.proto.ClearField("value_info")
            for output in body.proto.output if isinstance(body.proto, GraphProto) else ():
                output.ClearField("type")
    types = _declared(copy.bodies, fields)
    intact = _keep_inferable(parsed, copy)
    if copy.proto.functions and _expands_too_far(parsed):
        copy.proto.ClearField("functions")
        intact = False
    with suppress(*INFERENCE_ERRORS):
        inferred = infer_shapes(copy.proto, data_prop=True)
        types |= _declared(bodies_of_copy(inferred, parsed.bodies) if intact else bodies(inferred), fields)
    return {ref: types[wire] for ref, wire in copy.wires.items() if wire in types}


def apply_types(parsed: ParsedModel, types: Types) -> None:
    """Write the types into the network's slots. A constant keeps the type of its stored value."""
    network, main = parsed.network, parsed.proto.graph
    own_symbols = {dim.dim_param for port in (*main.input, *main.output) for dim in port.type.tensor_type.shape.dim}
    known: dict[bytes, Type] = {}

    def is_invented(dim: object) -> bool:
        """Inference makes up a symbol for each unknown size, which says nothing."""
        return isinstance(dim, str) and dim.startswith("unk__") and dim not in own_symbols

    def readable(type: TypeProto) -> Type:
        dtype, shape = described(type)
        return dtype, shape and tuple(None if is_invented(dim) else dim for dim in shape)

    for ref, type in types.items():
        # An input's default may be replaced by any value of the declared type.
        if ref[0] not in parsed.constants or (ref in network.input_positions and type.WhichOneof("value")):
            if (text := type.SerializeToString()) not in known:
                known[text] = readable(type)
            slot = network.slot(ref)
            slot.dtype, slot.shape = known[text]


def _declared(found: list[Body], fields: tuple[str, ...]) -> dict[str, TypeProto]:
    types = {}
    for body in found:
        for field in fields if isinstance(body.proto, GraphProto) else ("value_info",):
            for info in getattr(body.proto, field):
                if (type := info.type).WhichOneof("value"):
                    types[info.name] = type
    return types


def _expands_too_far(parsed: ParsedModel) -> bool:
    """Whether inference, which visits a function's body anew at every call, would take too long.

    Functions that each call the next one twice double the work at every level, so a tiny file can need hours.
    """
    network = parsed.network
    entered = {graph.id: [body for node in network.nodes_of(graph) for body in node.bodies] for graph in network.graphs}
    limit, sizes = len(network.nodes) + _MAX_CALLED_NODES, dict[int, int]()
    try:
        for graph in TopologicalSorter(entered).static_order():
            sizes[graph] = min(
                limit, 1 + len(network.graphs[graph].nodes) + sum(sizes[body] for body in entered[graph])
            )
    except CycleError:
        return True
    return sizes[0] == limit


def _keep_inferable(parsed: ParsedModel, copy: PrivateCopy) -> bool:
    """Sort the nodes, and remove those that read what nothing defines: inference can crash the process on them.

    Returns whether there was nothing to do.
    """
    network = parsed.network
    identifiers = [function_id(function) for function in copy.proto.functions]
    if not copy.loose and len(set(identifiers)) == len(identifiers) and all(map(network.is_sorted, network.graphs)):
        return True
    undefined = {node for node in parsed.callees if parsed.callee(network.nodes[node]) is None}
    orders = []
    for graph in network.graphs:
        kept, placed = [], set()
        for node in network.in_order(graph):
            sources = [use.source for use in node.inputs.values()]
            if node.id in undefined or not all(
                ref and ref[0] not in undefined and (ref[0] in placed or network.nodes[ref[0]].graph != graph.id)
                for ref in sources
            ):
                undefined.add(node.id)
            elif node.file_index is not None:
                kept.append(node.file_index)
            placed.add(node.id)
        orders.append(kept)
    for body, kept in reversed(list(zip(copy.bodies, orders, strict=True))):  # Inner graphs first: nodes are copied.
        if kept != list(range(len(body.proto.node))):
            nodes = [copied(body.proto.node[index]) for index in kept]
            body.proto.ClearField("node")
            body.proto.node.extend(nodes)
    first = {identifier: index for index, identifier in reversed(list(enumerate(identifiers)))}
    delete(copy.proto.functions, set(range(len(identifiers))) - set(first.values()))
    return False
