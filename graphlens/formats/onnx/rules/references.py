"""Uses that lead nowhere, or to a place that runtimes mishandle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import filterfalse

from ....graph.grouping import grouped
from ....graph.network import Network, positions
from ....graph.records import UseSite
from ....graph.text import listed
from ....naming.findings import EXPORT_AGAIN, Finding, Severity, choosing, keys, rule
from ....naming.fixes import copying
from ....naming.plan import Plan
from ..binding import scopes
from ..disambiguation import fitting
from .context import ORT, RuleContext

_MAX_CANDIDATES = 50


def _root(network: Network, graph: int) -> int:
    return [scope for scope, _ in scopes(network, network.graphs[graph], None)][-1]


@rule("error", title="Something is used but not defined")
def dangling_reference(model: RuleContext, _: object) -> Iterator[Finding]:
    """A name is used but not defined. A rename may have missed a place. The repair offers the values that nothing reads
    and whose types fit; it always asks, since the missing producer may have been deleted."""
    network = model.network
    dangling = (site for site, _ in network.dangling)
    for (_, name), sites in grouped(
        dangling, lambda site: (_root(network, site.graph), network.use(site).name)
    ).items():
        users, uses = network.first_refs(site.node for site in sites), listed(map(network.describe, sites), 3)
        message = f"Nothing defines {name!r}, which {uses} means. onnxruntime refuses the model."
        fix = choosing("Choose the tensor that was meant,")
        yield Finding(name, sites[0].graph, users, message, fix, partial(_reconnect, model, name, sites, message), ORT)


def _reconnect(model: RuleContext, name: str, sites: list[UseSite], message: str, plan: Plan) -> None:
    network = model.network
    # An empty name says nothing about two uses meaning the same.
    for group in [sites] if name else [[site] for site in sites]:
        places = [dict(scopes(network, network.graphs[site.graph], site.node)) for site in group]
        visible = [
            ref
            for graph in places[0]
            for ref in reversed(network.refs(network.graphs[graph]))
            if all(ref[0] < place.get(graph, -1) for place in places) and ref not in plan.merged
        ]
        unread = [ref for ref in visible if ref not in network.readers and ref not in network.possible_readers]
        candidates = list(dict.fromkeys([*unread[:_MAX_CANDIDATES], *visible[:_MAX_CANDIDATES]]))
        for site in group:
            candidates = fitting(model.parsed, model.types.annotated(), site, candidates)
        candidates = [ref for ref in candidates if ref in unread] or candidates
        if (ref := plan.questions.ask_source(group[0], f"{message} Which tensor was meant?", candidates)) is None:
            continue
        for site in group:
            plan.bind(site, ref)
        if name and (public := [site for site in group if site.is_model_output]):
            is_known = ref in network.input_positions or ref in network.output_positions or ref in plan.tensor_names
            if is_known or ref in plan.frozen:
                plan.copy_output(public[0], name)
            else:
                plan.rename(ref, name)


@rule("error", title="A subgraph returns an outer value")
def outer_value_returned(model: RuleContext, _: object) -> Iterator[Finding]:
    """A subgraph lists an outer value as its output, with no node between."""
    network, returned = model.network, defaultdict(list)
    for graph in network.graphs[1:]:
        for position, use in enumerate(graph.outputs):
            if use.source and network.graph_of(use.source) is not graph:
                returned[use.source].append(UseSite(graph.id, None, position))
    for ref, sites in returned.items():
        uses = listed(map(network.describe, sites), 3)
        message = f"The outer tensor {network.key(ref)!r} is {uses}. onnxruntime refuses the model."
        fix = "Return it through an Identity inside the subgraph."
        yield Finding(network.slot(ref).name, sites[0].graph, [ref], message, fix, copying(sites), ORT)


@rule("note", title="One tensor is returned several times")
def repeated_output(model: RuleContext, _: object) -> Iterator[Finding]:
    """One tensor fills several output positions. That is harmless in the main graph and in a Loop, a warning in an
    If branch or a Scan, and an error in a function or a SequenceMap."""
    network = model.network
    for graph in network.graphs:
        severity: Severity = "note"
        effect = "onnxruntime computes it correctly, but code that keys outputs by name sees only one."
        owner = None if graph.owner is None else network.nodes[graph.owner].op
        if graph.role == "function" or owner == "SequenceMap":
            severity, effect = "error", "onnxruntime refuses the model."
        elif owner in ("If", "Scan"):
            severity, effect = "warning", "onnxruntime runs it, but leaves garbage in one of those outputs."
        elif owner not in (None, "Loop"):
            effect = "Code that keys outputs by name sees only one."
        for ref, held in positions(graph.outputs).items():
            if len(held) > 1 and network.graph_of(ref) is graph:
                yield Finding(
                    network.slot(ref).name, graph.id, [ref],
                    f"{network.key(ref)!r} is outputs {listed(held)} of {graph.title}. {effect}",
                    "Pass each repeat through an Identity with a name of its own.",
                    copying([UseSite(graph.id, None, at) for at in held[1:]]),
                    ORT if severity == "error" else (), severity,
                )  # fmt: skip


@rule("note", title="An input is also an output")
def input_is_output(model: RuleContext, _: object) -> Iterator[Finding]:
    """An input is passed straight to an output. That is harmless in the main graph, and a warning in a function or
    a Scan."""
    network = model.network
    for graph in network.graphs:
        refused = graph.role == "function"
        if graph.id == 0:
            effect = "onnxruntime 1.32 runs it; 1.23 can overwrite that output, and TensorRT is reported to refuse it."
        elif refused:
            effect = "onnxruntime refuses the model."
        elif graph.owner is not None and network.nodes[graph.owner].op == "Scan":
            effect = "onnxruntime runs it, but never writes that output."
        else:
            continue
        for ref, held in positions(graph.outputs).items():
            if network.nodes[ref[0]].kind == "input" and network.graph_of(ref) is graph:
                yield Finding(
                    network.slot(ref).name, graph.id, [ref],
                    f"The input {network.key(ref)!r} is also output {listed(held)} of {graph.title}. {effect}",
                    "Pass it through an Identity, which gives the output a new name.",
                    copying([UseSite(graph.id, None, at) for at in held]),
                    ORT if refused else (), "warning" if graph.id else "note",
                )  # fmt: skip


@rule("note", title="A name looks like another tensor's slot")
def slot_like_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """A name looks like `node:slot`, but that slot of that node is another tensor."""
    network = model.network
    for name, refs in model.defined[0].items():
        if ":" in name and (others := [r for r in network.names.find(name) if r not in refs]):
            message = (
                f"{keys(network, refs)} is named {name!r}, but read as node:slot that is {keys(network, others)}. "
                "onnxruntime goes by the name; tools that come from TensorFlow parse it."
            )
            yield Finding(name, 0, [*refs, *others], message, "Use the keys, or choose another name with rename().")


@rule("note", title="Nodes are out of order")
def unsorted_nodes(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node comes before one that it reads. No name is at fault, but the checker's message is the same as for a
    dangling reference. It is an error if the nodes form a cycle, or are in a subgraph or a function."""
    network = model.network
    for graph in filterfalse(network.is_sorted, network.graphs):
        reads = [(ref, node.id) for node in network.nodes_of(graph) for ref in network.needs(node)]
        early = [ref for ref, reader in reads if ref[0] > reader and network.graph_of(ref) is graph]
        if not early:
            continue
        place = {node.id: index for index, node in enumerate(network.in_order(graph))}
        cyclic = [ref for ref, reader in reads if place.get(ref[0], -1) > place[reader]]
        refs = list(dict.fromkeys(cyclic or early))
        name = network.slot(refs[0]).name
        context = f"{keys(network, refs)} is read before it is defined in {graph.title}"
        if cyclic:
            message = f"{context}, and depends on its own reader. onnxruntime refuses the model."
            yield Finding(name, graph.id, refs, message, EXPORT_AGAIN, refused_by=ORT, severity="error")
        elif graph.id:
            message = f"{context}. onnxruntime sorts only the main graph, and refuses the model."
            yield Finding(name, graph.id, refs, message, "Sort the nodes topologically.", None, ORT, "error")
        else:
            message = f"{context}. The checker rejects that; onnxruntime sorts the nodes itself."
            yield Finding(name, graph.id, refs, message, "Sort the nodes topologically, if a tool needs that.")
