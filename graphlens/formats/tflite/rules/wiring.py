"""Tensor indices that do not lead to exactly one value. No new name mends these."""

from __future__ import annotations

from collections.abc import Iterator

from ....graph.text import listed
from ....naming.findings import EXPORT_AGAIN, Finding, references_to_nothing, rule
from .subject import Subject


@rule("error")
def missing_tensor(model: Subject, _: object) -> Iterator[Finding]:
    """An operator's input or a subgraph's output is a tensor index that the subgraph does not have."""
    return references_to_nothing(model.network, "LiteRT refuses the model.", ("litert",))


@rule("error")
def rewritten_tensor(model: Subject, _: object) -> Iterator[Finding]:
    """One tensor index is written more than once, so the later value replaces the earlier."""
    network = model.network
    for (graph, index), refs in network.writers.items():
        if len(refs) > 1:
            message = f"Tensor {index} is written by {listed(network.nodes[node].title for node, _ in refs)}."
            yield Finding(network.slot(refs[0]).name, graph, refs, message, EXPORT_AGAIN)


@rule("error")
def unwritten_tensor(model: Subject, _: object) -> Iterator[Finding]:
    """A tensor is read although it is no input, has no data, and no earlier operator writes it."""
    network = model.network
    for ref, sites in network.readers.items():
        if early := [site for site in sites if network.is_read_unwritten(ref, site.node)]:
            readers = listed(map(network.describe, early), 3)
            message = f"Nothing has written tensor {network.index(ref)} when it is read as {readers}."
            yield Finding(network.slot(ref).name, early[0].graph, [ref], message, EXPORT_AGAIN)
