"""From a model file to nodes and slots.

In each graph, the tensors that no operator makes come first, by tensor index, and then the operators in file order.

The `op` of such a tensor is `Input`, `Constant`, `Variable`, `Intermediate` (only quantisation parameters), `Scratch`
(the working memory of `ethos-u`) or `Unwritten`.
"""

from __future__ import annotations

from collections import defaultdict, deque

from ...errors import Advice, GraphLensError
from ...graph.records import SIDES, Graph, Kind, Node, Side, Slot, TensorId, Use
from ...graph.scopes import scope_of
from ...graph.text import listed
from .flatbuffer import text
from .network import INTERMEDIATE, OMITTED, SCRATCH, UNWRITTEN, VARIABLE, BoundKey, BoundSignature, TFLiteNetwork
from .schema import ModelFile, Signature, StoredTensor, Subgraph, require_index

_MAX_NESTING = 32
_SCRATCH_INPUTS = {"ethos-u": slice(2, 4)}
"""The inputs that a custom operator uses as working memory. Arm's Vela compiler gives its operator two."""


def signature_number(file: ModelFile, name: str, label: str) -> int:
    """The place in the file of the signature with this name. Raises GraphLensError unless there is exactly one."""
    numbers = [number for number, signature in enumerate(file.signatures) if signature.name == name]
    if len(numbers) > 1:
        raise GraphLensError(
            f"{label}: {len(numbers)} signatures are named {name!r}.",
            Advice.option("signature", "Load it without {}, and repair it."),
        )
    if not numbers:
        known = listed((repr(signature.name) for signature in file.signatures), 20)
        advice = f"Choose from {known}." if known else Advice.option("signature", "It has none, so leave {} out.")
        raise GraphLensError(f"{label}: there is no signature {name!r}.", advice)
    return numbers[0]


def read_network(file: ModelFile, chosen: Signature | None, label: str) -> TFLiteNetwork:
    """The network of all subgraphs. The main graph is that of the `chosen` signature, or else subgraph 0."""
    network = TFLiteNetwork(label, file, chosen.subgraph if chosen else 0)
    marks_ranks = any(tensor.has_rank for subgraph in file.subgraphs for tensor in subgraph.tensors)
    graphs: dict[int, Graph] = {}
    for index in network.subgraph_indices:
        graphs[index] = network.add_graph(file.subgraphs[index].name, "function" if graphs else "main")
        _read_graph(network, graphs[index], file.subgraphs[index], marks_ranks)
    for signature in file.signatures:
        graph = graphs[signature.subgraph]
        bound = BoundSignature(
            signature, graph.id, {side: _bind_keys(network, graph, signature, side) for side in SIDES}
        )
        network.signatures.append(bound)
        if signature is chosen or graph.id not in network.active_signatures:
            network.active_signatures[graph.id] = bound
    for bound in network.active_signatures.values():
        graph = network.graphs[bound.graph]
        graph.role = "signature" if graph.id else graph.role
        for side in SIDES:
            for key, _, position in bound.keys[side]:
                if position is not None:
                    graph.ports(side)[position].signature_key = key.name
    _nest_subgraphs(network, graphs)
    network.state_tensors = [(node.id, 0) for node in network.nodes_of(network.main) if node.op == VARIABLE]
    return network


