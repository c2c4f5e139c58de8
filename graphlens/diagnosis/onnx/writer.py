"""Models made from the cones of a and b: with a choice for each cut, or with a switch that chooses in each run."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Container, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.dtypes import tensor_type
from ...formats.onnx.protos import copied, function_id, opsets, subgraphs
from ...graph.fresh import FreshNames, made_unique
from ...graph.records import Quantization
from ...graph.types import is_array_type
from ...model import LoadedModel
from .cuts import DEQUANTIZE, QUANTIZE, A, B, Cut, Cuts
from .wiring import JoinedWeights, mentions


class Switch(NamedTuple):
    """The numbers of the flags that choose b's cone for a cut, or else a's cone with some of b's weights."""

    whole: int
    weights_only: int | None = None
    weights: Mapping[str, str] = {}
    """b's wires for those weights, by a's."""


def mended(cuts: Cuts, restored: Container[Cut], label: str) -> LoadedModel:
    """b with a's cones for some cuts. Its inputs and outputs are b's, as are its names wherever b has the tensor."""
    writer, b = _Writer(cuts), cuts.wirings[B]
    for cut in cuts.inputs:
        writer.scope.values[cut, B] = cut.wires[B]
    for cut in cuts.in_order:
        side = A if cut in restored else B
        writer.scope.values[cut, side] = writer.cone(cut, side)
    for cut, wire in zip(cuts.outputs, cuts.output_wires, strict=True):
        writer.give(wire, writer.read(cut, B, wire))
    inputs = [port for port in b.proto.graph.input if port.name in b.inputs]
    return writer.model(inputs, [port for port in b.proto.graph.output if port.name in cuts.output_wires], label)


def part(cuts: Cuts, chosen: Sequence[Cut], side: int, label: str) -> tuple[LoadedModel, list[Cut], list[Cut]]:
    """One model's cones for some cuts, with the cuts that are its inputs and its outputs. Those have a's dtypes."""
    writer = _Writer(cuts)
    read = list(dict.fromkeys(source for cut in chosen for sources in cut.sources for source in sources.values()))
    inputs, outputs = [cut for cut in read if cut not in chosen], [cut for cut in chosen if cut not in read]
    for number, cut in enumerate(inputs):
        writer.scope.values[cut, A] = writer.names.take(f"input_{number}")
    ports = [writer.port(cut, ranked=True) for cut in inputs]
    for cut in chosen:
        writer.scope.values[cut, side] = writer.cone(cut, side)
    return writer.model(ports, [writer.port(cut, ranked=True) for cut in outputs], label), inputs, outputs


def switched(cuts: Cuts, switches: Mapping[Cut, Switch], strict: bool, label: str) -> LoadedModel:
    """A model that takes a's inputs and last a vector of booleans, and gives a's outputs when all of those are false.

    With `strict`, float16 values are really rounded on their way into and out of each of b's cones.
    """
    writer = _Writer(cuts, strict)
    flags = writer.names.take("switches")

    def choice(number: int, cut: Cut, on: Callable[[], str], off: Callable[[], str]) -> str:
        flag = writer.node("Gather", [flags, writer.constant(np.array(number, np.int64))])
        return writer.node("If", [flag], then_branch=writer.branch(cut, on), else_branch=writer.branch(cut, off))

    def value(cut: Cut) -> str:
        if cut not in switches:
            return writer.cone(cut, A)
        whole, weights_only, weights = switches[cut]

        def of_b() -> str:
            writer.scope.values[cut, B] = writer.rounded(writer.cone(cut, B), cut.dtypes[B])
            return writer.value(cut, A)

        def of_a() -> str:
            if weights_only is None:
                return writer.cone(cut, A)
            return choice(weights_only, cut, lambda: writer.cone(cut, A, weights), lambda: writer.cone(cut, A))

        return choice(whole, cut, of_b, of_a)

    for cut in cuts.inputs:
        writer.scope.values[cut, A] = writer.names.take(cut.wires[A])
    ports = [writer.port(cut) for cut in cuts.inputs]
    for cut in cuts.in_order:
        writer.scope.values[cut, A] = value(cut)
    ports.append(helper.make_tensor_value_info(flags, TensorProto.BOOL, [None]))
    return writer.model(ports, [writer.port(cut, own_name=True) for cut in cuts.outputs], label)


