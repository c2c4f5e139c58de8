"""From symbol JSON to nodes and slots. The main graph's node ids are MXNet's own; subgraphs follow, breadth first.

A partition's slots are named `<node>_<inner output>`, and auxiliary states have the op `AuxState`.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

import msgspec

from ...graph.network import Network
from ...graph.records import Graph, Node, Shape, Slot, TensorId
from ...graph.scopes import scope_of
from ..nnvm import (
    MAX_SLOTS,
    Json,
    connect_ports,
    integer_attr,
    node_attrs,
    reference,
    require_layout,
    require_slot_limit,
    slot_counts,
    text,
)
from .legacy import with_aux_states
from .meanings import OPS
from .operators import PARTITION, outputs_of, slot_count
from .params import DTYPES

_SLOTS_PER_NODE = 8
_SHAPE = re.compile(r"[(\[][-\d\sL,]*[)\]]")
_ROLES = {
    "_foreach": ("body",),
    "_while_loop": ("condition", "body"),
    "_cond": ("condition", "then_branch", "else_branch"),
}


@dataclass
class ParsedSymbol:
    """A symbol's network, with the JSON that its graphs and nodes were read from.

    `hidden` has the slots that MXNet leaves out of `get_internals`.
    """

    network: Network
    graphs: list[Json]
    """The JSON of each graph, by id. The main one has its auxiliary states, however old the file."""
    node_json: list[Json] = field(default_factory=list)
    """The JSON of each node, by id."""
    hidden: set[TensorId] = field(default_factory=set)

    @property
    def numpy_shapes(self) -> bool:
        """Whether 0 is a size and () a scalar, as in numpy. Otherwise both mean unknown."""
        return msgspec.convert(self.graphs[0].get("attrs", {}).get("is_np_shape", ["int", 0]), tuple[str, int])[1] != 0

    def body(self, node: Node) -> Graph | None:
        """The subgraph of a partition, if its inputs and outputs pair up with the node's."""
        if node.op != PARTITION or len(node.bodies) != 1:
            return None
        body = self.network.graphs[node.bodies[0]]
        pairs_up = (len(body.inputs), len(body.outputs)) == (len(node.inputs), len(node.outputs))
        return body if pairs_up and all(use.source for use in body.inputs + body.outputs) else None


def read_symbol(symbol: Json, label: str) -> ParsedSymbol:
    """Builds the network of a symbol and its subgraphs. Damage raises ValueError."""
    require_layout(symbol)
    symbol, places = with_aux_states(symbol)
    network = Network(label, OPS, names_follow_nodes=True, copyable=True)
    network.copy_suffix, network.inputs_follow_wiring = "_output", True
    parsed = ParsedSymbol(network, [symbol])
    network.add_graph("main", "main")
    spare_slots = MAX_SLOTS
    for graph in network.graphs:  # The list grows as subgraphs turn up.
        data = parsed.graphs[graph.id]
        counts = slot_counts(data) or _guessed_counts(data)
        require_slot_limit(counts)
        spare_slots += _SLOTS_PER_NODE * len(counts) - sum(counts)
        if spare_slots < 0:
            raise ValueError("its nodes claim more outputs than any model has")
        for index, (entry, start) in enumerate(zip(data["nodes"], accumulate(counts, initial=0), strict=False)):
            _add_node(parsed, graph, entry, range(start, start + counts[index]), index if graph.id else places[index])
    for graph in reversed(network.graphs):  # A partition's outputs are named after those of its subgraph.
        _connect(parsed, graph)
    return parsed


def _guessed_counts(data: Json) -> list[int]:
    """An operator that is not in our table has at least the slots that are read."""
    nodes = data["nodes"]
    counts = [max(slot_count(node), 1) for node in nodes]
    for index, slot, *_ in (*data["heads"], *(source for node in nodes for source in node["inputs"])):
        if 0 <= index < len(nodes) and nodes[index]["op"] != "null":
            counts[index] = max(counts[index], slot + 1)
    return counts


def _add_node(parsed: ParsedSymbol, graph: Graph, entry: Json, entry_ids: range, place: int | None) -> None:
    network, op, name, attrs = parsed.network, text(entry["op"]), text(entry["name"]), node_attrs(entry)
    add = partial(network.add_node, graph, name=name, scope=scope_of(name), file_index=place, attrs=attrs.copy)
    parsed.node_json.append(entry)
    if op == "null":
        if len(entry_ids) != 1 or entry["inputs"]:
            raise ValueError(f"the variable {name!r} has inputs, or does not have one output")
        dtype = DTYPES.get(integer_attr(entry, "__dtype__", -1))
        shape = _declared_shape(str(attrs.get("__shape__")), parsed.numpy_shapes)
        add("input", "Variable", outputs={0: Slot(name, dtype, shape, entry_ids[0])})
        return
    suffixes, visible = outputs_of(entry, len(entry_ids))
    slots = [Slot(_joined(name, suffix), flat_index=at) for suffix, at in zip(suffixes, entry_ids, strict=True)]
    node = add("op", op, outputs=dict(enumerate(slots)))
    parsed.hidden.update(node.refs[visible:])
    roles = iter(_ROLES.get(op, ()))
    for subgraph in entry.get("subgraphs", ()):
        network.add_graph(name, next(roles, "subgraph"), node.id)
        parsed.graphs.append(subgraph)


def _declared_shape(spelled: str, numpy_shapes: bool) -> Shape | None:
    if not _SHAPE.fullmatch(spelled):
        return None
    dims = [int(dim) for dim in re.findall(r"-?\d+", spelled)]
    smallest = 0 if numpy_shapes else 1
    return tuple(dim if dim >= smallest else None for dim in dims) if dims or numpy_shapes else None


def _connect(parsed: ParsedSymbol, graph: Graph) -> None:
    network, data = parsed.network, parsed.graphs[graph.id]
    nodes = network.nodes_of(graph)
    for node in nodes:
        if node.op == PARTITION and node.bodies:
            for slot, suffix in zip(node.outputs.values(), _partition_suffixes(network, node), strict=False):
                slot.name = _joined(node.name, suffix)
    for node, entry in zip(nodes, data["nodes"], strict=True):
        node.inputs = {slot: reference(network, graph, source) for slot, source in enumerate(entry["inputs"])}
        node.control_inputs = tuple(graph.nodes[index] for index in entry.get("control_deps", ()))
    if sorted(data["arg_nodes"]) != [index for index, node in enumerate(nodes) if node.kind == "input"]:
        raise ValueError("its arg_nodes are not its variables")
    connect_ports(network, graph, data)


def _partition_suffixes(network: Network, node: Node) -> list[str]:
    """MXNet returns each repeat of a subgraph's output through a copy, and names the slot after that."""
    suffixes, seen = [], Counter[TensorId | None]()
    for use in network.graphs[node.bodies[0]].outputs:
        if use.source and (earlier := seen[use.source]):
            suffixes.append(f"{network.nodes[use.source[0]].name}_copy{earlier - 1}_output")
        else:
            suffixes.append(use.name)
        seen[use.source] += 1
    return suffixes


def _joined(name: str, suffix: str) -> str:
    return f"{name}_{suffix}" if name else suffix
