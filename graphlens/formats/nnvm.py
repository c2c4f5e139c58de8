"""The graph JSON that TVM and MXNet both inherit from NNVM."""

from __future__ import annotations

import json
from itertools import pairwise
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from ..graph.network import Network
from ..graph.records import Graph, Use

Json = dict[str, Any]
Reference = Annotated[list[int], msgspec.Meta(min_length=2)]
"""A node's place in the list, its slot and, in MXNet, a version."""

MAX_SLOTS = 100_000

_Input = TypeVar("_Input")


class _Node(msgspec.Struct, Generic[_Input]):
    op: str
    name: str
    inputs: list[_Input]
    attrs: Json = {}
    attr: Json = {}
    param: Json = {}
    control_deps: list[int] = []
    subgraphs: list[_Graph[_Input]] = []


class _Graph(msgspec.Struct, Generic[_Input]):
    nodes: list[_Node[_Input]]
    arg_nodes: list[int]
    heads: list[Reference]
    node_row_ptr: list[int] | None = None
    attrs: Json = {}

    def __post_init__(self) -> None:
        for place in (*self.arg_nodes, *(place for node in self.nodes for place in node.control_deps)):
            if not 0 <= place < len(self.nodes):
                raise ValueError(f"arg_nodes or control_deps has node {place}, but there are {len(self.nodes)} nodes")


def is_graph(data: Json) -> bool:
    return isinstance(data.get("nodes"), list) and "arg_nodes" in data


def is_compiled(data: Json) -> bool:
    """Whether the graph is TVM's: only a compiled one has a storage plan, or kernels for operators."""
    has_kernels = (isinstance(node, dict) and node.get("op") == "tvm_op" for node in data["nodes"])
    return (isinstance(data.get("attrs"), dict) and "storage_id" in data["attrs"]) or any(has_kernels)


def require_layout(data: Json, input_type: Any = Reference) -> None:
    """Raises ValueError with the path of the first field that is missing or of the wrong type."""
    msgspec.convert(data, _Graph[input_type])


def encoded(data: Json) -> bytes:
    """Returns the graph as UTF-8 JSON without escapes, which neither TVM's parser nor MXNet's knows."""
    return json.dumps(data, indent=2, ensure_ascii=False).encode(errors="backslashreplace")


def node_attrs(node: Json) -> Json:
    """Returns a node's attributes. Older files keep them under `attr` or `param`, or under both."""
    return {**node.get("param", {}), **node.get("attr", {}), **node.get("attrs", {})}


def integer_attr(node: Json, name: str, default: int | None = None) -> int:
    """A node's attribute that holds a whole number. Raises ValueError if it does not, or is missing with no default."""
    try:
        return int(str(node_attrs(node).get(name, default)))
    except ValueError:
        raise ValueError(f"node {node['name']!r} has no whole number as its {name}") from None


def text(value: object) -> str:
    """Returns the value if it is valid text, else raises ValueError. JSON can spell half a surrogate pair."""
    if not isinstance(value, str):
        raise ValueError(f"{value!r} is not a name")
    value.encode()
    return value


def slot_counts(data: Json) -> list[int] | None:
    """How many outputs each node has, where the file says so."""
    if (starts := data.get("node_row_ptr")) is None:
        return None
    counts = [end - start for start, end in pairwise(starts)]
    if len(counts) != len(data["nodes"]) or starts[:1] != [0] or min(counts, default=0) < 0:
        raise ValueError("its node_row_ptr does not fit its nodes")
    return counts


def require_slot_limit(counts: list[int]) -> None:
    """Raises ValueError if a node has more outputs than graphlens reads, whatever in the file gave their number."""
    for index, count in enumerate(counts):
        if not 0 <= count <= MAX_SLOTS:
            raise ValueError(f"node {index} claims {count:,} outputs, and graphlens reads up to {MAX_SLOTS:,}")


def reference(network: Network, graph: Graph, entry: Reference) -> Use:
    """Resolves a [node, slot] pair. The result has no source if the graph has no such slot."""
    index, slot = entry[:2]
    node = network.nodes[graph.nodes[index]] if 0 <= index < len(graph.nodes) else None
    if node is None or slot not in node.outputs:
        return Use(f"slot {slot} of node {index}")
    return Use(node.outputs[slot].name, (node.id, slot))


def connect_ports(network: Network, graph: Graph, data: Json) -> None:
    """Sets the graph's inputs and outputs from `arg_nodes` and `heads`."""
    graph.inputs = [reference(network, graph, [index, 0]) for index in data["arg_nodes"]]
    graph.outputs = [reference(network, graph, head) for head in data["heads"]]
