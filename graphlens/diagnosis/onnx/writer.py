"""Copying regions of two ONNX models into one, with conversions where they hold a cut in different ways."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, MutableMapping
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from ...comparison.numerics.layouts import Layout
from ...comparison.regions.cuts import A, B, Cut
from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.dtypes import tensor_type
from ...formats.onnx.protos import copied, function_id, opsets, subgraphs
from ...graph.fresh import FreshNames, made_unique
from ...graph.grouping import grouped
from ...graph.records import Quantization, TensorId
from ...graph.types import is_array_type
from ...model import LoadedModel
from ..subjects import Subjects
from .graph import CannotJoin, JoinedWeights, SourceGraph, free_names, standard_opset


class _Scope:
    """A graph that is being written, and the names of what has been computed there or around it."""

    def __init__(self, outer: _Scope | None = None) -> None:
        self.nodes: list[NodeProto] = []
        self.is_main = outer is None
        self.values: MutableMapping[tuple[Cut, int], str] = ChainMap({}, outer.values) if outer else {}
        """A cut's value, as a's tensor holds it or as b's does."""
        self.copied: dict[tuple[int, str], str] = {}
        """The results of the nodes that were copied, by model and unique name."""


class Writer:
    """Copies regions of the models on some `sides`. `choose` writes whatever is to compute a cut."""

    choose: Callable[[Cut], None]

    def __init__(self, subjects: Subjects, sides: Collection[int], is_strict: bool = False) -> None:
        self._subjects, self._alignment, self._is_strict, self.scope = subjects, subjects.alignment, is_strict, _Scope()
        self._opset = max(standard_opset(subjects.models[side]) for side in sides)
        self.graphs = {side: SourceGraph(subjects.models[side], side, self._opset) for side in sorted(sides)}
        self._last = self.graphs[max(sides)]
        """b, unless only a is copied. Its names and functions are kept."""
        self.names, self._unused = FreshNames(self._last.refs), set(self._last.refs)
        useful = self._alignment.before(self._alignment.outputs)
        self._by_graph = grouped((cut for cut in self._alignment.pairs if cut in useful), self._alignment.graph)
        self._stored: dict[tuple[int, str], TensorProto] = {}
        self._own_opsets: dict[str, int] = {}
        self._functions = {function_id(function): function for function in self._last.proto.functions}
        self._others = [] if self.graphs.get(A, self._last) is self._last else list(self.graphs[A].proto.functions)
        clashes = any(self._functions.get(function_id(function), function) != function for function in self._others)
        self._renamed = {function_id(function) for function in self._others if clashes}

    def is_in_function(self, cut: Cut) -> bool:
        network = self._alignment.networks[A]
        graph = network.graph_of(cut.refs[A])
        while parent := network.parent(graph):
            graph = parent
        return graph is not network.main

    def take_inputs(self, side: int) -> list[ValueInfoProto]:
        """Make one model's inputs those of the new one."""
        source, ends = self.graphs[side], self._alignment.ends[side]
        declared, ports = {port.name: port for port in source.proto.graph.input}, []
        for ref in source.network.required_inputs:
            cut = ends.get(ref)
            if cut is None or (cut := cut.rounds or cut).layout != Layout():
                raise CannotJoin(f"the input {source.network.key(ref)!r} has no counterpart of the same layout")
            name = self._name(source.names[ref] if side == B else None, source.names[ref])
            ports.append(ValueInfoProto(name=name, type=declared[source.names[ref]].type))
            self.scope.values[cut, side] = name
        if self._subjects.samples.feed(0).keys() - self._alignment.networks[A].required_inputs:
            raise CannotJoin("an input that has a default was given")
        return ports

    def write_graph(self, graph: int) -> None:
        """Compute the cuts in one of a's graphs."""
        for cut in self._by_graph.get(graph, ()):
            if cut.layout != Layout():
                raise CannotJoin("an output has another layout")
            self.choose(cut)

    def compute(self, cut: Cut, side: int, weights: Mapping[TensorId, tuple[TensorId, Layout]] | None = None) -> None:
        """Write one model's region for a cut. a's may read some of b's weights in place of its own."""
        source = self.graphs[side]
        given = {source.names[ref]: (each, ref) for ref, each in self._alignment.pairs[cut].sources[side].items()}
        replaced = {source.names[left]: self._weight(left, *right) for left, right in (weights or {}).items()}

        def known(name: str) -> str:
            return replaced.get(name) or self.read(given[name][0], side, given[name][1])

        own = self.graphs[B].names[cut.refs[B]] if B in self.graphs and not cut.converts else None
        name = self._copy(side, source.names[cut.refs[side]], given.keys() | replaced, known, own)
        self.scope.values[cut, side] = self._rounded(name, cut.dtypes[side]) if side == B else name

    def read(self, cut: Cut, side: int, ref: TensorId) -> str:
        """A cut's value as the readers of one of its tensors get it. b's copies have a's dtype."""
        return self.value(cut, side if ref == cut.refs[side] else A)

    def value(self, cut: Cut, side: int) -> str:
        """A cut's value as one model holds it."""
        values = self.scope.values
        if (cut, side) not in values:
            if (name := values.get((cut, 1 - side))) is None:
                raise CannotJoin("a region reads an input that the other model lacks")
            if cut.converts:
                own = self.graphs[B].names[cut.refs[B]] if side == B else None
                old, new = ((cut.dtypes[each], cut.quantizations[each]) for each in (1 - side, side))
                name = self._rounded(self._converted(name, old, new, self._name(own, name)), cut.dtypes[side])
            values[cut, side] = name
        return values[cut, side]

    def node(self, op: str, inputs: list[str], result: str = "", **attributes: Any) -> str:
        self.scope.nodes.append(helper.make_node(op, inputs, [result or self.names.take(op)], **attributes))
        return self.scope.nodes[-1].output[0]

    def constant(self, array: np.ndarray) -> str:
        name = self.names.take("constant")
        self._stored[-1, name] = numpy_helper.from_array(array, name)
        return name

    def branch(self, cut: Cut, write: Callable[[], object]) -> GraphProto:
        """A subgraph in which `write` computes a cut, and that gives it as a holds it."""
        self.scope = _Scope(outer := self.scope)
        write()
        output = self.port(cut, A, is_copied=not any(self.value(cut, A) in node.output for node in self.scope.nodes))
        nodes, self.scope = self.scope.nodes, outer
        return helper.make_graph(nodes, "branch", [], [output])

    def port(self, cut: Cut, side: int, *, is_ranked: bool = False, is_copied: bool = False) -> ValueInfoProto:
        name = self.value(cut, side)
        return ValueInfoProto(
            name=self.node("Identity", [name]) if is_copied else name, type=self._type(cut, side, is_ranked)
        )

    def model(
        self,
        inputs: list[ValueInfoProto],
        outputs: list[ValueInfoProto],
        label: str,
        finish: Callable[[ModelProto], None] | None = None,
    ) -> LoadedModel:
        nodes, needed = _needed(self.scope.nodes, outputs)
        stored = [tensor for tensor in self._stored.values() if tensor.name in needed]
        protos, last = [each.proto for each in self.graphs.values()], self._last.proto
        versions = self._own_opsets | opsets(protos[0]) | opsets(last) | {"": self._opset}
        proto = ModelProto(
            ir_version=max(4, *(each.ir_version for each in protos)),
            producer_name="graphlens",
            opset_import=[helper.make_opsetid(*entry) for entry in versions.items()],
            graph=helper.make_graph(nodes, last.graph.name or "main", inputs, outputs, stored),
            metadata_props=last.metadata_props,
            functions=last.functions,
        )
        for function in (each for each in self._others if self._renamed or function_id(each) not in self._functions):
            proto.functions.append(function)
            proto.functions[-1].name += "_a" * bool(self._renamed)
            for node in proto.functions[-1].node:
                self._rename(node, None, A)
        if finish:
            finish(proto)
        weights = JoinedWeights({side: each.weights for side, each in self.graphs.items()}, label)
        model = self._subjects.models[max(self.graphs)]
        return LoadedModel(model.format, OnnxDocument(proto, weights, label), workers=model.workers)

    def _copy(
        self, side: int, result: str, given: Collection[str], known: Callable[[str], str], own: str | None
    ) -> str:
        """Copy the nodes that compute a tensor from the `given` ones. It gets b's `own` name, if that is free."""
        source, done = self.graphs[side], self.scope.copied

        def name(each: str) -> str:
            return known(each) if each in given else done.get((side, each)) or self._constant_of(side, each)

        for at in source.nodes_for(result, given):
            if (side, next(filter(None, source.nodes[at].output))) in done:
                continue
            node, names = copied(source.nodes[at]), {each: name(each) for each in source.reads[at]}
            bodies = self._divided_bodies(side, node)
            for each in filter(None, node.output):
                done[side, each] = names[each] = self._name(
                    each if source is self._last else own if each == result else None, each
                )
            self._rename(node, names, side)
            for role, graph in subgraphs(node):
                graph.CopyFrom(bodies.get(role, graph))
            self.scope.nodes.append(node)
        return name(result)

    def _divided_bodies(self, side: int, node: NodeProto) -> dict[str, GraphProto]:
        """A node's subgraphs that have regions of their own, written anew with the same choices as the main graph."""
        source, ends, found = self.graphs[side], self._alignment.ends[side], {}
        ref = source.refs.get(next(filter(None, node.output))) if any(subgraphs(node)) else None
        graphs = (
            {
                source.network.graphs[body].role: source.network.graphs[body]
                for body in source.network.nodes[ref[0]].bodies
            }
            if ref
            else {}
        )
        in_a = {(mine, theirs)[side]: mine for mine, theirs in self._alignment.bodies.items()}
        for role, proto in subgraphs(node):
            if role in graphs and (graph := graphs[role]).id in in_a:
                self.scope, outer = _Scope(self.scope), self.scope
                inputs = [ValueInfoProto(name=self.names.take(port.name), type=port.type) for port in proto.input]
                for port, use in zip(inputs, graph.inputs, strict=True):
                    assert use.source
                    self.scope.values[ends[use.source].rounds or ends[use.source], side] = port.name
                self.write_graph(in_a[graph.id])
                results = (
                    self.node("Identity", [self.read(ends[u.source], side, u.source)])
                    for u in graph.outputs
                    if u.source
                )
                outputs = [
                    ValueInfoProto(name=name, type=port.type) for name, port in zip(results, proto.output, strict=True)
                ]
                found[role] = helper.make_graph(_needed(self.scope.nodes, outputs)[0], proto.name, inputs, outputs)
                self.scope = outer
        return found

    def _rounded(self, name: str, dtype: str | None) -> str:
        """onnxruntime's CPU provider keeps float16 chains in float32, but not through an Identity."""
        return self.node("Identity", [name]) if self._is_strict and dtype == "float16" else name

    def _type(self, cut: Cut, side: int, is_ranked: bool) -> TypeProto:
        """With the declared shape where there is one, so that an optimiser sees a part as it does in the model."""
        source, model = self.graphs[side], (self._subjects.matching.a, self._subjects.matching.b)[side]
        if is_array_type(dtype := cut.dtypes[side]):
            declared = source.network.slot(cut.refs[side]).shape
            return tensor_type(
                dtype, (model.shape(cut.refs[side]) if declared is None else declared) if is_ranked else None
            )
        return next(port.type for port in source.proto.graph.output if port.name == source.names[cut.refs[side]])

    def _name(self, own: str | None, stem: str) -> str:
        if own in self._unused and self.scope.is_main:
            self._unused.remove(own)
            return own
        return self.names.take(stem)

    def _constant_of(self, side: int, name: str) -> str:
        if (side, name) not in self._stored:
            if name not in (source := self.graphs[side]).stored:
                raise CannotJoin("a region reads an input that the other model lacks")
            tensor = self._stored[side, name] = copied(source.stored[name])
            tensor.name = name if source is self._last else self.names.take(name)
        return self._stored[side, name].name

    def _weight(self, left: TensorId, right: TensorId, layout: Layout) -> str:
        """b's weight, as a holds its own."""
        a, b = self._subjects.matching.a, self._subjects.matching.b
        if (quantization := b.quantization(right)) and not quantization.scale:
            raise CannotJoin("a weight is quantised by blocks")
        name = self._copy(B, self.graphs[B].names[right], (), str, None)
        name = self._converted(name, (b.type(right)[0], quantization), (a.type(left)[0], None), self.names.take(name))
        return self.node("Transpose", [name], perm=np.argsort(layout.order).tolist()) if layout.order else name

    def _converted(
        self, name: str, old: tuple[Any, Quantization | None], new: tuple[Any, Quantization | None], result: str
    ) -> str:
        """From one dtype and quantisation to another."""

        def linear(op: str, name: str, dtype: str, quantization: Quantization, result: str) -> str:
            scale, zero = np.array(quantization.scale, np.float32), np.array(quantization.zero_point or 0, dtype)
            parameters = [self.constant(each.squeeze()) for each in (scale, np.broadcast_to(zero, scale.shape))]
            attributes: dict[str, Any] = {"axis": quantization.axis} if scale.size > 1 else {}
            if (attributes and self._opset < 13) or (dtype.endswith("16") and self._opset < 21):
                attributes["domain"] = "com.microsoft"  # The standard operators learnt those later.
                self._own_opsets["com.microsoft"] = 1
            return self.node(op, [name, *parameters], result, **attributes)

        dtype, real = "float32" if old[1] else old[0], "float32" if new[1] else new[0]
        if old[1]:
            name = linear("DequantizeLinear", name, old[0], old[1], "" if new[1] or dtype != real else result)
        if dtype != real or not (old[1] or new[1]):
            name = self.node("Cast", [name], "" if new[1] else result, to=tensor_type(real, None).tensor_type.elem_type)
        return linear("QuantizeLinear", name, new[0], new[1], result) if new[1] else name

    def _rename(self, node: NodeProto, names: dict[str, str] | None, side: int) -> None:
        """Give a copied node its new names, and what its subgraphs define fresh ones. Without `names`, keep them."""
        if side == A and (node.domain, node.op_type, node.overload) in self._renamed:
            node.op_type += "_a"
        for _, graph in subgraphs(node):
            if names is not None:
                ports: list[Any] = [*graph.input, *graph.initializer]
                for name in (*(port.name for port in ports), *(name for inner in graph.node for name in inner.output)):
                    names[name] = name and self.names.take(name)
                for port in (*ports, *graph.output):
                    port.name = names[port.name]
                graph.ClearField("value_info")
            for inner in graph.node:
                self._rename(inner, names, side)
        if names is not None:
            node.input[:], node.output[:] = (
                [name and names[name] for name in each] for each in (node.input, node.output)
            )


def _needed(nodes: list[NodeProto], outputs: list[ValueInfoProto]) -> tuple[list[NodeProto], set[str]]:
    """The nodes that lead to the outputs, each with a name of its own, and the names that they read."""
    needed, kept = {port.name for port in outputs}, []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(free_names(node))
    for node, name in zip(kept, made_unique([node.name for node in kept], "node"), strict=True):
        node.name = node.name and name
    return kept[::-1], needed
