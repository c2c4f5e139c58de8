"""The worker's program: a copy of the graph whose outputs are the tensors to keep."""

from __future__ import annotations

import copy
import json
from itertools import count

from ....errors import Advice, GraphLensError
from ....execution.backend import RunRequest
from ....formats.nnvm import Json
from ....formats.source import refuse_lfs_pointer
from ....formats.tvm.bundle import Bundle
from ....formats.tvm.read import is_dumped
from ....graph.network import Network
from ....graph.records import TensorId
from .program import Program


def prepare(bundle: Bundle, network: Network, request: RunRequest) -> Program:
    """Raises GraphLensError if there is no library, or a reference dangles."""
    if bundle.library is None or is_dumped(bundle.graph):
        raise GraphLensError(
            f"{network.label}: running it needs its compiled library. Load a tvmc archive, or put the library "
            "beside the graph under the same name (mod.json, mod.so).",
            Advice(
                "Or read a debug dump with read_run(folder).",
                "Or read a debug dump with graphlens report --values FOLDER.",
                "Or show a debug dump, by passing model.read_run(folder) in the cell that opens this explorer.",
            ),
        )
    if network.dangling:
        raise GraphLensError(
            f"{network.label}: cannot run, as {network.describe(network.dangling[0][0])} does not exist."
        )
    refuse_lfs_pointer(bundle.library)
    kept = sorted(request.keep)
    return Program(
        graph=json.dumps(_with_outputs(bundle.graph, network, kept), ensure_ascii=False),
        library=request.lend(bundle.library),
        params=request.lend(bundle.params) if bundle.params else None,
        feeds=[(network.input_positions[ref][0], ref) for ref in request.fed],
        outputs=[(ref, network.slot(ref).dtype) for ref in kept],
    )


def _with_outputs(graph: Json, network: Network, refs: list[TensorId]) -> Json:
    """Returns a copy of the graph whose outputs are `refs`, and in which no tensor's storage is reused."""
    graph, fresh = copy.deepcopy(graph), count()
    storage: dict[TensorId, int] = {}
    for node in network.nodes:
        # A __nop computes nothing: it is its input's memory under another shape.
        source = node.inputs[0].source if node.op == "__nop" else None
        storage |= {ref: storage[source] if source else next(fresh) for ref in node.refs}
    graph["attrs"]["storage_id"][1] = list(storage.values())
    graph["heads"] = [[*ref, 0] for ref in refs]
    return graph
