"""An ONNX model as nodes that can be copied into another."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, version_converter

from ...files.content import Content, Span
from ...formats.onnx.attributes import constant_of
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.protos import bodies, copied, opsets, schema_of, stored_tensors, subgraphs
from ...formats.onnx.renaming import private_copy
from ...formats.onnx.weights import Weights, entries, is_referenced
from ...graph.reach import reached
from ...model import LoadedModel

_HOME = "graphlens.model"
"""An external-data key that says which of the joined models holds a tensor's data."""


class CannotJoin(Exception):
    """The nodes of the two models cannot be put in one. The message says why."""


class SourceGraph:
    """A private copy of a model in which every tensor has a unique name, with the nodes of all its subgraphs in a list.

    `home` is the model's place among those that are joined, and `opset` the version to convert its operators to.
    """

    def __init__(self, model: LoadedModel, home: int, opset: int) -> None:
        document, network = model.document, model.network
        assert isinstance(document, OnnxDocument)
        copy = private_copy(document.parsed, document.defined)
        if copy.loose or copy.proto.graph.sparse_initializer:
            raise CannotJoin(f"{network.label} has sparse weights, or tensors without a certain source")
        self.network, self.weights, self.names = network, document.parsed.weights, copy.unique_names
        self.refs = {name: ref for ref, name in self.names.items()}
        graph = copy.proto.graph
        order = (node.file_index for node in network.in_order(network.main))
        in_order = [copied(graph.node[index]) for index in order if index is not None]
        graph.ClearField("node")
        graph.node.extend(in_order)
        self.proto = _converted(copy.proto, opset, network.label)
        for tensor in filter(is_referenced, stored_tensors(bodies(self.proto))):
            tensor.external_data.add(key=_HOME, value=str(home))
        self.stored: dict[str, TensorProto] = {}
        self.nodes: list[NodeProto] = []
        self._add(self.proto.graph)
        self._producers = {name: at for at, node in enumerate(self.nodes) for name in node.output if name}
        self.reads = [list(dict.fromkeys(free_names(node))) for node in self.nodes]

    def nodes_for(self, name: str, given: Container[str]) -> list[int]:
        """The places of the nodes that compute a tensor from constants and the `given` ones, in order."""

        def producers(names: Sequence[str]) -> list[int]:
            return [self._producers[each] for each in names if each in self._producers and each not in given]

        return sorted(reached(producers([name]), lambda at: producers(self.reads[at])))

    def _add(self, graph: GraphProto) -> None:
        self.stored |= {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and isinstance(value := constant_of(node), TensorProto):
                self.stored[node.output[0]] = value
            else:
                self.nodes.append(node)
                for _, inner in subgraphs(node):
                    self._add(inner)


class JoinedWeights(Weights):
    """For a model made from the nodes of several. Each tensor's data stays in the file that it came from."""

    def __init__(self, homes: dict[int, Weights], label: str) -> None:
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


def free_names(node: NodeProto) -> Iterator[str]:
    """The names that a node reads, and those that its subgraphs take from outside."""
    yield from filter(None, node.input)
    for _, graph in subgraphs(node):
        own = {port.name for port in graph.input} | {tensor.name for tensor in graph.initializer}
        own.update(*(inner.output for inner in graph.node))
        used = (*(name for inner in graph.node for name in free_names(inner)), *(port.name for port in graph.output))
        yield from (name for name in used if name not in own)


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
        raise CannotJoin(f"onnx cannot convert {label} to the other model's opset, {opset}") from error


def _form(node: NodeProto, versions: dict[str, int]) -> object:
    """What decides how a node is read. Most new versions of an operator only take more dtypes."""
    schema = schema_of(node, versions)
    return schema and (len(schema.inputs), {n: str(each.default_value) for n, each in schema.attributes.items()})
