"""Turning a PyTorch document into the program that its worker runs."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import ValueUnavailable
from ...execution.backend import RunRequest
from ...formats.pytorch.calls import Weight
from ...formats.pytorch.document import PyTorchDocument
from ...graph.records import Graph, TensorId, Use
from .program import Axis, Block, Program, Step

_GUARDS = "The file has conditions on its inputs that are written as Python code. They were not run."


def prepare(document: PyTorchDocument, request: RunRequest) -> Program:
    network, content = document.network, document.archive.content
    constants = [ref for node in network.nodes if node.kind == "constant" for ref in node.refs]
    notes = [document.facts.get("note"), _GUARDS if document.archive.program.guards_code else None]
    return Program(
        content.read() if content.is_in_memory else request.lend(content),
        {ref: _weight(document, ref) for ref in constants},
        [_block(document, graph) for graph in network.graphs],
        document.parsed.numbers,
        list(_axes(document)),
        request.keep,
        list(filter(None, notes)),
    )


def _weight(document: PyTorchDocument, ref: TensorId) -> Weight | str:
    try:
        return document.weight(ref)
    except ValueUnavailable as error:
        return str(error).removeprefix(f"{document.network.label}: ").rstrip(".")


def _block(document: PyTorchDocument, graph: Graph) -> Block:
    calls = document.parsed.calls
    steps = [
        Step(node.id, node.title, node.op, calls[node.id], _sources([*node.inputs.values()]), list(node.outputs))
        for node in document.network.nodes_of(graph)
        if node.kind == "op"
    ]
    return Block(_sources(graph.inputs), steps, _sources(graph.outputs))


def _sources(uses: list[Use]) -> list[TensorId]:
    return [use.source for use in uses if use.source]


def _axes(document: PyTorchDocument) -> Iterator[Axis]:
    ranges = document.archive.program.range_constraints
    for ref in document.network.required_inputs:
        for number, symbol in enumerate(document.network.slot(ref).shape or ()):
            if isinstance(symbol, str) and symbol in ranges:
                least = ranges[symbol].min_val or 0  # torch records 2 for an axis that may also have size 0 or 1.
                yield Axis(ref, number, symbol, least if least > 2 else 0, ranges[symbol].max_val)
