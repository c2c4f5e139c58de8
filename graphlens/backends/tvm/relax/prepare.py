"""The worker's program: the module as it is, and where to read each tensor to keep."""

from __future__ import annotations

from ....execution.backend import RunRequest
from ....formats.relax.document import RelaxDocument
from .program import Block, Probe, Program


def prepare(document: RelaxDocument, request: RunRequest) -> Program:
    network, content = document.network, document.content
    blocks = [Block(graph.role in ("function", "body"), {}, {}) for graph in network.graphs]
    for ref in sorted(request.keep):
        part, binding, path = document.parsed.sites[ref]
        probe = Probe(ref, path, network.slot(ref).dtype)
        blocks[network.graph_of(ref).id].probes.setdefault((part, binding), []).append(probe)
    for node in network.nodes:
        if node.file_index is not None and node.bodies and network.graphs[node.bodies[0]].owner == node.id:
            blocks[node.graph].bodies[node.file_index] = node.bodies
    return Program(
        content.read() if content.is_in_memory else request.lend(content),
        document.release,
        network.main.name,
        document.parsed.functions,
        blocks,
        list(network.input_positions),
    )
