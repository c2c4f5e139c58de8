"""Finding every layer of an IR that OpenVINO refuses: each is a region of its own, which is compiled but not run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...execution.backend import LoadTrials, NodeRefusal, Procedure, RunRequest
from ...formats.openvino.document import OpenVinoDocument
from ...graph.region import region_of
from .options import Options
from .prepare import prepare
from .program import IrProgram, RegionProgram

_PAIRED = ("ReadValue", "Assign")
"""Neither compiles without the other."""


def refused_layers(document: OpenVinoDocument, trials: LoadTrials) -> Iterator[NodeRefusal]:
    network = document.network
    if document.lacks_weights or network.dangling:
        return
    procedure = Procedure[OpenVinoDocument, Options, IrProgram | RegionProgram, dict[int, str]](
        _prepare, f"{__package__}.worker:refused_layers"
    )
    refused = trials.ask(procedure)
    for node, message in sorted(refused.items()):
        # What is computed from constants alone is compiled with each of its readers.
        sources = (source for source, _ in network.needs(network.nodes[node]) if source in network.constant_nodes)
        if refused.keys().isdisjoint(sources) and "dynamic rank" not in message:
            yield NodeRefusal(node, message)


def _prepare(document: OpenVinoDocument, request: RunRequest[Options]) -> IrProgram | RegionProgram:
    network = document.network
    nodes = network.nodes_of(network.main)
    outputs = network.first_refs(node.id for node in nodes if node.kind == "op" and node.op not in _PAIRED)
    region = region_of(network, outputs, {ref for ref in network.refs() if ref[0] not in network.constant_nodes})
    return prepare(document, replace(request, region=region))
