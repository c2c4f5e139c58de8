"""Patching a copy of the graph JSON and its params.

An output's new name ends in its position, if that name is free.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping

from ...files.content import Content
from ...graph.records import SIDES
from ...naming.plan import Plan
from ..nnvm import Json
from .bundle import Bundle
from .params import StoredArray, write_params
from .read import storage_ids


def edited_bundle(bundle: Bundle, weights: Mapping[str, StoredArray], plan: Plan) -> Bundle:
    """Returns a copy of the graph and params with the plan applied.

    The compiled library finds its kernels by func_name, so it stays valid.
    """
    network = plan.network
    graph = copy.deepcopy(bundle.graph)
    if plan.copies:
        storage_ids(graph, network)  # A copy shares its source's storage, so a graph without them is refused.
    if plan.copies and {len(graph["attrs"][name][1]) for name in ("dltype", "shape")} != {len(network.refs())}:
        raise ValueError("it lists more shapes or dtypes than it has tensors")
    for node, name in plan.node_names.items():
        graph["nodes"][node]["name"] = name
    for site, name in plan.copies.items():
        ref = plan.source(site)
        assert ref
        graph["heads"][site.number] = [len(graph["nodes"]), 0, 0]
        _append_alias(graph, name, [*ref, 0], network.slot(ref).flat_index or 0)
    for side, entries in zip(SIDES, ("arg_nodes", "heads"), strict=True):
        graph[entries] = [graph[entries][at] for at in plan.ports(network.main, side)]
    moved = {network.nodes[n].name: name for n, name in plan.node_names.items() if network.nodes[n].kind == "constant"}
    params = bundle.params
    if params and moved:
        renamed = {moved.get(name, name): stored for name, stored in weights.items()}
        params = Content(b"".join(write_params(renamed)), params.label)
    return Bundle(graph, params, bundle.library)


def _append_alias(graph: Json, name: str, source: list[int], entry: int) -> None:
    """A __nop node computes nothing. It shares its input's storage, like TVM's own reshape_nop."""
    attrs = {"func_name": "__nop", "num_inputs": "1", "num_outputs": "1", "flatten_data": "0"}
    graph["nodes"].append({"op": "tvm_op", "name": name, "attrs": attrs, "inputs": [source]})
    count = len(graph["attrs"]["shape"][1])
    if "node_row_ptr" in graph:
        graph["node_row_ptr"].append(count + 1)
    for attr in graph["attrs"].values():
        match attr:
            case [str(tag), list(values)] if tag.startswith("list_") and len(values) == count:
                values.append(values[entry])
