"""The worker's brief. The runtimes go by index, so names do not matter."""

from __future__ import annotations

import struct
from typing import Any

from ...errors import GraphLensError
from ...files.content import Content
from ...graph.operators import is_random
from ...graph.reach import reached
from ...graph.records import Graph, Node, Ref
from ...graph.types import is_array_type
from ...values.capture import Request
from .dialects import CIRCLE_DIALECT
from .network import INTERMEDIATE, SCRATCH, UNWRITTEN, VARIABLE, FlatNetwork
from .schema import ModelFile

_NEVER_WRITTEN = {
    INTERMEDIATE: "it only carries quantisation parameters for its operator, and is never written",
    SCRATCH: "it is working memory for its operator",
    UNWRITTEN: "nothing writes it",
}


def brief(network: FlatNetwork, request: Request) -> dict[str, Any]:
    if network.dangling:
        raise GraphLensError(f"{network.label}: cannot run, as {network.describe(network.dangling[0][0])} is missing.")
    if stored := [ref for ref in request.feeds if network.nodes[ref[0]].kind == "constant"]:
        raise GraphLensError(
            f"{network.label}: input {network.key(stored[0])!r} has a stored value, which the runtime holds read-only. "
            "Leave it out."
        )
    doubts = _doubts(network)
    return {
        "model": request.lend(_runnable(network.file)),
        "operator_codes": [tuple(code) for code in network.file.codes],
        "graphs": [_graph(network, graph, doubts) for graph in network.graphs],
        "feeds": {network.index(ref): record for ref, record in request.feeds.items()},
        "keep": request.keep,
        "doubts": doubts,
    }


def _runnable(file: ModelFile) -> Content:
    """The file, or a copy without the quantisation parameters that mean nothing but would mislead the runtime.

    TFLite Micro never looks at a bias's quantised axis, but LiteRT refuses the model over it. TICO would take a scale
    of 0 at its word, so it gets empty lists of scales and zero points.
    """
    addresses = [*file.stray_axes, *(file.zero_scales if file.dialect is CIRCLE_DIALECT else ())]
    if not addresses:
        return file.content
    data = bytearray(file.content.read())
    for address in addresses:
        struct.pack_into("<i", data, address, 0)
    return Content(bytes(data), file.content.label)


def _graph(network: FlatNetwork, graph: Graph, doubts: dict[Ref, str]) -> dict[str, Any]:
    index = network.subgraph_indices[graph.id]
    subgraph, nodes = network.file.subgraphs[index], network.nodes_of(graph)
    refs = [ref for node in nodes if node.kind != "constant" for ref in node.refs]
    operators = [
        {
            "node": node.id,
            "op": node.op,
            "title": node.title,
            "code": operator.code,
            "table_at": operator.position,
            "stateful": _is_stateful(network, node),
            "inputs": operator.inputs,
            "outputs": operator.outputs,
            "results": [network.index(ref) for ref in node.refs if ref not in doubts],
            "bodies": node.bodies,
            "keeps_arguments": all(_outlasts_run(network, use.source, doubts) for use in node.inputs.values()),
        }
        for node, operator in zip((node for node in nodes if node.kind == "op"), subgraph.operators, strict=True)
    ]
    variables = [network.index((node.id, 0)) for node in nodes if node.op == VARIABLE and (node.id, 0) not in doubts]
    is_impure = variables or any(operator.is_custom or is_random(operator.op) for operator in subgraph.operators)
    is_sound = all(ref not in doubts for ref in refs if network.nodes[ref[0]].op not in _NEVER_WRITTEN)
    return {
        "id": graph.id,
        "index": index,
        "inputs": subgraph.ports["input"],
        "outputs": subgraph.ports["output"],
        "operators": operators,
        "operators_at": subgraph.operators_at,
        "outputs_at": subgraph.outputs_at,
        "tensors": {network.index(ref): (ref, network.slot(ref).dtype) for ref in refs if ref not in doubts},
        "variables": variables,
        "repeatable": is_sound and not is_impure,
    }


def _is_stateful(network: FlatNetwork, node: Node) -> bool:
    """Whether an operator, or one in a subgraph that it runs, takes a variable or a resource such as a hash table."""

    def operators(graph: int) -> list[Node]:
        return network.nodes_of(network.graphs[graph])

    bodies = reached(node.bodies, lambda graph: [body for inner in operators(graph) for body in inner.bodies])
    nodes = [node, *(inner for body in bodies for inner in operators(body))]
    sources = (use.source for each in nodes for use in each.inputs.values() if use.source)
    return any(network.nodes[ref[0]].op == VARIABLE or network.slot(ref).dtype == "opaque<resource>" for ref in sources)


def _outlasts_run(network: FlatNetwork, ref: Ref | None, doubts: dict[Ref, str]) -> bool:
    return ref is not None and ref not in doubts and network.nodes[ref[0]].op != VARIABLE


def _reading_unwritten(network: FlatNetwork) -> set[int]:
    """The graphs that read memory which nothing wrote, and those that call them."""
    graphs = {s.graph for s, use in network.uses() if use.source and network.is_read_unwritten(use.source, s.node)}
    while callers := {node.graph for node in network.nodes if graphs.intersection(node.bodies)} - graphs:
        graphs |= callers
    return graphs


def _doubts(network: FlatNetwork) -> dict[Ref, str]:
    """The tensors whose memory will not hold their value after a run, each with the reason."""
    doubts: dict[Ref, str] = {}
    unsound = _reading_unwritten(network)
    for node in network.nodes:
        reason = _NEVER_WRITTEN.get(node.op) if node.kind == "input" else None
        sources = [use.source for use in node.inputs.values() if use.source]
        sources = [source for source in sources if network.nodes[source[0]].op != SCRATCH]
        reads_rubbish = any(source in doubts or network.is_read_unwritten(source, node.id) for source in sources)
        if reads_rubbish or unsound.intersection(node.bodies):
            reason = "it is computed from memory that nothing wrote"
        if reason:
            doubts |= dict.fromkeys(node.refs, reason)
    for *earlier, last in network.writers.values():
        doubts |= dict.fromkeys(earlier, f"{network.nodes[last[0]].title} overwrites it")
    for ref in network.refs():
        if not is_array_type(network.slot(ref).dtype):
            doubts.setdefault(ref, "its type has no numpy equivalent")
    return doubts
