"""Describes a run for the LiteRT or TICO worker."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import partial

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
    fed = request.fed | request.overridden
    constants = {ref for ref in fed if network.nodes[ref[0]].kind == "constant"}
    if (stored := constants & request.fed) and not request.region:
        raise GraphLensError(
            f"{network.label}: input {network.key(min(stored))!r} has a stored value, which the runtime holds "
            "read-only. Leave it out."
        )
    if shared := [ref for ref in request.overridden if len(network.writers[0, network.index(ref)]) > 1]:
        raise GraphLensError(
            f"{network.label}: {network.key(min(shared))!r} shares its memory with another tensor, so it cannot be "
            "given a value."
        )
    unreliable = _unreliable_tensors(network) | (_reading_resources(network, request) if request.region else {})
    computed = sorted(network.index(ref) for ref in fed if network.nodes[ref[0]].kind == "op")
    count = len(network.file.subgraphs[network.subgraph_indices[0]].tensors)
    spares = {index: count + place for place, index in enumerate(computed)}
    feeds = {network.index(ref): ref for ref in sorted(fed - constants)}
    main, *others = (_graph(network, graph, unreliable) for graph in network.graphs)
    is_edited = bool(request.overridden or request.region)
    return Program(
        model=request.lend(_model_for_runtime(network.file)),
        operator_codes=[(code.name, code.number, code.version) for code in network.file.codes],
        graphs=[_with_feeds(main, feeds, spares, request) if is_edited else main, *others],
        feeds=feeds,
        constants={network.index(ref): ref for ref in constants},
        spares=spares,
        is_edited=is_edited,
        is_region=request.region is not None,
        keep=request.keep,
        unreliable=unreliable,
    )


def _with_feeds(main: Subgraph, feeds: dict[int, TensorId], spares: dict[int, int], request: RunRequest) -> Subgraph:
    """The main graph with an input for each tensor that is fed. Of a region, only its operators and outputs remain."""

    def written(indices: Sequence[int]) -> list[int]:
        return [spares.get(index, index) for index in indices]

    operators, varying = [], set(feeds)
    for operator in main.operators:
        if request.region is None or operator.node in request.region.nodes:
            is_constant = operator.is_constant and varying.isdisjoint(operator.inputs)
            outputs, results = written(operator.outputs), written(operator.results)
            operators.append(operator._replace(outputs=outputs, results=results, is_constant=is_constant))
            varying.update(() if is_constant else outputs)
    tensors = dict(zip(written(list(main.tensors)), main.tensors.values(), strict=True))
    main = main._replace(inputs=list(feeds), operators=operators, tensors=tensors)
    if request.region is None:
        return main
    return main._replace(outputs=[i for each in operators for i in each.results if tensors[i][0] in request.keep])


def _reading_resources(network: TFLiteNetwork, request: RunRequest) -> dict[TensorId, str]:
    """The tensors of a region that depend on a variable or a table which operators outside it may have filled."""
    assert request.region
    found: set[TensorId] = set()
    for node in (network.nodes[id] for id in sorted(request.region.nodes)):
        reads = {use.source for use in node.inputs.values()} - request.overridden
        if not found.isdisjoint(reads) or any(map(partial(_is_resource, network), _read_within(network, node))):
            found.update(node.refs)
    return dict.fromkeys(found, "it depends on state that only a run of the whole model sets up")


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
    operator_nodes = [node for node in nodes if node.kind == "op"]
    operators = [
        Operator(
            node=node.id,
            op=node.op,
            title=node.title,
            code=operator.code,
            place=place,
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
        for place, (node, operator) in enumerate(zip(operator_nodes, subgraph.operators, strict=True))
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
        tensors={network.index(ref): (ref, network.slot(ref).dtype) for ref in refs if ref not in unreliable},
        variables=variables,
        is_replayable=is_sound and not is_impure,
    )


def _read_within(network: TFLiteNetwork, node: Node) -> list[TensorId]:
    """The tensors that an operator reads, or one in a subgraph that it runs."""

    def operators(graph: int) -> list[Node]:
        return network.nodes_of(network.graphs[graph])

    bodies = reached(node.bodies, lambda graph: [body for inner in operators(graph) for body in inner.bodies])
    nodes = [node, *(inner for body in bodies for inner in operators(body))]
    return [use.source for each in nodes for use in each.inputs.values() if use.source]


def _is_resource(network: TFLiteNetwork, ref: TensorId) -> bool:
    """Whether the tensor is a handle, to a hash table or a resource variable."""
    return network.slot(ref).dtype == "opaque<resource>"


def _is_stateful(network: TFLiteNetwork, node: Node) -> bool:
    return any(
        network.nodes[ref[0]].op == VARIABLE or _is_resource(network, ref) for ref in _read_within(network, node)
    )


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
