"""Turning a PyTorch document into the program that its worker runs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from ...errors import ValueUnavailable
from ...execution.backend import RunRequest
from ...formats.pytorch.arguments import layout
from ...formats.pytorch.calls import GUARD, Weight
from ...formats.pytorch.document import PyTorchDocument
from ...formats.pytorch.read import ParsedProgram
from ...graph.records import Graph, Node, TensorId, Use
from .program import Axis, Block, Program, Sharing, Step

_GUARDS = "The file has conditions on its inputs that are written as Python code. They were not run."


def prepare(document: PyTorchDocument, request: RunRequest) -> Program:
    network, parsed = document.network, document.parsed
    region, given = request.region, request.fed | request.overridden
    main = [node for node in network.nodes_of(network.main) if region is None or node.id in region.nodes]
    whole = None if region else document.interface
    notes = [document.facts.get("note"), _GUARDS if document.archive.program.guards_code else None]
    return Program(
        [each.read() if each.is_in_memory else request.lend(each) for each in document.archive.contents],
        {ref: _weight(document, ref) for node in main if node.kind == "constant" for ref in node.refs},
        [_block(parsed, graph, network.nodes_of(graph) if graph.id else main) for graph in network.graphs],
        parsed.numbers,
        [axis for axis in _axes(document) if axis.tensor in given],
        request.keep,
        list(filter(None, notes)),
        {ref: found for ref in given if ref in parsed.metas and (found := layout(parsed.metas[ref]))},
        region is not None,
        document.imports,
        [dict(zip(network.required_inputs, shapes, strict=True)) for shapes in whole.sizes] if whole else [],
        {ref: network.slot(ref).shape for ref in network.refs()} if whole and whole.is_traced else {},
        _sharing(parsed, main) if region or (request.overridden and network.writes) else None,
    )


def _weight(document: PyTorchDocument, ref: TensorId) -> Weight | str:
    try:
        return document.weight(ref)
    except ValueUnavailable as error:
        return str(error).removeprefix(f"{document.network.label}: ").rstrip(".")


def _block(parsed: ParsedProgram, graph: Graph, nodes: list[Node]) -> Block:
    steps = [_step(parsed, node) for node in nodes if node.kind == "op"]
    return Block(_sources(graph.inputs), steps, _sources(graph.outputs), parsed.signatures.get(graph.id, ([], [])))


def _step(parsed: ParsedProgram, node: Node) -> Step:
    return Step(
        node.id,
        f"{node.title} at {origin}" if node.op == GUARD and (origin := parsed.network.origin(node)) else node.title,
        node.op,
        parsed.calls[node.id],
        _sources([*node.inputs.values()]),
        list(node.outputs),
        parsed.written.get(node.id, []),
        {ref[1]: parsed.unreturned[ref] for ref in node.refs if ref in parsed.unreturned},
        parsed.network.layout_needs.get(node.id, ()),
    )


def _sharing(parsed: ParsedProgram, nodes: list[Node]) -> Sharing:
    network, memory, sharing = parsed.network, parsed.memory, Sharing({}, {}, {}, set())
    for node in nodes:
        operands = _sources([*node.inputs.values()])
        for *views, owner in map(memory.path, operands if node.id in network.writes else ()):
            sharing.aliases.update({view: memory.aliases[view] for view in views})
            if parsed.is_static(owner) and (found := layout(parsed.metas[owner])):
                sharing.owners[owner] = str(network.slot(owner).dtype), found
        written = [operands[slot] for slot in parsed.written.get(node.id, ()) if node.bodies]
        if any(memory.is_shared(*pair) for pair in combinations(written, 2)):
            sharing.entangled.add(node.id)
    makers = [network.nodes[ref[0]] for ref, alias in sharing.aliases.items() if alias.kind == "view"]
    sharing.views.update({node.id: _step(parsed, node) for node in makers})
    return sharing


def _sources(uses: list[Use]) -> list[TensorId]:
    return [use.source for use in uses if use.source]


def _axes(document: PyTorchDocument) -> Iterator[Axis]:
    ranges = document.archive.program.range_constraints
    for ref in document.network.required_inputs:
        for number, symbol in enumerate(document.network.slot(ref).shape or ()):
            if isinstance(symbol, str) and symbol in ranges:
                least = ranges[symbol].min_val or 0  # torch records 2 for an axis that may also have size 0 or 1.
                yield Axis(ref, number, symbol, least if least > 2 else 0, ranges[symbol].max_val)
