"""The graph JSON that TVM and MXNet both inherit from NNVM."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

from ..graph.network import Network
from ..graph.records import Graph, Use

Json = dict[str, Any]

MAX_SLOTS = 100_000


def is_graph(data: Json) -> bool:
    return isinstance(data.get("nodes"), list) and "arg_nodes" in data and "heads" in data


def is_compiled(data: Json) -> bool:
    """Whether the graph is TVM's: only a compiled one has a storage plan, or kernels for operators."""
    attrs = data.get("attrs")
    return (isinstance(attrs, dict) and "storage_id" in attrs) or any(n.get("op") == "tvm_op" for n in data["nodes"])


def node_attrs(node: Json) -> Json:
    """Older files spell the key `attr` or `param`, and may have both."""
    return {**node.get("param", {}), **node.get("attr", {}), **node.get("attrs", {})}


def text(node: Json, key: str) -> str:
    if not isinstance(value := node[key], str):
        raise ValueError(f"the {key} of a node is {value!r}, not a string")
    value.encode()  # JSON can spell half a surrogate pair, which nothing can display.
    return value


def slot_counts(data: Json) -> list[int] | None:
    """How many outputs each node has, where the file says so."""
    if (starts := data.get("node_row_ptr")) is None:
        return None
    counts = [end - start for start, end in pairwise(starts)]
    if len(counts) != len(data["nodes"]) or starts[0] != 0 or not all(0 <= count <= MAX_SLOTS for count in counts):
        raise ValueError("its node_row_ptr does not fit its nodes")
    return counts


def reference(network: Network, graph: Graph, entry: list[int]) -> Use:
    """A use of `[node, slot, version]`. It dangles if the graph has no such slot."""
    index, slot = entry[:2]
    if type(index) is not int or type(slot) is not int:
        raise ValueError(f"{entry!r} is not a reference to a node's output")
    node = network.nodes[graph.nodes[index]] if 0 <= index < len(graph.nodes) else None
    if node is None or slot not in node.outputs:
        return Use(f"slot {slot} of node {index}")
    return Use(node.outputs[slot].name, (node.id, slot))
