"""Pairing a PyTorch program's tensors with those of its export, by the module and the line that made them.

Names drift on export, and values differ after a fault, so this is the evidence that holds on both sides of a fault.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from ...formats.pytorch.meanings import base_name
from ...graph.origin import Module, Origin
from ...graph.records import Node, TensorId
from ...graph.types import shapes_fit
from ..compared_model import ComparedModel
from .by_name import Pair

Place = Callable[[Origin], Hashable]
"""Says which nodes count as one piece of code. It gives None where an origin does not tell."""

_DROPPED = ("identity", "dropout", "cast")


def is_export(a: ComparedModel, b: ComparedModel) -> bool:
    """Whether one is a PyTorch program, and the other an ONNX model."""
    return {a.model.format.name, b.model.format.name} == {"pytorch", "onnx"}


def origin_pairs(a: ComparedModel, b: ComparedModel) -> list[Pair]:
    """The outputs in their flattened order, then the results of operators, then those of modules.

    A tensor may be in several pairs, of which the first counts.
    """
    if not is_export(a, b):
        return []
    if a.model.format.name != "pytorch":
        return [(left, right) for right, left in origin_pairs(b, a)]
    outputs = ((left, right) for left, right in _output_pairs(a, b) if not a.is_given(left))
    wrapper = _wrapper(a, b)
    pairs = [*outputs, *_pairs_at(a, b, _operator, wrapper), *_pairs_at(a, b, _module, wrapper)]
    return [(left, right) for left, right in pairs if shapes_fit(a.shape(left), b.shape(right))]


def _output_pairs(a: ComparedModel, b: ComparedModel) -> list[Pair]:
    """The outputs by position, which torch's exporters keep. None unless all of them fit."""
    producers = (each.model.document.facts.get("producer", "") for each in (a, b))
    if not (is_export(a, b) and any(producer.startswith("pytorch") for producer in producers)):
        return []
    left, right = ([use.source for use in each.network.main.outputs] for each in (a, b))
    pairs = [(x, y) for x, y in zip(left, right, strict=False) if x and y and shapes_fit(a.shape(x), b.shape(y))]
    fit = len(pairs) == len(left) == len(right) and not any(origins_differ(a, b, pair) for pair in pairs)
    return pairs if fit else []


def origins_differ(a: ComparedModel, b: ComparedModel, pair: Pair) -> bool:
    """Whether the same operator made two tensors, but in different modules. Then a shared name is chance."""
    if not is_export(a, b):
        return False
    left, right = a.network.origin(a.node(pair[0])), b.network.origin(b.node(pair[1]))
    return bool(left and right and _op(left) and _op(left) == _op(right) and left.module != right.module)


def _op(origin: Origin) -> str | None:
    return origin.fx_op and base_name(origin.fx_op).strip("_")


def _wrapper(program: ComparedModel, export: ComparedModel) -> str:
    """What the export's module names start with, such as "model.", if the module was wrapped to be exported."""
    mine, theirs = (
        {origin.module for node in side.nodes if (origin := side.network.origin(node)) and origin.module}
        for side in (program, export)
    )
    prefixes = ["", *sorted({f"{name.partition('.')[0]}." for name in theirs})]
    return max(prefixes, key=lambda prefix: len(theirs & {prefix + name for name in mine}))


def _operator(origin: Origin) -> Hashable:
    return origin.source and origin.fx_op and (origin.module, str(origin.source), _op(origin))


def _module(origin: Origin) -> Hashable:
    return origin.module or None


def _pairs_at(program: ComparedModel, export: ComparedModel, place: Place, wrapper: str) -> Iterator[Pair]:
    """The results of each place in order, if both models have as many there."""

    def unwrapped(origin: Origin) -> Hashable:
        return place(replace(origin, modules=(Module(f"{origin.module or ''}.".removeprefix(wrapper)[:-1]),)))

    mine, theirs = _results(program, place), _results(export, unwrapped if wrapper else place)
    for where, results in mine.items():
        if len(results) == len(theirs.get(where, ())):
            for left, right in zip(results, theirs[where], strict=True):
                if end := _after_folding(program, left, lambda node: _place_of(program, node, place) in theirs):
                    yield end, right


def _place_of(side: ComparedModel, node: Node, place: Place) -> Hashable:
    origin = side.network.origin(node)
    return origin and place(origin)


def _results(side: ComparedModel, place: Place) -> dict[Hashable, list[TensorId]]:
    """For each place, the tensors that depend on the inputs, and that are returned or read in another place."""
    network, results = side.network, defaultdict(list)
    places = {node.id: _place_of(side, node, place) for node in network.nodes_of(network.main)}
    for node in side.nodes:
        if (where := places.get(node.id)) and not network.op_info(node).reads_shape:
            for ref in node.refs:
                is_read = any(places.get(reader) != where for reader in network.consumers(ref))
                if (is_read or ref in network.output_positions) and not side.is_fixed(ref):
                    results[where].append(ref)
    return results


def _after_folding(program: ComparedModel, ref: TensorId, is_exported: Callable[[Node], bool]) -> TensorId | None:
    """The tensor that the export computes in `ref`'s place, or None if that cannot be told.

    Exporters fold a batch norm into the convolution before it, and may merge what else they leave no trace of.
    """
    network = program.network
    readers = [network.nodes[reader] for reader in network.consumers(ref)]
    if len(readers) != 1 or ref in network.output_positions or is_exported(reader := readers[0]):
        return ref
    meaning = network.op_info(reader).meaning
    if meaning == "batch norm" and network.op_info(program.node(ref)).family == "layer":
        return reader.refs[0]
    return ref if meaning in _DROPPED or network.op_info(reader).family == "layer" else None
