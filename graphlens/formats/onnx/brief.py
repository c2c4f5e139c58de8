"""The worker's brief: the private copy cut into single nodes, which it can group as it needs.

A block is a graph or one call of a function: `header` (a ModelProto without a graph), `inputs`, `outputs` and `steps`.
A step is a node: the wires that it `reads` and `writes`, and either its `proto` or, for control flow, its `blocks`.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...errors import GraphLensError, ValueUnavailable
from ...graph.fresh import made_unique
from ...graph.operators import is_random
from ...graph.records import Graph, Node, Site
from ...graph.text import listed
from ...values.capture import Request
from .attributes import constant_of
from .binding import Definitions
from .dtypes import NUMPY_NAMES, element_name, runtime_type
from .protos import copied, delete, is_standard, stored_tensors, subgraphs
from .read import Reading
from .renaming import private_copy
from .weights import is_external, is_referenced, point_to

MAX_STEPS = 2_000_000
MAX_CALL_DEPTH = 64
_EMBEDDED_UP_TO = 1 << 16  # onnxruntime's shape inference cannot read an external tensor.


class BriefWriter:
    def __init__(self, reading: Reading, defined: Definitions, request: Request) -> None:
        self._reading, self._network, self._request = reading, reading.network, request
        self._copy = private_copy(reading, defined)
        self._steps_left = MAX_STEPS

    def write(self) -> dict[str, Any]:
        network, wires, request = self._network, self._copy.wires, self._request
        missing = {wire: self._why_loose(site) for site, wire in self._copy.loose.items()}
        weights_folder = self._point_at_weights()
        constants = {}
        for node in self._reading.constants:
            try:
                constants[wires[node, 0]] = self._constant(network.nodes[node])
            except ValueUnavailable as error:
                missing[wires[node, 0]] = f"it needs a constant that is not there ({str(error).rstrip('.')})"
        for body in self._copy.bodies:
            # A stale annotation makes onnxruntime refuse the model, or compute with the wrong shape.
            body.proto.ClearField("value_info")
            names = made_unique([proto.name for proto in body.proto.node], "node")
            for proto, name in zip(body.proto.node, names, strict=True):
                proto.name = name
        # A body's input may have a stored default, which must not pass for the value that it was handed.
        replaceable = [
            use.source
            for graph in network.graphs[1:]
            for use in graph.inputs
            if use.source and use.source[0] in self._reading.constants
        ]
        return {
            "main": self._block(network.main, {}, set(), 0),
            "constants": constants,
            "missing": missing,
            "feeds": {wires[ref]: record for ref, record in request.feeds.items()},
            "keep": {wires[ref]: ref for ref in (*request.keep, *replaceable)},
            "functions": ModelProto(functions=self._copy.proto.functions).SerializeToString(),
            "elements": [(code, element_name(code), name) for code, name in NUMPY_NAMES.items()],
            "never_called": [graph.id for graph in network.graphs if graph.role == "function"],
            "weights_folder": weights_folder,
            "memory": request.memory,
            "seed": request.seed,
        }

    def _why_loose(self, site: Site) -> str:
        use, place = self._network.use(site), self._network.describe(site)
        if not use.candidates:
            return f"it depends on {place}, {use.name!r}, which nothing defines"
        keys = listed(repr(self._network.key(ref)) for ref in use.candidates)
        return f"it depends on {place}, where {use.name!r} is undecided between {keys}"

    def _point_at_weights(self) -> str:
        """Let onnxruntime read large tensors from where they lie. Returns the folder that locations start from."""
        weights, stored, places = self._reading.weights, list(stored_tensors(self._copy.bodies)), []
        has_data_files = any(map(is_external, stored))
        for tensor in filter(is_referenced, stored):
            try:
                span = weights.span(tensor)
            except ValueUnavailable:
                continue
            # A copy of what is in memory may lie on another drive than the data files, and then no folder holds both.
            if span.length <= _EMBEDDED_UP_TO or (has_data_files and span.content.is_in_memory):
                weights.embed(tensor)
            else:
                places.append((tensor, Path(self._request.lend(span.content)), span))
        folder = os.path.commonpath({path.parent for _, path, _ in places} or {self._request.folder})
        for tensor, path, span in places:
            point_to(tensor, path.relative_to(folder).as_posix(), span.offset, span.length)
        return folder

    def _constant(self, node: Node) -> bytes:
        """A TensorProto without a name, so that the worker can give it any."""
        original, body = self._reading.constants[node.id], self._copy.bodies[node.graph].proto
        if not isinstance(original, TensorProto):
            return numpy_helper.from_array(self._reading.weights.array(original)).SerializeToString()
        if is_referenced(original):
            self._reading.weights.span(original)
        if node.file_index is None:
            assert isinstance(body, GraphProto)
            tensor = copied(body.initializer[self._reading.initializers[node.id][1]])
        else:
            tensor = copied(constant_of(body.node[node.file_index]))
        tensor.ClearField("name")
        return tensor.SerializeToString()

    def _block(self, graph: Graph, given: dict[str, AttributeProto], omitted: set[str], depth: int) -> dict[str, Any]:
        """`given` holds the attributes of the enclosing call, and `omitted` the parameters that it left out."""
        network, body = self._network, self._copy.bodies[graph.id]
        nodes = [node for node in network.in_order(graph) if node.kind == "op"]
        if graph is network.main:
            needed = self._needed()
            nodes = [node for node in nodes if node.id in needed]
        self._steps_left -= len(nodes) + 1
        if self._steps_left < 0 or depth > MAX_CALL_DEPTH:
            raise GraphLensError(
                f"{network.label}: its functions are recursive, or expand to more than {MAX_STEPS:,} nodes or "
                f"{MAX_CALL_DEPTH} levels, so it cannot be run."
            )
        versions = [helper.make_opsetid(*entry) for entry in self._reading.opsets[graph.id].items()]
        header = ModelProto(ir_version=max(self._copy.proto.ir_version, 4), opset_import=versions)
        declared = [port.type for port in body.proto.input] if isinstance(body.proto, GraphProto) else []
        results = [use.source and network.slot(use.source) for use in graph.outputs]
        return {
            "graph": graph.id,
            "header": header.SerializeToString(),
            "inputs": body.port_names("input"),
            "input_types": [runtime_type(type) for type in declared],
            "input_ranks": [len(type.tensor_type.shape.dim) for type in declared],
            "outputs": body.port_names("output"),
            "output_types": [(slot.dtype, slot.shape) if slot else (None, None) for slot in results],
            "steps": [self._step(node, given, omitted, depth) for node in nodes],
        }

    def _needed(self) -> set[int]:
        """The nodes that lead to a kept tensor. A tensor in a body needs whatever holds or calls that body."""
        nodes = self._network.nodes
        wanted = {node for node, _ in self._request.keep}
        holders = [node for node in nodes if node.bodies]
        while True:
            graphs = {nodes[node].graph for node in wanted}
            if not (more := {node.id for node in holders if not graphs.isdisjoint(node.bodies)} - wanted):
                return self._network.ancestors(wanted)
            wanted |= more

    def _step(self, node: Node, given: dict[str, AttributeProto], omitted: set[str], depth: int) -> dict[str, Any]:
        assert node.file_index is not None
        network = self._network
        proto = self._copy.bodies[node.graph].proto.node[node.file_index]
        if depth:
            _specialise(proto := copied(proto), given, omitted)
        captured = [self._copy.wires[ref] for ref in network.captures(node)] if node.bodies else []
        step: dict[str, Any] = {
            "node": node.id,
            "title": node.title,
            "args": list(proto.input),
            "reads": [wire for wire in (*proto.input, *captured) if wire and wire not in omitted],
            "writes": list(proto.output),
        }
        if node.id in self._reading.callees:
            return step | self._call(node, proto, depth)
        if self._is_control_flow(node, proto):
            bodies = [network.graphs[body] for body in node.bodies]
            options = {a.name: helper.get_attribute_value(a) for a in proto.attribute if not a.HasField("g")}
            blocks = {body.role: self._block(body, given, omitted, depth) for body in bodies}
            return step | {"control": node.op, "blocks": blocks, "options": options}
        random = is_random(node.op) or (node.op == "Dropout" and 2 in node.inputs)  # Its input 2 is training_mode.
        step["taps"] = self._taps(node, proto)
        return step | {"proto": proto.SerializeToString(), "alone": random, "hides": node.bodies}

    def _taps(self, node: Node, proto: NodeProto) -> dict[str, tuple[str, bytes]]:
        """For each float16 output, the name of a copy and the node that makes it.

        onnxruntime keeps float16 chains in float32, even through a Cast, but rounds whatever is a graph output.
        Reading a copy leaves the chain as it is in a plain run.
        """
        taps = {}
        for slot, output in node.outputs.items():
            if output.dtype == "float16" and "" in self._reading.opsets[node.graph]:
                wire = proto.output[slot]
                tap = copied(proto) if node.op in ("Cast", "CastLike") else helper.make_node("Identity", [wire], [""])
                tap.name, tap.output[0] = "", f"{wire} (copy)"
                taps[wire] = tap.output[0], tap.SerializeToString()
        return taps

    def _is_control_flow(self, node: Node, proto: NodeProto) -> bool:
        """Whether the worker steps through the node's subgraphs. Scan had other semantics in opset 8."""
        roles = {"If": {"then_branch", "else_branch"}, "Loop": {"body"}, "Scan": {"body"}}.get(node.op)
        old_scan = node.op == "Scan" and self._reading.opsets[node.graph].get("", 0) < 9
        return is_standard(proto) and not old_scan and roles == {self._network.graphs[b].role for b in node.bodies}

    def _call(self, node: Node, proto: NodeProto, depth: int) -> dict[str, Any]:
        if (callee := self._reading.callee(node)) is None:
            return {"control": "undecided"}
        function = self._copy.bodies[callee].proto
        assert isinstance(function, FunctionProto)
        given = {attribute.name: attribute for attribute in (*function.attribute_proto, *proto.attribute)}
        passed = {parameter for parameter, argument in zip(function.input, proto.input, strict=False) if argument}
        block = self._block(self._network.graphs[callee], given, set(function.input) - passed, depth + 1)
        return {"control": "call", "blocks": {"body": block}}


def _specialise(proto: NodeProto, given: dict[str, AttributeProto], omitted: set[str]) -> None:
    """Make a function's node concrete for one call."""
    for slot, wire in enumerate(proto.input):
        if wire in omitted:
            proto.input[slot] = ""
    for _, graph in subgraphs(proto):
        for inner in graph.node:
            _specialise(inner, given, omitted)
    unset = [at for at, each in enumerate(proto.attribute) if each.ref_attr_name and each.ref_attr_name not in given]
    delete(proto.attribute, unset)
    for attribute in proto.attribute:
        if attribute.ref_attr_name:
            name = attribute.name
            attribute.CopyFrom(given[attribute.ref_attr_name])
            attribute.name = name