class _Scope:
    """The graph being written, or a branch in it, and the names of what has been computed there."""

    def __init__(self, outer: _Scope | None = None) -> None:
        self.nodes: list[NodeProto] = []
        self.is_main = outer is None
        self.values: MutableMapping[tuple[Cut, int], str] = ChainMap({}, outer.values) if outer else {}
        """A cut's value, in a's dtype or in b's."""
        self.copied: dict[tuple[int, str], str] = {}
        """The results of the nodes that were copied, by model and wire."""


class _Writer:
    def __init__(self, cuts: Cuts, strict: bool = False) -> None:
        self._cuts, self._strict, self.scope = cuts, strict, _Scope()
        self.names = FreshNames(cuts.wirings[B].refs)
        self._unused = set(cuts.wirings[B].refs).difference(cuts.wirings[B].inputs)
        """b's names are kept for b's tensors."""
        self._stored: dict[tuple[int, str], TensorProto] = {}
        self._own_opsets: dict[str, int] = {}
        self._functions = {function_id(function): function for function in cuts.wirings[B].proto.functions}
        clashes = any(self._functions.get(function_id(f), f) != f for f in cuts.wirings[A].proto.functions)
        self._renamed = {function_id(function) for function in cuts.wirings[A].proto.functions if clashes}

    def cone(self, cut: Cut, side: int, weights: Mapping[str, str] | None = None) -> str:
        """Write one model's nodes for a cut. a's may read some of b's weights in place of their own."""
        wiring, done = self._cuts.wirings[side], self.scope.copied
        for left, right in (weights or {}).items():
            done[A, left] = self._weight(left, right)

        def name(wire: str) -> str:
            if wire in cut.sources[side]:
                return self.read(cut.sources[side][wire], side, wire)
            return done.get((side, wire)) or self._constant_of(side, wire)

        for at in cut.cones[side]:
            if (side, next(filter(None, wiring.nodes[at].output))) in done:
                continue
            node, names = copied(wiring.nodes[at]), {wire: name(wire) for wire in wiring.reads[at]}
            for wire in filter(None, node.output):
                own = wire if side == B else cut.wires[B] if wire == cut.wires[A] and not cut.converts else None
                done[side, wire] = names[wire] = self._name(own, wire)
            self._rename(node, names, side)
            self.scope.nodes.append(node)
        return name(cut.wires[side])

    def read(self, cut: Cut, side: int, wire: str) -> str:
        """A cut's value as the readers of one of its wires get it. b's other wires for it have a's dtype."""
        return self.value(cut, side if not cut.converts or wire == cut.wires[side] else A)

    def value(self, cut: Cut, side: int) -> str:
        """A cut's value in one model's dtype."""
        values = self.scope.values
        if (cut, side) not in values:
            name = values[cut, 1 - side]
            if cut.converts:
                result = self._name(cut.wires[B] if side == B else None, cut.wires[A])
                name = self._converted(name, cut.dtypes[1 - side], cut.dtypes[side], cut.quantization, result)
            values[cut, side] = self.rounded(name, cut.dtypes[side]) if cut.converts else name
        return values[cut, side]

    def rounded(self, name: str, dtype: str | None) -> str:
        """onnxruntime's CPU provider keeps float16 chains in float32, but not through an Identity."""
        return self.node("Identity", [name]) if self._strict and dtype == "float16" else name

    def give(self, name: str, value: str) -> None:
        if name != value:
            self.scope.nodes.append(helper.make_node("Identity", [value], [name]))

    def node(self, op: str, inputs: list[str], result: str = "", **attributes: Any) -> str:
        self.scope.nodes.append(helper.make_node(op, inputs, [result or self.names.take(op)], **attributes))
        return self.scope.nodes[-1].output[0]

    def constant(self, array: np.ndarray) -> str:
        name = self.names.take("constant")
        self._stored[-1, name] = numpy_helper.from_array(array, name)
        return name

    def branch(self, cut: Cut, write: Callable[[], str]) -> GraphProto:
        outer, self.scope = self.scope, _Scope(self.scope)
        name = write()
        if not any(name in node.output for node in self.scope.nodes):
            name = self.node("Identity", [name])
        nodes, self.scope = self.scope.nodes, outer
        return helper.make_graph(nodes, "branch", [], [ValueInfoProto(name=name, type=self._type(cut))])

    def port(self, cut: Cut, *, ranked: bool = False, own_name: bool = False) -> ValueInfoProto:
        name = self.value(cut, A)
        return ValueInfoProto(name=self.node("Identity", [name]) if own_name else name, type=self._type(cut, ranked))

    def model(self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto], label: str) -> LoadedModel:
        a, b = self._cuts.wirings
        needed, nodes = {port.name for port in outputs}, []
        for node in reversed(self.scope.nodes):
            if not needed.isdisjoint(node.output):
                nodes.append(node)
                needed.update(mentions(node))
        for node, name in zip(nodes, made_unique([node.name for node in nodes], "node"), strict=True):
            node.name = node.name and name
        stored = [tensor for tensor in self._stored.values() if tensor.name in needed]
        versions = self._own_opsets | opsets(a.proto) | opsets(b.proto) | {"": self._cuts.opset}
        proto = ModelProto(
            ir_version=max(a.proto.ir_version, b.proto.ir_version, 4),
            producer_name="graphlens",
            opset_import=[helper.make_opsetid(*entry) for entry in versions.items()],
            graph=helper.make_graph(nodes[::-1], b.proto.graph.name or "main", inputs, outputs, stored),
            metadata_props=b.proto.metadata_props,
            functions=b.proto.functions,
        )
        for function in (
            each for each in a.proto.functions if self._renamed or function_id(each) not in self._functions
        ):
            proto.functions.append(function)
            proto.functions[-1].name += "_a" * bool(self._renamed)
            for node in proto.functions[-1].node:
                self._rename(node, None, A)
        document = OnnxDocument(proto, JoinedWeights([a.weights, b.weights], label), label)
        return LoadedModel(b.model.format, document, workers=b.model.workers)

    def _type(self, cut: Cut, ranked: bool = False) -> TypeProto:
        if is_array_type(dtype := cut.dtypes[A]):
            return tensor_type(dtype, self._cuts.shape(A, cut.wires[A]) if ranked else None)
        a = self._cuts.wirings[A]
        return next(port.type for port in a.proto.graph.output if port.name == cut.wires[A])

    def _name(self, own: str | None, stem: str) -> str:
        if own in self._unused and self.scope.is_main:
            self._unused.remove(own)
            return own
        return self.names.take(stem)

    def _constant_of(self, side: int, wire: str) -> str:
        if (side, wire) not in self._stored:
            tensor = self._stored[side, wire] = copied(self._cuts.wirings[side].stored[wire])
            tensor.name = wire if side == B else self.names.take(wire)
        return self._stored[side, wire].name

    def _weight(self, left: str, right: str) -> str:
        cuts, result = self._cuts, self.names.take(left)
        dtypes = cuts.dtype(B, right), cuts.dtype(A, left)
        return self._converted(self._constant_of(B, right), *dtypes, cuts.quantization(right), result)

    def _converted(self, name: str, old: Any, new: Any, quantization: Quantization | None, result: str) -> str:
        def cast(name: str, dtype: str, result: str = "") -> str:
            return self.node("Cast", [name], result, to=tensor_type(dtype, None).tensor_type.elem_type)

        if quantization is None:
            return cast(name, new, result)
        stored = old if "int" in old else new
        scale, zero = np.array(quantization.scale, np.float32), np.array(quantization.zero_point or 0, stored)
        parameters = [self.constant(each.squeeze()) for each in (scale, np.broadcast_to(zero, scale.shape))]
        axis: dict[str, Any] = {"axis": quantization.axis} if scale.size > 1 else {}
        if axis and self._cuts.opset < 13:  # The standard operators have no axis before that.
            axis["domain"] = "com.microsoft"
            self._own_opsets["com.microsoft"] = 1
        if stored == new:
            return self.node(
                QUANTIZE, [name if old == "float32" else cast(name, "float32"), *parameters], result, **axis
            )
        real = self.node(DEQUANTIZE, [name, *parameters], result if new == "float32" else "", **axis)
        return real if new == "float32" else cast(real, new, result)

    def _rename(self, node: NodeProto, names: dict[str, str] | None, side: int) -> None:
        """Give a copied node its new wires, and whatever its subgraphs define new names. Without `names`, keep them."""
        if side == A and (node.domain, node.op_type, node.overload) in self._renamed:
            node.op_type += "_a"
        for _, graph in subgraphs(node):
            if names is not None:
                ports: list[Any] = [*graph.input, *graph.initializer]
                for wire in (*(port.name for port in ports), *(wire for inner in graph.node for wire in inner.output)):
                    names[wire] = wire and self.names.take(wire)
                for port in (*ports, *graph.output):
                    port.name = names[port.name]
                graph.ClearField("value_info")
            for inner in graph.node:
                self._rename(inner, names, side)
        if names is not None:
            node.input[:], node.output[:] = (
                [wire and names[wire] for wire in each] for each in (node.input, node.output)
            )
