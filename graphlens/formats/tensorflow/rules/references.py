"""Inputs, control inputs and colocations that do not lead to what they should."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from ....graph.grouping import grouped
from ....graph.records import Node, UseSite
from ....graph.text import counted, listed
from ....naming.findings import Finding, choosing, rule
from ....naming.plan import Plan
from ..edit import DropColocation, SetControlInput, set_control_input
from ..read import ParsedGraphDef
from ..references import colocations, node_and_slot, node_named_in
from .context import RuleContext, ask_control, nodes_by_name, refs_of, refusal, titles
from .definitions import naming_finding

_CHOOSE = choosing("Choose what was meant,")
_MAX_CANDIDATES = 50


@rule("error", title="A node and a tensor are mixed up")
def op_or_tensor(model: RuleContext, _: object) -> Iterator[Finding]:
    """A tensor's name, such as `op:0`, stands where a node's belongs. Either a node is named `op:0`, or a control input
    is `^op:0`. It is a warning where a signature names `op`."""
    network, parsed = model.network, model.parsed
    for graph, name, nodes in nodes_by_name(model):
        stem, slot = node_and_slot(name)
        if graph == 0 and len(nodes) == 1 and stem != name:
            context = f"{nodes[0].title} has a tensor's name: as an input, {name!r} is slot {slot} of a node {stem!r}."
            yield naming_finding(model, nodes, context, "Node name contains invalid characters")
    for (graph, name), dependents in _unanswered_controls(model).items():
        if targets := parsed.namespaces[graph].nodes.get(node_named_in(name, graph)):
            effect, refused_by = refusal(graph, "Unknown input node")
            message = f"The control input '^{name}' of {titles(network, dependents)} is no other node's name. {effect}"
            is_clear = len(targets) == 1 and targets[0] not in dependents
            fix = "Wait for the tensor's node." if is_clear else _CHOOSE
            mend = partial(_redirect_controls, parsed, dependents, name, targets, is_clear)
            yield Finding(name, graph, network.first_refs(dependents), message, fix, mend, refused_by)
    for use in network.main.inputs + network.main.outputs:
        if use.source and use.name == network.nodes[use.source[0]].name:
            message = (
                f"The signature's {use.signature_key!r} is {use.name!r}, which names a node and not a tensor. "
                "tensorflow's Session.run gives None for it, and get_tensor_by_name raises."
            )
            yield Finding(use.name, 0, [use.source], message, f"Export it as '{use.name}:0'.", severity="warning")


def _unanswered_controls(model: RuleContext) -> dict[tuple[int, str], list[int]]:
    missing = defaultdict(list)
    for dependent, waits in model.parsed.control_sources.items():
        for name in (name for name, targets in waits.items() if not targets):
            missing[model.network.nodes[dependent].graph, name].append(dependent)
    return missing


def _redirect_controls(
    parsed: ParsedGraphDef, dependents: list[int], name: str, targets: list[int], is_clear: bool, plan: Plan
) -> None:
    for dependent in dependents:
        others = [target for target in targets if target != dependent]
        edit = (
            SetControlInput(dependent, name, (*others,))
            if is_clear
            else ask_control(plan, dependent, name, others, may_drop=True)
        )
        if edit:
            set_control_input(parsed, plan, edit)


def _dangling(model: RuleContext) -> dict[tuple[int, str], list[UseSite]]:
    """The uses that lead nowhere, by the node that they name."""
    network = model.network
    sites = (site for site, _ in network.dangling)
    missing = grouped(sites, lambda site: (site.graph, node_named_in(network.use(site).name, site.graph)))
    for use in network.main.inputs:
        if not use.possible_sources:
            missing.setdefault((0, node_named_in(use.name, 0)), [])
    return missing


def _consequence(graph: int, sites: list[UseSite], words: str) -> tuple[str, tuple[str, ...]]:
    """What TensorFlow does about uses that lead nowhere. It imports a graph without looking at the signatures."""
    if graph == 0 and all(site.node is None for site in sites):
        return "tensorflow imports the graph, but raises when that signature is used.", ()
    return refusal(graph, words)


def _reconnect(sites: list[UseSite], nodes: list[Node], plan: Plan) -> None:
    for text, group in grouped(sites, lambda site: plan.network.use(site).name).items():
        readers = {site.node for site in group}
        candidates = refs_of(node for node in nodes if node.id not in readers)[:_MAX_CANDIDATES]
        if ref := plan.questions.ask_source(group[0], f"There is no {text!r}. Which tensor was meant?", candidates):
            for site in group:
                plan.bind(site, ref)


@rule("error", title="An input names a missing slot")
def missing_slot(model: RuleContext, _: object) -> Iterator[Finding]:
    """An input names a node that exists, but an output that the node does not have."""
    network = model.network
    for (graph, name), sites in _dangling(model).items():
        if nodes := [network.nodes[node] for node in model.parsed.namespaces[graph].nodes.get(name, ())]:
            effect, refused_by = _consequence(graph, sites, "Connecting to invalid output")
            uses = listed((f"{network.describe(site)} reads {network.use(site).name!r}" for site in sites), 3)
            uses = uses or "the signature feeds another"
            message = f"{nodes[0].title} has {counted(len(nodes[0].outputs), 'output')}, but {uses}. {effect}"
            refs = network.first_refs(site.node for site in sites)
            yield Finding(name, graph, refs, message, _CHOOSE, partial(_reconnect, sites, nodes), refused_by)


@rule("error", title="Something is used but not defined")
def dangling_reference(model: RuleContext, _: object) -> Iterator[Finding]:
    """An input, a control input or a colocation names a node that does not exist. A rename may have missed it. The
    repair offers the nodes with similar names and those that nothing reads, and drops a colocation."""
    network, parsed = model.network, model.parsed
    sites, dependents, colocated = _dangling(model), _unanswered_controls(model), defaultdict(list)
    for node, proto in parsed.protos.items():
        for name in colocations(proto) if network.nodes[node].graph == 0 else ():  # Functions keep stale ones.
            colocated[0, name].append(node)
    for key in dict.fromkeys([*sites, *dependents, *colocated]):
        graph, name = key
        if node_named_in(name, graph) in parsed.namespaces[graph].nodes or name in parsed.namespaces[graph].nodes:
            continue
        read, waiting, placed = sites.get(key, []), dependents.get(key, []), colocated.get(key, [])
        users = listed([*map(network.describe, read), *(network.nodes[node].title for node in waiting + placed)], 3)
        words = "Unknown input node" if waiting or any(site.node is not None for site in read) else "unknown node"
        effect, refused_by = refusal(graph, words) if waiting or placed else _consequence(graph, read, words)
        yield Finding(
            name, graph, network.first_refs([*(site.node for site in read), *waiting, *placed]),
            f"There is no node {name!r}, which {users or 'the signature'} refers to. {effect}",
            _CHOOSE if key in sites or waiting else "Drop the colocation, which only places the node on a device.",
            partial(_replace_missing, parsed, graph, name, read, waiting, bool(placed)), refused_by,
        )  # fmt: skip


def _replace_missing(
    parsed: ParsedGraphDef,
    graph: int,
    name: str,
    sites: list[UseSite],
    dependents: list[int],
    is_colocated: bool,
    plan: Plan,
) -> None:
    network, named = plan.network, parsed.namespaces[graph].nodes
    near = [node for other in difflib.get_close_matches(name[:200], list(named)[:5000]) for node in named[other]]
    read = {node for (node, _), readers in network.readers.items() if any(site.node is not None for site in readers)}
    unread = [node for node in network.graphs[graph].nodes if node not in read]
    likely = list(dict.fromkeys(near + unread))[:_MAX_CANDIDATES]
    _reconnect(sites, [network.nodes[node] for node in likely], plan)
    _redirect_controls(parsed, dependents, name, likely, False, plan)
    if is_colocated:
        plan.patch(DropColocation(graph, name), "drop colocation", graph, None, name)
