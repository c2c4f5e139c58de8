"""The kernel's side: from an ONNX document to the program that a worker runs."""

from __future__ import annotations

import os
from pathlib import Path

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...errors import GraphLensError, ValueUnavailable
from ...execution.backend import RunRequest
from ...formats.onnx.attributes import constant_of
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.dtypes import NUMPY_NAMES, element_name, runtime_type, tensor_type
from ...formats.onnx.protos import copied, delete, is_standard, opsets, stored_tensors, subgraphs
from ...formats.onnx.renaming import private_copy
from ...formats.onnx.weights import is_referenced, point_to
from ...graph.fresh import FreshNames, made_unique
from ...graph.reach import reached
from ...graph.records import Graph, Node, TensorId, UseSite
from ...graph.text import listed
from .program import Block, ElementType, Instruction, Kept, Port, Program

MAX_INSTRUCTIONS = 2_000_000
MAX_CALL_DEPTH = 64
_EMBEDDED_UP_TO = 1 << 16  # onnxruntime's shape inference cannot read an external tensor.
_BODY_ROLES = {"If": {"then_branch", "else_branch"}, "Loop": {"body"}, "Scan": {"body"}}


def prepare(document: OnnxDocument, request: RunRequest, *, whole: bool = False, inlines: bool = False) -> Program:
    """`whole` adds the model in one piece. A runtime that `inlines` functions reads them with the model's opset."""
    return _ProgramWriter(document, request, whole, inlines).write()


class _Call:
    """The calls around a block: their nodes, the last one's attributes, and the parameters that it left out."""

    def __init__(self, path: tuple[int, ...], attributes: dict[str, AttributeProto], omitted: set[str]) -> None:
        self.path, self.attributes, self.omitted = path, attributes, omitted

    def specialise(self, proto: NodeProto) -> None:
        """Make a node of the function concrete for this call."""
        for slot, wire in enumerate(proto.input):
            if wire in self.omitted:
                proto.input[slot] = ""
        for _, graph in subgraphs(proto):
            for inner in graph.node:
                self.specialise(inner)
        references = [(at, each.ref_attr_name) for at, each in enumerate(proto.attribute) if each.ref_attr_name]
        for at, given in references:
            if given in self.attributes:
                name = proto.attribute[at].name
                proto.attribute[at].CopyFrom(self.attributes[given])
                proto.attribute[at].name = name
        delete(proto.attribute, [at for at, given in references if given not in self.attributes])


