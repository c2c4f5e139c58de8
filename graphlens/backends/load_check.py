"""The findings of `check(runtime=...)`: what the runtime itself says when it is asked to load the model.

onnxruntime is asked both without optimisation and with its own default.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..errors import Advice, GraphLensError
from ..execution.backend import NodeRefusal
from ..execution.loading import Trials
from ..execution.pool import WorkerPool
from ..formats.base import Document, Format
from ..graph.network import Network
from ..graph.text import printable
from ..naming.findings import SEVERITIES, Finding, rule
from .runtime import Runtime, engine_for

_RUN_IT = Advice(
    "Use run(), whose failures name the nodes.", shell="Use graphlens run, which names the nodes that fail."
)


class Refusal(NamedTuple):
    """A runtime's answer to a model that it will not load."""

    network: Network
    runtime: str
    """The runtime's name."""
    title: str
    """How messages speak of the runtime, with any options."""
    message: str
    nodes: Sequence[NodeRefusal]
    known: Sequence[Finding]
    """What the format's own rules found."""


@rule("error", title="The runtime refuses a node")
def refused_node(refusal: Refusal) -> Iterator[Finding]:
    """The runtime will not load this node, even by itself. For an ONNX node that lacks a kernel, the finding has the
    dtype, where that enters, and a dtype that the runtime takes."""
    network = refusal.network
    for each in refusal.nodes:
        node = network.nodes[each.node]
        message = f"{refusal.title} refuses {node.title}: {printable(each.reason).rstrip('.')}."
        advice = each.advice or "Export the model without this operator, or use a runtime or a plugin that has it."
        refs = network.first_refs([node.id, each.cause])
        yield Finding(node.name or node.op, node.graph, refs, message, advice, refused_by=(refusal.runtime,))


@rule("error", title="The runtime refuses the model")
def refused_model(refusal: Refusal) -> Iterator[Finding]:
    """The runtime will not load the model, and no other finding says why. The message is the runtime's own."""
    if not refusal.nodes and not any(refusal.runtime in finding.refused_by for finding in refusal.known):
        message = f"{refusal.title} refuses the model: {refusal.message}."
        advice = "Mend what the message names, or try another version of the runtime."
        yield Finding("", 0, [], message, advice, refused_by=(refusal.runtime,))


RUNTIME_RULES = (refused_node, refused_model)


def with_runtime_findings(
    known: Sequence[Finding],
    format: Format,
    document: Document,
    messages: Mapping[Runtime, str | None],
    pool: WorkerPool,
) -> list[Finding]:
    """The `known` findings, and why a runtime refuses the model.

    `messages` has what it said, if anything, under each of its settings. The first refusal is explained.
    """
    network = document.network
    runtime = max(messages, key=lambda each: messages[each] is not None)
    engine = engine_for(format, network.label, runtime)
    backend, message = engine.backend, messages[runtime]
    if not backend.try_loading:
        raise GraphLensError(
            f"{network.label}: graphlens cannot ask {backend.title} whether it loads a model.", _RUN_IT
        )
    if message is None:
        return list(known)
    title = backend.title
    if not all(messages.values()):
        title += f", only with {', '.join(f'{name}={runtime.options[name]!r}' for name in backend.own_defaults)},"
    nodes = list(backend.refused_nodes(document, Trials(document, engine, pool)))
    refusal = Refusal(network, backend.name, title, message, nodes, known)
    found = [*known, *(finding for rule in RUNTIME_RULES for finding in rule(refusal))]
    return sorted(found, key=lambda finding: SEVERITIES.index(finding.severity))
