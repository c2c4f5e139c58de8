"""Describes a run for the LiteRT or TICO worker."""

from __future__ import annotations

import struct

from ...errors import GraphLensError
from ...execution.backend import RunRequest
from ...files.content import Content
from ...formats.tflite.dialects import CIRCLE_DIALECT
from ...formats.tflite.meanings import OPS
from ...formats.tflite.network import INTERMEDIATE, SCRATCH, UNWRITTEN, VARIABLE, TFLiteNetwork
from ...formats.tflite.schema import ModelFile
from ...graph.reach import reached
from ...graph.records import Graph, Node, TensorId
from ...graph.types import is_array_type
from .program import Operator, Program, Subgraph

_NEVER_WRITTEN = {
    INTERMEDIATE: "it only carries quantisation parameters for its operator, and is never written",
    SCRATCH: "it is working memory for its operator",
    UNWRITTEN: "nothing writes it",
}


def prepare(network: TFLiteNetwork, request: RunRequest) -> Program:
    """What the worker needs to run the model and to report each tensor by its (node, slot).

    Raises GraphLensError if a tensor is missing, or if a feed would replace stored data.
    """
    if network.dangling:
        raise GraphLensError(f"{network.label}: cannot run, as {network.describe(network.dangling[0][0])} is missing.")
    if stored := [ref for ref in request.fed if network.nodes[ref[0]].kind == "constant"]:
        raise GraphLensError(
            f"{network.label}: input {network.key(stored[0])!r} has a stored value, which the runtime holds read-only. "
            "Leave it out."
        )
    unreliable = _unreliable_tensors(network)
    return Program(
        model=request.lend(_model_for_runtime(network.file)),
        operator_codes=[(code.pointer, code.name, code.number, code.version) for code in network.file.codes],
        graphs=[_graph(network, graph, unreliable) for graph in network.graphs],
        feeds={network.index(ref): ref for ref in request.fed},
        keep=request.keep,
        unreliable=unreliable,
    )


def _model_for_runtime(file: ModelFile) -> Content:
    """The file, or a copy without the quantisation parameters that mean nothing but would mislead the runtime.

    TFLite Micro never looks at a bias's quantised axis, but LiteRT refuses the model over it. TICO would take a scale
    of 0 at its word, so it gets empty lists of scales and zero points.
    """
    addresses = [*file.invalid_axes, *(file.zero_scales if file.dialect is CIRCLE_DIALECT else ())]
    if not addresses:
        return file.content
    data = bytearray(file.content.read())
    for address in addresses:
        struct.pack_into("<i", data, address, 0)
    return Content(bytes(data), file.content.label)


def _graph(network: TFLiteNetwork, graph: Graph, unreliable: dict[TensorId, str]) -> Subgraph:
    index = network.subgraph_indices[graph.id]
    subgraph, nodes = network.file.subgraphs[index], network.nodes_of(graph)
    refs = [ref for node in nodes if node.kind != "constant" for ref in node.refs]
    varying = {node.id for node in nodes if node.kind == "input"}
    for node in nodes:  # The file has them in execution order.
        if any(use.source and use.source[0] in varying for use in node.inputs.values()):
            varying.add(node.id)
    operators = [
        Operator(
            node=node.id,
            op=node.op,
            title=node.title,
            code=operator.code,
            table_at=operator.position,
            is_stateful=_is_stateful(network, node),
            is_constant=node.id not in varying,
            inputs=operator.inputs,
            outputs=operator.outputs,
            results=[network.index(ref) for ref in node.refs if ref not in unreliable],
            bodies=node.bodies,
            has_readable_arguments=all(
                _is_readable_after_run(network, use.source, unreliable) for use in node.inputs.values()
            ),
        )
        for node, operator in zip((node for node in nodes if node.kind == "op"), subgraph.operators, strict=True)
    ]
    variables = [
        network.index((node.id, 0)) for node in nodes if node.op == VARIABLE and (node.id, 0) not in unreliable
    ]
    is_impure = variables or any(operator.is_custom or OPS[operator.op].random for operator in subgraph.operators)
    is_sound = all(ref not in unreliable for ref in refs if network.nodes[ref[0]].op not in _NEVER_WRITTEN)
    return Subgraph(
        id=graph.id,
        number=index,
        inputs=subgraph.ports["input"],
        outputs=subgraph.ports["output"],
        operators=operators,
        operators_at=subgraph.operators_at,
        outputs_at=subgraph.outputs_at,
        tensors={network.index(ref): (ref, network.slot(ref).dtype) for ref in refs if ref not in unreliable},
        variables=variables,
        is_replayable=is_sound and not is_impure,
    )


def _is_stateful(network: TFLiteNetwork, node: Node) -> bool:
    """Whether an operator, or one in a subgraph that it runs, takes a variable or a resource such as a hash table."""

    def operators(graph: int) -> list[Node]:
        return network.nodes_of(network.graphs[graph])

    bodies = reached(node.bodies, lambda graph: [body for inner in operators(graph) for body in inner.bodies])
    nodes = [node, *(inner for body in bodies for inner in operators(body))]
    sources = (use.source for each in nodes for use in each.inputs.values() if use.source)
    return any(network.nodes[ref[0]].op == VARIABLE or network.slot(ref).dtype == "opaque<resource>" for ref in sources)


def _is_readable_after_run(network: TFLiteNetwork, ref: TensorId | None, unreliable: dict[TensorId, str]) -> bool:
    """Whether the tensor's memory still holds, after the run, the value that its readers got."""
    return ref is not None and ref not in unreliable and network.nodes[ref[0]].op != VARIABLE


def _graphs_reading_unwritten(network: TFLiteNetwork) -> set[int]:
    """The graphs that read memory which nothing wrote, and those that call them."""
    graphs = {s.graph for s, use in network.uses() if use.source and network.is_read_unwritten(use.source, s.node)}
    while callers := {node.graph for node in network.nodes if graphs.intersection(node.bodies)} - graphs:
        graphs |= callers
    return graphs


def _unreliable_tensors(network: TFLiteNetwork) -> dict[TensorId, str]:
    """The tensors whose memory will not hold their value after a run, each with the reason."""
    unreliable: dict[TensorId, str] = {}
    unsound = _graphs_reading_unwritten(network)
    for node in network.nodes:
        reason = _NEVER_WRITTEN.get(node.op) if node.kind == "input" else None
        sources = [use.source for use in node.inputs.values() if use.source]
        sources = [source for source in sources if network.nodes[source[0]].op != SCRATCH]
        reads_unwritten = any(source in unreliable or network.is_read_unwritten(source, node.id) for source in sources)
        if reads_unwritten or unsound.intersection(node.bodies):
            reason = "it is computed from memory that nothing wrote"
        if reason:
            unreliable |= dict.fromkeys(node.refs, reason)
    for *earlier, last in network.writers.values():
        unreliable |= dict.fromkeys(earlier, f"{network.nodes[last[0]].title} overwrites it")
    for ref in network.refs():
        if not is_array_type(network.slot(ref).dtype):
            unreliable.setdefault(ref, "its type has no numpy equivalent")
    return unreliable