def _read_graph(network: TFLiteNetwork, graph: Graph, subgraph: Subgraph, marks_ranks: bool) -> None:
    """Add a subgraph's nodes. `marks_ranks` says whether the file tells scalars from tensors of unknown rank."""
    tensors, operators = subgraph.tensors, subgraph.operators
    inputs = {require_index(index, tensors, "tensor") for index in subgraph.ports["input"]}
    made = {require_index(i, tensors, "tensor") for operator in operators for i in operator.outputs if i != OMITTED}
    intermediates = {index for operator in operators for index in operator.intermediates}
    scratch = {i for each in operators if each.op in _SCRATCH_INPUTS for i in each.inputs[_SCRATCH_INPUTS[each.op]]}
    latest: dict[int, TensorId] = {}

    def slot(index: int) -> Slot:
        return _slot(tensors[index], index, marks_ranks)

    def use(index: int) -> Use:
        return Use(network.slot(latest[index]).name, latest[index]) if index in latest else Use(f"tensor {index}")

    for index, tensor in enumerate(tensors):
        if index in inputs or index not in made or tensor.is_variable:
            kind, op = _source_kind(tensor, index in inputs, index in intermediates, index in scratch)
            name = text(tensor.name)
            latest[index] = network.add_node(graph, kind, op, name, scope=_scope(name), outputs={0: slot(index)}).id, 0
    graph.inputs = [use(index) for index in subgraph.ports["input"]]
    nodes = []
    for place, operator in enumerate(operators):
        outputs = {number: slot(index) for number, index in enumerate(operator.outputs) if index != OMITTED}
        scope = _scope(next((output.name for output in outputs.values()), ""))
        node = network.add_node(
            graph, "op", operator.op, "", scope=scope, file_index=place, outputs=outputs, attrs=operator.options.copy
        )
        nodes.append(node)
        for ref in node.refs:  # An operator that comes too early still means this tensor.
            latest.setdefault(network.index(ref), ref)
    for node, operator in zip(nodes, operators, strict=True):
        node.inputs = {number: use(index) for number, index in enumerate(operator.inputs) if index != OMITTED}
        latest |= {network.index(ref): ref for ref in node.refs}
    graph.outputs = [use(index) for index in subgraph.ports["output"]]


def _source_kind(tensor: StoredTensor, is_input: bool, is_intermediate: bool, is_scratch: bool) -> tuple[Kind, str]:
    """The kind and op of the node that stands for a tensor which no operator makes."""
    has_data = tensor.data.length or tensor.stored_otherwise
    if is_input and not has_data:
        return "input", "Input"
    if tensor.is_variable:
        return "input", VARIABLE
    if is_intermediate:
        return "input", INTERMEDIATE
    if has_data or 0 in tensor.shape:
        return "constant", "Constant"
    return "input", SCRATCH if is_scratch else UNWRITTEN


def _slot(tensor: StoredTensor, index: int, marks_ranks: bool) -> Slot:
    """The slot for a tensor. In the file, a dynamic axis is 1 in `shape` and -1 in `shape_signature`."""
    dims = tensor.shape if tensor.data.length else tensor.shape_signature or tensor.shape
    is_ranked = dims or tensor.has_rank or tensor.data.length or not marks_ranks
    shape = tuple(dim if dim >= 0 else None for dim in dims) if is_ranked else None
    return Slot(text(tensor.name), tensor.dtype, shape, index, tensor.quantization)


def _scope(name: str) -> tuple[str, ...]:
    """The scope of the first name in `name`. A fused operator's result has its parts' names, joined by semicolons."""
    return scope_of(name.partition(";")[0])


def _bind_keys(network: TFLiteNetwork, graph: Graph, signature: Signature, side: Side) -> list[BoundKey]:
    """A signature's keys on one side. If a tensor is listed several times, its keys get its positions in turn."""
    free: dict[int, deque[int]] = defaultdict(deque)
    for position, index in enumerate(network.file.subgraphs[signature.subgraph].ports[side]):
        free[index].append(position)
    return [
        BoundKey(
            key,
            network.writers[graph.id, key.tensor][0 if side == "input" else -1],
            free[key.tensor].popleft() if free[key.tensor] else None,
        )
        for key in signature.keys[side]
    ]


def _nest_subgraphs(network: TFLiteNetwork, graphs: dict[int, Graph]) -> None:
    """Link operators to their bodies. A body with one caller lies inside it; a shared or recursive one does not."""
    callers: dict[int, list[tuple[Node, str]]] = defaultdict(list)
    for graph in graphs.values():
        for node in network.nodes_of(graph):
            if node.file_index is not None:
                for role, called in network.operator(node).calls:
                    body = graphs[require_index(called, network.graphs, "subgraph")]
                    node.bodies += (body.id,)
                    callers[body.id].append((node, role))
    owners = {
        body: calls[0]
        for body, calls in callers.items()
        if len(calls) == 1 and body and body not in network.active_signatures
    }
    for body_id, (node, role) in owners.items():
        outer, depth = node.graph, 0
        while outer in owners and depth < _MAX_NESTING:
            outer, depth = owners[outer][0].graph, depth + 1
        if outer not in owners:
            network.graphs[body_id].owner, network.graphs[body_id].role = node.id, role