class _ProgramWriter:
    def __init__(self, document: OnnxDocument, request: RunRequest, whole: bool, inlines: bool) -> None:
        self._parsed, self._network, self._request = document.parsed, document.network, request
        self._copy = private_copy(document.parsed, document.defined)
        self._whole, self._inlines = whole, inlines
        self._left = MAX_INSTRUCTIONS
        nodes = self._network.nodes
        self._watched = self._holders({nodes[node].graph for node, _ in request.keep})
        inner = (node for graph in self._network.graphs[1:] for node in self._network.nodes_of(graph))
        self._random = self._holders({node.graph for node in inner if self._is_random(node)})

    def write(self) -> Program:
        network, wires, request = self._network, self._copy.wires, self._request
        missing = {wire: self._why_loose(site) for site, wire in self._copy.loose.items()}
        weights_folder = self._point_at_weights()
        constants = {}
        for node in self._parsed.constants:
            try:
                constants[wires[node, 0]] = self._constant(network.nodes[node])
            except ValueUnavailable as error:
                folder = f"{path.resolve().parent}{os.sep}" if (path := self._parsed.weights.path) else ""
                cause = str(error).removeprefix(f"{network.label}: ").replace(folder, "").rstrip(".")
                missing[wires[node, 0]] = f"it needs a constant that is not there ({cause})"
        self._detach_overridden()
        for body in self._copy.bodies:
            names = made_unique([proto.name for proto in body.proto.node], "node")
            for proto, name in zip(body.proto.node, names, strict=True):
                proto.name = name
        whole = self._in_one_piece() if self._whole else None
        for body in self._copy.bodies:
            # A stale annotation makes onnxruntime refuse the model, or compute with the wrong shape.
            body.proto.ClearField("value_info")
        # A body's input may have a stored default, which must not pass for the value that it was handed.
        handed = [use.source for graph in network.graphs[1:] for use in graph.inputs if use.source]
        kept = [*request.keep, *(ref for ref in handed if ref[0] in self._parsed.constants)]
        return Program(
            main=self._block(network.main, _Call((), {}, set())),
            constants=constants,
            missing=missing,
            feeds={wires[ref]: ref for ref in request.fed | request.overridden},
            keep={wires[ref]: Kept(ref, network.key(ref), *network.slot(ref).type) for ref in kept},
            functions=ModelProto(functions=self._copy.proto.functions).SerializeToString(),
            function_graphs=[graph.id for graph in network.graphs if graph.role == "function"],
            element_types=[ElementType(code, element_name(code), name) for code, name in NUMPY_NAMES.items()],
            weights_folder=weights_folder,
            memory=request.memory,
            whole=whole,
        )

    def _why_loose(self, site: UseSite) -> str:
        use, place = self._network.use(site), self._network.describe(site)
        if not use.candidates:
            return f"it depends on {place}, {use.name!r}, which nothing defines"
        keys = listed(repr(self._network.key(ref)) for ref in use.candidates)
        return f"it depends on {place}, where {use.name!r} is undecided between {keys}"

    def _point_at_weights(self) -> str:
        """Let the runtime read large tensors from where they lie. Returns the folder that locations start from."""
        weights, places = self._parsed.weights, []
        for tensor in filter(is_referenced, stored_tensors(self._copy.bodies)):
            try:
                span = weights.span(tensor)
            except ValueUnavailable:
                continue
            if span.length <= _EMBEDDED_UP_TO or span.content.is_in_memory:
                weights.embed(tensor)
            else:
                places.append((tensor, Path(self._request.lend(span.content)), span))
        folder = os.path.commonpath({path.parent for _, path, _ in places}) if places else ""
        for tensor, path, span in places:
            point_to(tensor, path.relative_to(folder).as_posix(), span.offset, span.length)
        return folder

    def _constant(self, node: Node) -> bytes:
        original, body = self._parsed.constants[node.id], self._copy.bodies[node.graph].proto
        if not isinstance(original, TensorProto):
            return numpy_helper.from_array(self._parsed.weights.array(original)).SerializeToString()
        if is_referenced(original):
            self._parsed.weights.span(original)
        if node.file_index is None:
            assert isinstance(body, GraphProto)
            tensor = copied(body.initializer[self._parsed.initializers[node.id][1]])
        else:
            tensor = copied(constant_of(body.node[node.file_index]))
        tensor.ClearField("name")
        return tensor.SerializeToString()

    def _detach_overridden(self) -> None:
        """Give the definition of each overridden tensor another wire, so that its readers get what is fed."""
        graph, fresh = self._copy.proto.graph, FreshNames(self._copy.wires.values() if self._request.overridden else ())
        for ref in sorted(self._request.overridden):
            node, wire = self._network.nodes[ref[0]], fresh.take("overridden")
            if node.file_index is not None:
                graph.node[node.file_index].output[ref[1]] = wire
            else:
                field, index = self._parsed.initializers[node.id]
                stored = getattr(graph, field)[index]
                (stored if field == "initializer" else stored.values).name = wire

    def _in_one_piece(self) -> bytes:
        proto, network = copied(self._copy.proto), self._network
        for ref in sorted(self._request.overridden):
            if (dtype := network.slot(ref).dtype) is None:
                raise GraphLensError(f"{network.label}: {network.key(ref)!r} has no known dtype, so only a run "
                                     "without optimisation can override it.")  # fmt: skip
            proto.graph.input.add(name=self._copy.wires[ref], type=tensor_type(dtype, network.slot(ref).shape))
            proto.ir_version = max(proto.ir_version, 4)
        return proto.SerializeToString()

    def _holders(self, graphs: set[int]) -> set[int]:
        """The nodes that hold or call any of these graphs, at any depth."""
        nodes, holders = self._network.nodes, dict[int, list[int]]()
        for node in nodes:
            for body in node.bodies:
                holders.setdefault(body, []).append(node.id)
        direct = (node for graph in graphs for node in holders.get(graph, ()))
        return reached(direct, lambda node: holders.get(nodes[node].graph, ()))

    def _needed(self) -> set[int]:
        """The nodes that lead to a kept tensor or, in a model that is also run in one piece, to an output."""
        network, overridden = self._network, self._request.overridden
        ends: list[TensorId] = [*self._request.keep, *(network.output_positions if self._whole else ())]
        return reached(
            {ref[0] for ref in ends if ref not in overridden} | self._watched,
            lambda node: (ref[0] for ref in network.needs(network.nodes[node]) if ref not in overridden),
        )

    def _block(self, graph: Graph, call: _Call, handed: int | None = None) -> Block:
        """`handed` is the number of values that the graph's node hands it."""
        network, body = self._network, self._copy.bodies[graph.id]
        nodes = [node for node in network.in_order(graph) if node.kind == "op"]
        if graph is network.main:
            needed = self._needed()
            nodes = [node for node in nodes if node.id in needed]
        self._left -= len(nodes) + 1
        if self._left < 0 or len(call.path) > MAX_CALL_DEPTH:
            raise GraphLensError(
                f"{network.label}: its functions are recursive, or expand to more than {MAX_INSTRUCTIONS:,} nodes or "
                f"{MAX_CALL_DEPTH} levels, so it cannot be run."
            )
        versions = self._parsed.opsets[graph.id] | (opsets(self._copy.proto) if self._inlines else {})
        header = ModelProto(
            ir_version=max(self._copy.proto.ir_version, 4),
            producer_name="graphlens",  # OpenVINO takes a model for ONNX only if it starts with three different fields.
            opset_import=[helper.make_opsetid(*entry) for entry in versions.items()],
        )
        inputs = [Port(wire) for wire in body.port_names("input")]
        for place, declared in enumerate(body.proto.input if isinstance(body.proto, GraphProto) else ()):
            container = None if (text := runtime_type(declared.type)).startswith("tensor") else text
            shape = (None,) * len(declared.type.tensor_type.shape.dim)
            inputs[place] = Port(declared.name, None, shape, container)
        if handed is not None and handed < len(inputs):  # Up to IR 3, a graph lists its initializers as inputs too.
            is_required = [network.nodes[use.possible_sources[0][0]].kind == "input" for use in graph.inputs]
            inputs = [port for port, required in zip(inputs, is_required, strict=True) if required]
        types = [network.slot(use.source).type if use.source else (None, None) for use in graph.outputs]
        outputs = [Port(wire, *type) for wire, type in zip(body.port_names("output"), types, strict=True)]
        return Block(graph.id, header.SerializeToString(), inputs, outputs, [self._instruction(n, call) for n in nodes])

    def _instruction(self, node: Node, call: _Call) -> Instruction:
        assert node.file_index is not None
        network = self._network
        proto = self._copy.bodies[node.graph].proto.node[node.file_index]
        if call.path:
            call.specialise(proto := copied(proto))
        captured = [self._copy.wires[ref] for ref in network.captures(node)] if node.bodies else []
        instruction = Instruction(
            path=(*call.path, node.id),
            title=node.title,
            domain=proto.domain,
            op=node.op,
            arguments=list(proto.input),
            reads=[wire for wire in (*proto.input, *captured) if wire and wire not in call.omitted],
            writes=list(proto.output),
            proto=proto.SerializeToString(),
            bodies=node.bodies,
            is_random=self._is_random(node) or node.id in self._random,
            float16_copies=self._float16_copies(node, proto),
        )
        if node.id in self._parsed.callees:
            self._add_callee(instruction, node, proto)
        elif self._is_control_flow(node, proto):
            handed = max(len(proto.input), 2) if node.op == "Loop" else len(proto.input) * (node.op == "Scan")
            bodies = (network.graphs[body] for body in node.bodies)
            instruction.control = node.op
            instruction.blocks = {body.role: self._block(body, call, handed) for body in bodies}
            instruction.scan = {each.name: list(each.ints) or [each.i] for each in proto.attribute}
            instruction.runs_whole = node.op != "If" and not (instruction.is_random or node.id in self._watched)
        return instruction

    def _is_random(self, node: Node) -> bool:
        return self._network.op_info(node).random or (node.op == "Dropout" and 2 in node.inputs)  # training_mode

    def _float16_copies(self, node: Node, proto: NodeProto) -> dict[str, tuple[str, bytes]]:
        copies = {}
        for slot, output in node.outputs.items():
            if output.dtype == "float16" and "" in self._parsed.opsets[node.graph]:
                wire = proto.output[slot]
                copy = copied(proto) if node.op in ("Cast", "CastLike") else helper.make_node("Identity", [wire], [""])
                copy.name, copy.output[0] = "", f"{wire} (copy)"
                copies[wire] = copy.output[0], copy.SerializeToString()
        return copies

    def _is_control_flow(self, node: Node, proto: NodeProto) -> bool:
        """Whether the worker can step through the node's subgraphs. Scan had other semantics in opset 8."""
        old_scan = node.op == "Scan" and self._parsed.opsets[node.graph].get("", 0) < 9
        roles = {self._network.graphs[body].role for body in node.bodies}
        return is_standard(proto) and not old_scan and _BODY_ROLES.get(node.op) == roles

    def _add_callee(self, instruction: Instruction, node: Node, proto: NodeProto) -> None:
        if (callee := self._parsed.callee(node)) is None:
            instruction.control = "undecided"
            return
        function = self._copy.bodies[callee].proto
        assert isinstance(function, FunctionProto)
        attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *proto.attribute)}
        passed = {parameter for parameter, argument in zip(function.input, proto.input, strict=False) if argument}
        call = _Call(instruction.path, attributes, set(function.input) - passed)
        instruction.control, instruction.blocks = "call", {"body": self._block(self._network.graphs[callee], call)}
