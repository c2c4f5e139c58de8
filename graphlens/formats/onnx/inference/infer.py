"""Preparing a model for onnx's shape inference, and reading the answer."""

from __future__ import annotations

from graphlib import CycleError, TopologicalSorter

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto

from ..binding import Definitions
from ..protos import Body, bodies, bodies_of_copy, copied, delete, function_id, schema_of
from ..read import ParsedModel
from ..renaming import PrivateCopy, private_copy
from .pieces import Pieces, needs_pieces
from .process import InferenceFailed, Request
from .types import Types, declared_types

_MAX_CALLED_NODES = 200_000


class Inference:
    """One pass of shape inference, which starts at once. Without `annotations`, only the inputs' types are believed."""

    def __init__(self, parsed: ParsedModel, defined: Definitions, *, annotations: bool = True) -> None:
        self._parsed, self._is_intact = parsed, _is_intact(parsed)
        self._copy = copy = private_copy(parsed, defined, runnable=False, read_only=annotations and self._is_intact)
        if not annotations:
            _clear_annotations(copy.bodies)
        self._declared = {} if self._is_intact else declared_types(copy.bodies)
        if not self._is_intact:
            _keep_inferable(parsed, copy)
        # A strict pass that succeeds gives the same types, and spares `check` a pass without the annotations.
        self._is_strict = annotations and self._is_intact and _has_only_standard_operators(parsed)
        self._is_flat = len(parsed.bodies) == 1
        self._is_in_pieces = self._is_intact and needs_pieces(parsed)
        self._request = None if self._is_in_pieces else self._send(self._is_strict)

    def result(self) -> Types:
        """Wait for the types. Where inference fails, they are the declared ones."""
        is_cut_short = False
        try:
            types = self._inferred(self._is_strict)
            is_confirmed = self._is_strict and types is not None
            if self._is_strict and types is None:
                types = self._inferred(False)
        except (InferenceFailed, DecodeError):
            types, is_confirmed, is_cut_short = None, False, True
        if types is None:
            types = declared_types(self._copy.bodies) if self._is_intact else self._declared
        by_ref = {ref: types[name] for ref, name in self._copy.unique_names.items() if name in types}
        return Types(by_ref, is_confirmed, is_cut_short)

    def _send(self, is_strict: bool) -> Request:
        model = self._copy.proto.SerializeToString()
        return Request(model, without_nodes=self._is_flat, strict_mode=is_strict, data_prop=True)

    def _inferred(self, is_strict: bool) -> dict[str, bytes] | None:
        """The types by name, or None if onnx raises an error."""
        if self._is_in_pieces:
            return Pieces(self._parsed, self._copy).infer(is_strict)
        request, self._request = self._request or self._send(is_strict), None
        if (answer := request.result()) is None:
            return None
        if self._is_flat:
            return self._declared | declared_types([Body(GraphProto.FromString(answer), "main")])
        model = ModelProto.FromString(answer)
        if self._is_intact:
            return declared_types(bodies_of_copy(model, self._parsed.bodies))
        return self._declared | declared_types(bodies(model))


def _clear_annotations(found: list[Body]) -> None:
    for body in found:
        body.proto.ClearField("value_info")
        for output in body.proto.output if isinstance(body.proto, GraphProto) else ():
            output.ClearField("type")


def _has_only_standard_operators(parsed: ParsedModel) -> bool:
    """After an operator that it does not know, even strict inference keeps quiet about conflicts."""
    ops = {node.op for node in parsed.network.nodes if node.file_index is not None}
    if parsed.domains or parsed.functions or [entry.domain for entry in parsed.proto.opset_import].count("") != 1:
        return False
    return all(schema_of(NodeProto(op_type=op), parsed.opsets[0]) for op in ops)


def _is_intact(parsed: ParsedModel) -> bool:
    """Whether inference can take the model with every node and function in its place."""
    network = parsed.network
    if network.unbound() or any(len(graphs) > 1 for graphs in parsed.functions.values()):
        return False
    return all(map(network.is_sorted, network.graphs)) and not (parsed.functions and _expands_too_far(parsed))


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


def _keep_inferable(parsed: ParsedModel, copy: PrivateCopy) -> None:
    """Sort the nodes, and remove what would crash or stall inference, such as nodes that read what nothing defines."""
    network = parsed.network
    identifiers = [function_id(function) for function in copy.proto.functions]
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
    if parsed.functions and _expands_too_far(parsed):
        copy.proto.ClearField("functions")
