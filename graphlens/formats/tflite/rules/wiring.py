"""Rules about tensor indices that do not lead to exactly one value. No new name repairs these faults."""

from __future__ import annotations

from collections.abc import Iterator

from ....graph.text import listed
from ....naming.findings import EXPORT_AGAIN, Finding, references_to_nothing, rule
from ..dialects import TFLITE_DIALECT
from ..network import OMITTED, UNWRITTEN, VARIABLE
from .context import RuleContext


@rule("error", title="A tensor index does not exist")
def missing_tensor(model: RuleContext, _: object) -> Iterator[Finding]:
    """An operator's input or a subgraph's output is a tensor index that the subgraph does not have."""
    network = model.network
    # LiteRT reads no Circle file, and it loads a model that lists the mark of an omitted tensor as an output.
    is_refused = network.file.dialect is TFLITE_DIALECT and any(
        network.use(site).name != f"tensor {OMITTED}" for site, _ in network.dangling
    )
    if is_refused:
        return references_to_nothing(network, "LiteRT refuses the model.", ("litert",))
    return references_to_nothing(network, "", ())


@rule("error", title="A tensor is written several times")
def rewritten_tensor(model: RuleContext, _: object) -> Iterator[Finding]:
    """An operator overwrites an input, or another operator's result."""
    network = model.network
    for (graph, index), refs in network.writers.items():
        nodes = [network.nodes[node] for node, _ in refs if network.nodes[node].op != VARIABLE]
        if len(nodes) > 1:
            writers = listed(node.title for node in nodes if node.kind == "op")
            role = "" if nodes[0].kind == "op" else "an input, but is also "
            message = f"Tensor {index} is {role}written by {writers}."
            yield Finding(network.slot(refs[0]).name, graph, refs, message, EXPORT_AGAIN)


@rule("error", title="A tensor is read but never written")
def unwritten_tensor(model: RuleContext, _: object) -> Iterator[Finding]:
    """A tensor is read although it is no input, has no data, and no earlier operator writes it. It is only a note if
    custom operators alone take the tensor, as they may use it for working memory."""
    network = model.network
    for ref, sites in network.readers.items():
        if not (early := [site for site in sites if network.is_read_unwritten(ref, site.node)]):
            continue
        name, index, readers = network.slot(ref).name, network.index(ref), listed(map(network.describe, early), 3)
        is_custom = (site.node is not None and network.operator(network.nodes[site.node]).is_custom for site in early)
        if network.nodes[ref[0]].op == UNWRITTEN and all(is_custom):
            message = f"Tensor {index} has no data and is no operator's result, but is {readers}."
            advice = "That is harmless if the custom operator uses it as working memory. Otherwise export again."
            yield Finding(name, early[0].graph, [ref], message, advice, severity="note")
        else:
            message = f"Nothing has written tensor {index} when it is read as {readers}."
            yield Finding(name, early[0].graph, [ref], message, EXPORT_AGAIN)
