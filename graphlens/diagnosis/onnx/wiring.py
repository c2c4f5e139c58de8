"""A model's main graph as nodes that can be copied into another model."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from pathlib import Path

from onnx import ModelProto, NodeProto, TensorProto, version_converter

from ...files.content import Content, Span
from ...formats.onnx.attributes import constant_of
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.protos import bodies, copied, domain_of, function_id, opsets, schema_of, stored_tensors, subgraphs
from ...formats.onnx.renaming import private_copy
from ...formats.onnx.weights import Weights, entries, is_referenced
from ...graph.reach import reached
from ...model import LoadedModel

_HOME = "graphlens.model"
"""An external-data key that says which of the joined models holds a tensor's data."""


class NoExperiment(Exception):
    """The nodes of the two models cannot be mixed. The message says why."""


class Wiring:
    """A wire is a tensor's name in a private copy of the model, where no two tensors share one.

    `home` is the model's place among those that are joined, and `opset` the version to convert its operators to.
    """

    def __init__(self, model: LoadedModel, home: int, opset: int) -> None:
        document, network = model.document, model.network
        assert isinstance(document, OnnxDocument)
        copy = private_copy(document.parsed, document.defined)
        if copy.loose or copy.proto.graph.sparse_initializer:
            raise NoExperiment(f"{network.label} has sparse weights, or tensors without a certain source")
        self.model, self.network, self.weights, self.wires = model, network, document.parsed.weights, copy.wires
        self.refs = {wire: ref for ref, wire in copy.wires.items()}
        graph = copy.proto.graph
        order = (node.file_index for node in network.in_order(network.main))
        in_order = [copied(graph.node[index]) for index in order if index is not None]
        graph.ClearField("node")
        graph.node.extend(in_order)
        self.proto = _converted(copy.proto, opset, network.label)
        for tensor in filter(is_referenced, stored_tensors(bodies(self.proto))):
            tensor.external_data.add(key=_HOME, value=str(home))
        self.stored: dict[str, TensorProto] = {tensor.name: tensor for tensor in self.proto.graph.initializer}
        self.nodes: list[NodeProto] = []
        for node in self.proto.graph.node:
            if node.op_type == "Constant" and isinstance(value := constant_of(node), TensorProto):
                self.stored[node.output[0]] = value
            else:
                self.nodes.append(node)
        self.inputs = [port.name for port in self.proto.graph.input if port.name not in self.stored]
        self.outputs = [port.name for port in self.proto.graph.output]
        self._producers = {wire: at for at, node in enumerate(self.nodes) for wire in node.output if wire}
        known = {*self._producers, *self.stored, *self.inputs}
        self.reads = [[wire for wire in dict.fromkeys(mentions(node)) if wire in known] for node in self.nodes]
        self._readers: dict[str, list[int]] = defaultdict(list)
        self.fixed = set(self.stored)
        """The wires that the model's inputs do not reach."""
        for at, reads in enumerate(self.reads):
            for wire in reads:
                self._readers[wire].append(at)
            if self.fixed.issuperset(reads):
                self.fixed.update(self.nodes[at].output)
        self._functions = {function_id(function): function for function in self.proto.functions}
        self._digests: dict[str, str] = {}

    def producer(self, wire: str) -> NodeProto | None:
        return self.nodes[self._producers[wire]] if wire in self._producers else None

    def op(self, wire: str) -> str:
        return node.op_type if (node := self.producer(wire)) else ""

    def readers(self, wire: str) -> list[NodeProto]:
        return [self.nodes[at] for at in self._readers.get(wire, ())]

    def cone(self, wire: str, ends: Container[str]) -> list[int]:
        """The nodes that compute a wire from constants and `ends`, in order. The wire itself may be one of those."""

        def producers(wires: Sequence[str]) -> list[int]:
            return [self._producers[each] for each in wires if each in self._producers and each not in ends]

        return sorted(reached(producers([wire]), lambda at: producers(self.reads[at])))

    def signature(self, wire: str, cone: list[int], given: Callable[[str], object], with_constants: bool) -> object:
        """Equal for cones, of any model, that compute in the same way. `given` describes the wires that they read."""
        known: dict[str, object] = {}

        def of(each: str) -> object:
            if each in self.fixed and not with_constants:
                return "constant"
            return known[each] if each in known else self.digest(each) if each in self.stored else given(each)

        for at in cone:
            node = self.nodes[at]
            read = [each and of(each) for each in (*node.input, *(self.reads[at] if any(subgraphs(node)) else ()))]
            recipe = hashlib.sha256(repr((self._recipe(node), read)).encode()).digest()
            known.update((output, (recipe, slot)) for slot, output in enumerate(node.output))
        return of(wire)

    def description(self, node: NodeProto) -> str:
        """Equal for nodes, of any model, that have the same operator, attributes and constants."""
        return repr((self._recipe(node), [self.digest(wire) for wire in node.input if wire in self.stored]))

    def _recipe(self, node: NodeProto) -> object:
        attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
        function = self._functions.get((node.domain, node.op_type, node.overload))
        body = function and [(self._recipe(inner), inner.input, inner.output) for inner in function.node]
        return domain_of(node), node.op_type, attributes, body

    def digest(self, wire: str) -> str:
        """Equal for stored tensors, of any model, that hold the same."""
        if wire not in self._digests:
            array = self.weights.array(self.stored[wire])
            data = repr(array.tolist()).encode() if array.dtype.hasobject else array.reshape(-1).view("uint8").data
            self._digests[wire] = f"{array.dtype.name} {array.shape} {hashlib.sha256(data).hexdigest()}"
        return self._digests[wire]


class JoinedWeights(Weights):
    """For a model made from the nodes of several wirings. Each tensor's data stays in the file that it came from."""

    def __init__(self, homes: Sequence[Weights], label: str) -> None:
        super().__init__(Content(b"", label), None)
        self._homes = homes

    def pin(self, tensors: object) -> None:
        """Each home has done so."""

    def span(self, tensor: TensorProto) -> Span:
        return self._home(tensor).span(tensor)

    def is_found_from(self, tensor: TensorProto, folder: Path) -> bool:
        return False

    def is_stored_in(self, tensor: TensorProto, path: Path) -> bool:
        return self._home(tensor).is_stored_in(tensor, path)

    def _home(self, tensor: TensorProto) -> Weights:
        return self._homes[int(entries(tensor)[_HOME])]


def mentions(node: NodeProto) -> Iterator[str]:
    """The names that a node reads, and all that its subgraphs read or return."""
    yield from filter(None, node.input)
    for _, graph in subgraphs(node):
        yield from (port.name for port in graph.output)
        for inner in graph.node:
            yield from mentions(inner)


def standard_opset(model: LoadedModel) -> int:
    assert isinstance(model.document, OnnxDocument)
    return opsets(model.document.parsed.proto).get("", 1)


def _converted(proto: ModelProto, opset: int, label: str) -> ModelProto:
    old, new = opsets(proto), opsets(proto) | {"": opset}
    nodes = [node for body in bodies(proto) for node in body.proto.node]
    if old == new or all(_form(node, old) == _form(node, new) for node in nodes):
        return proto
    try:
        return version_converter.convert_version(proto, opset)
    except Exception as error:  # It raises several kinds, from C++.
        raise NoExperiment(f"onnx cannot convert {label} to the other model's opset, {opset}") from error


def _form(node: NodeProto, versions: dict[str, int]) -> object:
    """What decides how a node is read. Most new versions of an operator only take more dtypes."""
    schema = schema_of(node, versions)
    return schema and (len(schema.inputs), {n: str(each.default_value) for n, each in schema.attributes.items()})
