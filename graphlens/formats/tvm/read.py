"""From TVM's graph JSON to nodes and slots. Node ids are TVM's own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from itertools import accumulate

import msgspec

from ...graph.network import Network
from ...graph.records import Kind, Slot, TensorId, Use
from ...graph.scopes import scope_of
from ..nnvm import (
    Json,
    Reference,
    connect_ports,
    integer_attr,
    node_attrs,
    reference,
    require_layout,
    require_slot_limit,
    slot_counts,
    text,
)
from .meanings import OPS
from .params import numpy_spelling


class _PerEntry(msgspec.Struct):
    """Each is the name of a list type, and a list with an item for every tensor."""

    dltype: tuple[str, list[str]]
    shape: tuple[str, list[tuple[int, ...]]]


class _Compiled(msgspec.Struct):
    attrs: _PerEntry


def is_dumped(data: Json) -> bool:
    """Whether this is the debug executor's copy of a graph, whose inputs are bare node names without slots."""
    return any(node["op"] not in ("null", "tvm_op") for node in data["nodes"])


def read_network(data: Json, weights: Collection[str], label: str) -> Network:
    """Builds the network. An argument whose name is in `weights` becomes a constant. Damage raises ValueError."""
    require_layout(data, Reference | str)
    attrs = msgspec.convert(data, _Compiled, strict=False).attrs
    network = Network(label, OPS, names_follow_nodes=True, copyable=True)
    graph = network.add_graph("main", "main")
    entries, dtypes, shapes = data["nodes"], attrs.dltype[1], attrs.shape[1]
    counts = slot_counts(data) or [integer_attr(node, "num_outputs", 1) for node in entries]
    require_slot_limit(counts)
    if not sum(counts) <= min(len(dtypes), len(shapes)):
        raise ValueError("it lists fewer shapes or dtypes than it has tensors")
    # TVM loads a weight into the last argument of that name.
    stored = {entries[index]["name"]: index for index in data["arg_nodes"]}
    for index, (entry, count, start) in enumerate(zip(entries, counts, accumulate(counts, initial=0), strict=False)):
        name = text(entry["name"])
        kind: Kind = "op"
        if entry["op"] in ("null", "param"):
            kind = "constant" if name in weights and stored.get(name) == index else "input"
        outputs = {
            slot: Slot(name, numpy_spelling(dtypes[at]), shapes[at], flat_index=at)
            for slot, at in enumerate(range(start, start + count))
        }
        op = _kernel(entry) if kind == "op" else "Input" if kind == "input" else "Param"
        network.add_node(
            graph, kind, op, name, scope_of(name), index, outputs=outputs, attrs=partial(node_attrs, entry)
        )
    earlier: dict[str, list[TensorId]] = defaultdict(list)
    for node, entry in zip(network.nodes, entries, strict=True):
        for slot, source in enumerate(entry["inputs"]):
            by_name = isinstance(source, str)
            node.inputs[slot] = _dumped_use(source, earlier[source]) if by_name else reference(network, graph, source)
        node.control_inputs = tuple(entry.get("control_deps", ()))
        earlier[node.name] += node.refs
    connect_ports(network, graph, data)
    for position, use in enumerate(graph.outputs):
        if use.source:
            use.name = f"{use.name}:{position}"
    return network


def storage_ids(data: Json, network: Network) -> dict[TensorId, int]:
    """The storage of each tensor. Tensors with the same id share memory. Raises ValueError if some have none."""
    places = msgspec.convert(data["attrs"].get("storage_id"), tuple[str, list[int]])[1]
    if len(places) < len(refs := network.refs()):
        raise ValueError("its graph lists fewer storage ids than it has tensors")
    return dict(zip(refs, places, strict=False))


def _kernel(entry: Json) -> str:
    """The function that the node calls."""
    return text(node_attrs(entry).get("func_name", entry["op"]))


def _dumped_use(name: str, refs: list[TensorId]) -> Use:
    return Use(name, refs[0]) if len(refs) == 1 else Use(name, None, tuple(refs))
