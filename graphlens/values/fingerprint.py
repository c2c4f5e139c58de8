"""Telling whether a run belongs to a model. Saved runs depend on every byte that is hashed here.

A change to a reader's node order, names or attributes would make users' runs unreadable, so it needs a new format
version and a migration. tests/data/runs/ holds the hashes of every fixture to catch that.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping

from ..errors import ValueUnavailable
from ..files.content import Content
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.types import Value, array_bytes

Fingerprint = Mapping[str, str]

_DIFFERS = {"graph": "graph differs", "weights": "weights differ", "checkpoint": "variables or assets differ"}


def fingerprint(
    network: Network, constant: Callable[[TensorId], Value], checkpoint: Mapping[str, Content]
) -> Fingerprint:
    """Hashes of what decides a run's values. `checkpoint` holds the files that only the runtime reads."""
    hashes = {"graph": _graph_hash(network), "weights": _weights_hash(network, constant)}
    return hashes | ({"checkpoint": _files_hash(checkpoint)} if checkpoint else {})


def mismatch(run: Fingerprint, model: Fingerprint) -> str | None:
    """How the run's model differs. A checkpoint counts only if both name one."""
    parts = _DIFFERS if "checkpoint" in run and "checkpoint" in model else ("graph", "weights")
    return next((_DIFFERS[part] for part in parts if run[part] != model[part]), None)


def _graph_hash(network: Network) -> str:
    digest = hashlib.sha256()
    for node in network.nodes:
        inputs = [[slot, use.possible_sources] for slot, use in node.inputs.items()]
        outputs = [[slot, output.name, output.quantization] for slot, output in node.outputs.items()]
        operator = [node.op, node.bodies, node.attrs()] if node.kind == "op" else None
        digest.update(json.dumps([node.graph, operator, inputs, outputs], sort_keys=True, default=str).encode())
    digest.update(json.dumps([[use.possible_sources for use in graph.outputs] for graph in network.graphs]).encode())
    digest.update(json.dumps(network.dialect).encode())
    return digest.hexdigest()


def _weights_hash(network: Network, constant: Callable[[TensorId], Value]) -> str:
    digest = hashlib.sha256()
    for node in network.nodes:
        if node.kind == "constant":
            try:
                value = constant((node.id, 0))
            except ValueUnavailable:
                continue
            digest.update(json.dumps([value.dtype.name, value.shape]).encode())
            digest.update(array_bytes(value))
    return digest.hexdigest()


def _files_hash(files: Mapping[str, Content]) -> str:
    digest = hashlib.sha256()
    for name in sorted(files):
        digest.update(json.dumps([name, files[name].size]).encode())
        for chunk in files[name].chunks():
            digest.update(chunk)
    return digest.hexdigest()
