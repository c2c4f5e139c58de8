"""The kernel's side: from an ONNX document to the program that a worker runs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ...errors import GraphLensError, ValueUnavailable
from ...execution.backend import RunRequest
from ...formats.onnx.attributes import constant_of
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.dtypes import NUMPY_NAMES, element_name, runtime_type, tensor_type
from ...formats.onnx.protos import copied, delete, is_standard, opsets, subgraphs
from ...formats.onnx.weights import is_referenced
from ...graph.records import Graph, Node, TensorId
from ...graph.types import is_array_type
from .program import REPLAY, Block, ElementType, Feed, Instruction, Kept, Port, Program
from .runnable import RunnableCopy, is_random
from .selection import Selection

MAX_INSTRUCTIONS = 2_000_000
MAX_CALL_DEPTH = 64
_BODY_ROLES = {"If": {"then_branch", "else_branch"}, "Loop": {"body"}, "Scan": {"body"}}

_copies: WeakKeyDictionary[OnnxDocument, RunnableCopy] = WeakKeyDictionary()
"""For the documents whose regions are replayed, so that each replay costs only as much as its region."""


def prepare(document: OnnxDocument, request: RunRequest, *, whole: bool = False, inlines: bool = False) -> Program:
    """The program for a request.

    `whole` is for a runtime that optimises: it adds the model in one piece, unless only a region is to run. A runtime
    that `inlines` functions reads them with the model's opset.
    """
    copy = _copies.get(document) if request.region else None
    if copy is None:
        copy = RunnableCopy(document)
    model = _whole_model(document, copy, request) if whole and not request.region else None
    copy.drop_annotations()
    if request.region:
        _copies[document] = copy
    for content in copy.weight_files:
        request.lend(content)
    return _ProgramWriter(document, copy, request, inlines).write(model)


def _whole_model(document: OnnxDocument, copy: RunnableCopy, request: RunRequest) -> bytes:
    """The model with an input for each overridden tensor, whose own definition gets another name."""
    proto, network = copied(copy.proto) if request.overridden else copy.proto, document.network
    for ref in sorted(request.overridden):
        node, (dtype, shape) = network.nodes[ref[0]], network.slot(ref).type
        if dtype is None:
            raise GraphLensError(f"{network.label}: {network.key(ref)!r} has no known dtype, so only a run "
                                 "without optimisation can override it.")  # fmt: skip
        if node.file_index is not None:
            proto.graph.node[node.file_index].output[ref[1]] = copy.second_name(ref)
        else:
            field, index = document.parsed.initializers[node.id]
            stored = getattr(proto.graph, field)[index]
            (stored if field == "initializer" else stored.values).name = copy.second_name(ref)
        proto.graph.input.add(name=copy.names[ref], type=tensor_type(dtype, shape))
        proto.ir_version = max(proto.ir_version, 4)
    return proto.SerializeToString()


class _Call(NamedTuple):
    """The calls around a block: their nodes, the last one's attributes, and the parameters that it left out."""

    path: tuple[int, ...]
    attributes: dict[str, AttributeProto]
    omitted: set[str]

    def specialise(self, proto: NodeProto) -> None:
        """Make a node of the function concrete for this call."""
        for slot, name in enumerate(proto.input):
            if name in self.omitted:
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
    def __init__(self, document: OnnxDocument, copy: RunnableCopy, request: RunRequest, inlines: bool) -> None:
        self._document, self._parsed, self._network = document, document.parsed, document.network
        self._copy, self._request, self._inlines = copy, request, inlines
        self._selection = Selection(self._network, copy, request)
        self._given = self._selection.given
        self._left = MAX_INSTRUCTIONS
        self._read: set[TensorId] = set()
        """The tensors that the blocks written so far may read."""

    def write(self, whole: bytes | None) -> Program:
        network, copy, request = self._network, self._copy, self._request
        outputs = [ref for use in network.main.outputs for ref in use.possible_sources] if whole else []
        main = self._block(network.main, _Call((), {}, set()), None if request.region else outputs)
        constants, missing = self._constants()
        # A body's input may have a stored default, which must not pass for the value that it was handed.
        handed = (use.source for graph in network.graphs[1:] for use in graph.inputs if use.source)
        kept = [*request.keep, *(() if request.region else (r for r in handed if r[0] in self._parsed.constants))]
        return Program(
            main=main,
            constants=constants,
            missing=copy.unbound | missing,
            feeds={copy.names[ref]: self._feed(ref) for ref in self._given},
            keep={self._computed_name(ref): Kept(ref, network.key(ref), *network.slot(ref).type) for ref in kept},
            functions=copy.functions if any(node.bodies for node in main.instructions) else b"",
            function_graphs=[graph for graphs in self._parsed.functions.values() for graph in graphs],
            element_types=[ElementType(code, element_name(code), name) for code, name in NUMPY_NAMES.items()],
            weights_folder=copy.weights_folder,
            memory=request.memory,
            whole=whole,
            is_region=request.region is not None,
        )

    def _computed_name(self, ref: TensorId) -> str:
        """The name under which a tensor is defined. If it is given, its readers keep its own name, and get the feed."""
        return self._copy.second_name(ref) if ref in self._given else self._copy.names[ref]

    def _feed(self, ref: TensorId) -> Feed:
        node, (dtype, shape) = self._network.nodes[ref[0]], self._network.slot(ref).type
        declared = None if is_array_type(dtype) else self._document.types.annotated().get(ref)
        container = runtime_type(declared) if dtype and declared else None
        return Feed(ref, shape, container, is_inner=node.graph != 0, is_constant=node.kind == "constant")

    def _constants(self) -> tuple[dict[str, bytes], dict[str, str]]:
        """The stored values that the program reads, and the reason for each tensor that should be there but is not."""
        network, constants, missing = self._network, {}, {}
        for ref in self._read - self._given:
            node, name = network.nodes[ref[0]], self._copy.names[ref]
            if node.kind == "input" and node.graph == 0:
                missing[name] = f"it depends on the input {network.key(ref)!r}, which was not fed"
            elif node.kind == "constant":
                try:
                    constants[name] = self._constant(node)
                except ValueUnavailable as error:
                    folder = f"{path.resolve().parent}{os.sep}" if (path := self._parsed.weights.path) else ""
                    cause = str(error).removeprefix(f"{network.label}: ").replace(folder, "").rstrip(".")
                    missing[name] = f"it needs a constant that is not there ({cause})"
        return constants, missing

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

    def _block(self, graph: Graph, call: _Call, ends: Iterable[TensorId] | None, handed: int | None = None) -> Block:
        """A graph's block, which computes `ends` and the tensors to keep. With None, only a region's nodes run.

        `handed` is the number of values that the graph's node hands it.
        """
        nodes = self._selection.nodes(graph, ends)
        self._left -= len(nodes) + 1
        if self._left < 0 or len(call.path) > MAX_CALL_DEPTH:
            raise GraphLensError(
                f"{self._network.label}: its functions are recursive, or expand to more than {MAX_INSTRUCTIONS:,} "
                f"nodes or {MAX_CALL_DEPTH} levels, so it cannot be run."
            )
        versions = self._parsed.opsets[graph.id] | (opsets(self._copy.proto) if self._inlines else {})
        header = ModelProto(
            ir_version=max(self._copy.proto.ir_version, 4),
            producer_name="graphlens",  # OpenVINO takes a model for ONNX only if it starts with three different fields.
            opset_import=[helper.make_opsetid(*entry) for entry in versions.items()],
        )
        inputs, outputs = ([], []) if ends is None else (self._inputs(graph, handed), self._outputs(graph))
        instructions = [self._instruction(n, call) if runs else self._replay(n, call) for n, runs in nodes]
        fed = [name for ref in self._selection.given_in(graph) if (name := self._copy.names[ref]) not in call.omitted]
        return Block(graph.id, header.SerializeToString(), inputs, outputs, instructions, fed)

    def _inputs(self, graph: Graph, handed: int | None) -> list[Port]:
        if graph is self._network.main:
            return []
        body, refs = self._copy.bodies[graph.id], [use.possible_sources[0] for use in graph.inputs]
        self._read.update(refs)
        ports = [Port(self._computed_name(ref)) for ref in refs]
        for place, declared in enumerate(body.proto.input if isinstance(body.proto, GraphProto) else ()):
            container = None if (text := runtime_type(declared.type)).startswith("tensor") else text
            ports[place] = Port(ports[place].name, None, (None,) * len(declared.type.tensor_type.shape.dim), container)
        if handed is not None and handed < len(ports):  # Up to IR 3, a graph lists its initializers as inputs too.
            return [port for port, ref in zip(ports, refs, strict=True) if self._network.nodes[ref[0]].kind == "input"]
        return ports

    def _outputs(self, graph: Graph) -> list[Port]:
        self._read.update(use.source for use in graph.outputs if use.source)
        types = [self._network.slot(use.source).type if use.source else (None, None) for use in graph.outputs]
        names = self._copy.bodies[graph.id].port_names("output")
        return [Port(name, *type) for name, type in zip(names, types, strict=True)]

    def _body(self, graph: int, call: _Call, handed: int | None = None) -> Block:
        body = self._network.graphs[graph]
        return self._block(body, call, [ref for use in body.outputs for ref in use.possible_sources], handed)

    def _proto(self, node: Node, call: _Call) -> NodeProto:
        """The node as this call runs it."""
        assert node.file_index is not None
        proto = self._copy.bodies[node.graph].proto.node[node.file_index]
        given = [ref for ref in node.refs if ref in self._given] if self._given else []
        if call.path or given:
            call.specialise(proto := copied(proto))
        for ref in given:
            proto.output[ref[1]] = self._copy.second_name(ref)
        return proto

    def _instruction(self, node: Node, call: _Call) -> Instruction:
        network, proto = self._network, self._proto(node, call)
        captured = network.captures(node) if node.bodies else []
        self._read.update(captured, (use.source for use in node.inputs.values() if use.source))
        reads = (*proto.input, *(self._copy.names[ref] for ref in captured))
        instruction = Instruction(
            path=(*call.path, node.id),
            title=node.title,
            domain=proto.domain,
            op=node.op,
            arguments=list(proto.input),
            reads=[name for name in reads if name and name not in call.omitted],
            writes=list(proto.output),
            proto=proto.SerializeToString(),
            bodies=node.bodies,
            is_watched=node.id in self._selection.watched,
            is_random=is_random(network, node) or node.id in self._copy.random_holders,
            float16_copies=self._float16_copies(node, proto),
        )
        if node.id in self._parsed.callees:
            callee = self._parsed.callee(node)
            instruction.control = "undecided" if callee is None else "call"
            if callee is not None:
                instruction.blocks = {"body": self._body(callee, self._call(node, proto, callee, call))}
        elif self._is_control_flow(node, proto):
            handed = max(len(proto.input), 2) if node.op == "Loop" else len(proto.input) * (node.op == "Scan")
            instruction.control = node.op
            instruction.blocks = {network.graphs[body].role: self._body(body, call, handed) for body in node.bodies}
            instruction.scan = {each.name: list(each.ints) or [each.i] for each in proto.attribute}
        elif node.id in self._selection.overridden_inside:
            raise GraphLensError(f"{network.label}: no tensor inside {node.title} can be given a value while it runs.")
        return instruction

    def _replay(self, node: Node, call: _Call) -> Instruction:
        """For a node that does not run, but has nodes of the region in its subgraphs or its function."""
        is_call = node.id in self._parsed.callees
        if not is_call:
            blocks = {str(body): self._block(self._network.graphs[body], call, None) for body in node.bodies}
        elif (callee := self._parsed.callee(node)) is not None:
            inner = self._call(node, self._proto(node, call), callee, call)
            blocks = {"body": self._block(self._network.graphs[callee], inner, None)}
        else:
            blocks = {}
        reads = [name for block in blocks.values() for name in block.last_read]
        path, op = (*call.path, node.id), "call" if is_call else node.op
        return Instruction(
            path, node.title, "", op, [], reads, [], b"", REPLAY, blocks, bodies=node.bodies, is_watched=True
        )

    def _call(self, node: Node, proto: NodeProto, callee: int, outer: _Call) -> _Call:
        function = self._copy.bodies[callee].proto
        assert isinstance(function, FunctionProto)
        attributes = {attribute.name: attribute for attribute in (*function.attribute_proto, *proto.attribute)}
        passed = {parameter for parameter, argument in zip(function.input, proto.input, strict=False) if argument}
        return _Call((*outer.path, node.id), attributes, set(function.input) - passed)

    def _float16_copies(self, node: Node, proto: NodeProto) -> dict[str, tuple[str, bytes]]:
        copies = {}
        for slot, output in node.outputs.items():
            is_output = (node.id, slot) in self._network.output_positions and not self._request.region
            if output.dtype == "float16" and not is_output and "" in self._parsed.opsets[node.graph]:
                name = proto.output[slot]
                # Not Identity: it has a float16 kernel, and such a reader makes onnxruntime round for its neighbours.
                copy = copied(proto) if node.op in ("Cast", "CastLike") else helper.make_node("Sum", [name], [""])
                copy.name, copy.output[0] = "", f"{name} (copy)"
                copies[name] = copy.output[0], copy.SerializeToString()
        return copies

    def _is_control_flow(self, node: Node, proto: NodeProto) -> bool:
        """Whether the worker can step through the node's subgraphs. Scan had other semantics in opset 8."""
        old_scan = node.op == "Scan" and self._parsed.opsets[node.graph].get("", 0) < 9
        roles = {self._network.graphs[body].role for body in node.bodies}
        return is_standard(proto) and not old_scan and _BODY_ROLES.get(node.op) == roles
