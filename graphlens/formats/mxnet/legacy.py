"""Symbols from before MXNet 0.9, which lack their auxiliary states.

Each is added before its operator, as MXNet does, and has no `file_index`.
"""

from __future__ import annotations

from ..nnvm import Json
from .operators import AUX_STATES


def with_aux_states(symbol: Json) -> tuple[Json, list[int | None]]:
    """The symbol with the variables that MXNet adds on loading it, and each node's place in the file."""
    old = symbol["nodes"]
    if "node_row_ptr" in symbol or not any(map(_missing, old)):
        return symbol, list(range(len(old)))
    places: list[int | None] = []
    for index, node in enumerate(old):
        places += [None] * len(_missing(node)) + [index]
    moved = {place: index for index, place in enumerate(places) if place is not None}

    def renumbered(entries: list[list[int]]) -> list[list[int]]:
        return [[moved.get(index, -1), *rest] for index, *rest in entries]

    nodes: list[Json] = []
    for node in old:
        inputs = renumbered(node["inputs"])
        for state in _missing(node):
            inputs.append([len(nodes), 0, 1])
            nodes.append({"op": "null", "name": f"{node['name']}_{state}" if node["name"] else state, "inputs": []})
        nodes.append({**node, "inputs": inputs})
    variables = [index for index, node in enumerate(nodes) if node["op"] == "null"]
    return {**symbol, "nodes": nodes, "arg_nodes": variables, "heads": renumbered(symbol["heads"])}, places


def _missing(node: Json) -> list[str]:
    return [state for slot, state in AUX_STATES.get(node["op"], {}).items() if slot >= len(node["inputs"])]
