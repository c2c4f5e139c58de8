"""The worker's brief: a copy of the graph whose outputs are the tensors to keep."""

from __future__ import annotations

import copy
import json
from itertools import count
from typing import Any

from ...errors import GraphLensError
from ...graph.network import Network
from ...graph.records import Ref
from ...values.capture import Request
from ..nnvm import Json
from ..source import refuse_lfs_pointer
from .bundle import Bundle
from .read import is_dumped


def brief(bundle: Bundle, network: Network, request: Request) -> dict[str, Any]:
    """Returns the worker's instructions. Raises GraphLensError if there is no library, or a reference dangles."""
    if bundle.library is None or is_dumped(bundle.graph):
        raise GraphLensError(
            f"{network.label}: running it needs its compiled library. Load a tvmc archive, or put the library "
            "beside the graph under the same name (mod.json, mod.so). Or read a debug dump with read_run(folder)."
        )
    if network.dangling:
        raise GraphLensError(
            f"{network.label}: cannot run, as {network.describe(network.dangling[0][0])} does not exist."
        )
    refuse_lfs_pointer(bundle.library)
    kept = sorted(request.keep)
    return {
        "graph": json.dumps(_with_outputs(bundle.graph, network, kept), ensure_ascii=False),
        "library": request.lend(bundle.library),
        "params": bundle.params and request.lend(bundle.params),
        "feeds": [(network.input_positions[ref][0], record) for ref, record in request.feeds.items()],
        "outputs": [(ref, network.slot(ref).dtype) for ref in kept],
    }


def _with_outputs(graph: Json, network: Network, refs: list[Ref]) -> Json:
    """Returns a copy of the graph whose outputs are `refs`, and in which no tensor's storage is reused."""
    graph, fresh = copy.deepcopy(graph), count()
    storage: dict[Ref, int] = {}
    for node in network.nodes:
        # A __nop computes nothing: it is its input's memory under another shape.
        source = node.inputs[0].source if node.op == "__nop" else None
        storage |= {ref: storage[source] if source else next(fresh) for ref in node.refs}
    graph["attrs"]["storage_id"][1] = list(storage.values())
    graph["heads"] = [[*ref, 0] for ref in refs]
    return graph
