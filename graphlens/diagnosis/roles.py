"""The harm of each role that a model's repeated layers have, such as "down_proj", summed over those layers."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from ..graph.records import Node
from .result import DiagnosisResult

_MOST = 4
_LEAST_SHARE = 0.05


class Role(NamedTuple):
    name: str
    layers: int
    share: float


def roles(result: DiagnosisResult) -> list[Role]:
    """The worst few that do harm in several layers. A rounding counts for the nodes that have to be restored for it."""
    network = result.a.network
    found: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for cause in () if result.is_estimate else result.causes:
        nodes = {cause.tensor_a[0]} if cause.kind == "operator" else cause.nodes
        for node in nodes:
            if place := _place(network.nodes[node]):
                layer, role = place
                found[re.sub(r"\d+", "", layer), role][layer] += cause.share / len(nodes)
    every = (Role(role, len(layers), sum(layers.values())) for (_, role), layers in found.items() if len(layers) > 1)
    return sorted((each for each in every if each.share >= _LEAST_SHARE), key=lambda each: -each.share)[:_MOST]


def _place(node: Node) -> tuple[str, str] | None:
    """The numbered layer that a node is in, and its path inside that. Without a scope, its name is the path."""
    parts = list(node.scope) or [part for part in re.split(r"[/.]", node.name) if part]
    parts += [node.op] * bool(node.scope and parts[-1][-1:].isdigit() and not any(p[-1:].isdigit() for p in parts[:-1]))
    numbered = [at for at, part in enumerate(parts[:-1]) if part[-1:].isdigit()]
    return ("/".join(parts[: numbered[-1] + 1]), "/".join(parts[numbered[-1] + 1 :])) if numbered else None
