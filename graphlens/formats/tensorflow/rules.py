"""What can be wrong with the names in a GraphDef."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Protocol

from ...graph.network import Network
from ...graph.records import Node, Ref, Site
from ...graph.text import counted, listed
from ...naming.findings import Finding, rule
from ...naming.plan import Plan
from .read import Reading
from .references import colocations, is_legal, made_legal, node_and_slot, node_named_in
from .write import Rewait, Uncolocate, rewait

_TF = ("tensorflow",)
_REFUSES = "tensorflow refuses the model"
_CHOOSE = "Choose what was meant, with fix(choices=...)."
_MAX_CANDIDATES = 50


class Subject(Protocol):
    network: Network
    reading: Reading


def _namesakes(model: Subject) -> Iterator[tuple[int, str, list[Node]]]:
    for graph, names in enumerate(model.reading.namespaces):
        for name, numbers in names.nodes.items():
            yield graph, name, [model.network.nodes[number] for number in numbers]


def _refs(nodes: Iterable[Node]) -> list[Ref]:
    return [ref for node in nodes for ref in node.refs]


def _first_refs(network: Network, nodes: Iterable[int | None]) -> list[Ref]:
    return [ref for node in dict.fromkeys(nodes) if node is not None for ref in network.nodes[node].refs[:1]]


def _refusal(graph: int, words: str) -> tuple[str, tuple[str, ...]]:
    """A fault in a function shows only once something calls that."""
    return ("tensorflow cannot call the function.", ()) if graph else (f"{_REFUSES}: '{words}'.", _TF)


def _naming_finding(model: Subject, nodes: list[Node], subject: str, words: str) -> Finding:
    network, name, graph = model.network, nodes[0].name, nodes[0].graph
    sites = list(dict.fromkeys(site for ref in _refs(nodes) for site in network.possible_readers.get(ref, ())))
    fix = "Give each node a legal name of its own."
    if sites:
        fix = f"The file does not say which is meant by {listed(map(network.describe, sites), 3)}. {_CHOOSE}"
    effect, refused_by = _refusal(graph, words)
    mend = partial(_separate, model.reading, nodes, sites)
    return Finding(name, graph, _refs(nodes), f"{subject} {effect}", fix, mend, refused_by)


def _separate(reading: Reading, nodes: list[Node], sites: list[Site], plan: Plan) -> None:
    network, name, graph = plan.network, nodes[0].name, nodes[0].graph
    open_before, chosen = len(plan.questions), {}
    for site in (site for site in sites if site not in plan.bindings):
        use = network.use(site)
        chosen[site] = plan.ask_source(site, f"Which {use.name!r} does {network.describe(site)} mean?", use.candidates)
    edits = [
        _ask_control(plan, waiter, name, targets)
        for waiter in (network.graphs[graph].nodes if len(nodes) > 1 else ())
        if len(targets := reading.waits.get(waiter, {}).get(name, [])) > 1
    ]
    if len(plan.questions) > open_before:
        plan.frozen.update(_refs(nodes))
        return
    for site, ref in chosen.items():
        assert ref
        plan.bind(site, ref)
    for edit in filter(None, edits):
        rewait(reading, plan, edit)
    # Callers know inputs and outputs by name, so those have the first claim to it.
    keeper = max(nodes, key=lambda node: (node.kind == "input", (node.id, 0) in network.output_positions))
    for node in nodes:
        if node is not keeper or not (graph or is_legal(name)):
            plan.rename_node(node.id, plan.fresh(made_legal(name)))


def _ask_control(plan: Plan, waiter: int, name: str, targets: list[int], *, may_drop: bool = False) -> Rewait | None:
    nodes = plan.network.nodes
    options: dict[str, tuple[int, ...]] = {f"{nodes[target].name}#{target}": (target,) for target in targets}
    message = f"Which node does the control input '^{name}' of {nodes[waiter].title} mean?"
    choice = plan.ask(f"node {waiter} after {name}", message, options | ({"drop": ()} if may_drop else {}))
    return None if choice is None else Rewait(waiter, name, choice)


@rule("error")
def dup_node_name(model: Subject, _: object) -> Iterator[Finding]:
    """Several nodes of one graph or function share a name. Nodes may come in any order, so a use of that name is
    undecided, unless only one of them has the slot."""
    for _graph, name, nodes in _namesakes(model):
        if len(nodes) > 1:
            subject = f"{listed(f'{node.op} (node {node.id})' for node in nodes)} are all named {name!r}."
            yield _naming_finding(model, nodes, subject, "Node is not unique")


@rule("error")
def illegal_node_name(model: Subject, _: object) -> Iterator[Finding]:
    """A node's name is empty, or has a character that TensorFlow does not allow there."""
    for graph, name, nodes in _namesakes(model):
        if graph == 0 and len(nodes) == 1 and not is_legal(name) and node_and_slot(name)[0] == name:
            subject = f"The name of {nodes[0].title} is not a letter, digit or dot followed by those and _ / > -."
            yield _naming_finding(model, nodes, subject, "Node name contains invalid characters")


@rule("error")
def op_or_tensor(model: Subject, _: object) -> Iterator[Finding]:
    """`op` names a node and `op:0` its first tensor, and one stands where the other belongs: a node is named `op:0`,
    or a control input is `^op:0`. It is a warning where a signature names `op`."""
    network, reading = model.network, model.reading
    for graph, name, nodes in _namesakes(model):
        stem, slot = node_and_slot(name)
        if graph == 0 and len(nodes) == 1 and stem != name:
            subject = f"{nodes[0].title} has a tensor's name: as an input, {name!r} is slot {slot} of a node {stem!r}."
            yield _naming_finding(model, nodes, subject, "Node name contains invalid characters")
    for (graph, name), waiters in _unanswered_controls(model).items():
        if targets := reading.namespaces[graph].nodes.get(node_named_in(name, graph)):
            effect, refused_by = _refusal(graph, "Unknown input node")
            message = f"The control input '^{name}' of {_titles(network, waiters)} is no other node's name. {effect}"
            is_clear = len(targets) == 1 and targets[0] not in waiters
            fix = "Wait for the tensor's node." if is_clear else _CHOOSE
            mend = partial(_redirect_controls, reading, waiters, name, targets, is_clear)
            yield Finding(name, graph, _first_refs(network, waiters), message, fix, mend, refused_by)
    for use in network.main.inputs + network.main.outputs:
        if use.source and use.name == network.nodes[use.source[0]].name:
            message = (
                f"The signature's {use.signature_key!r} is {use.name!r}, which names a node and not a tensor. "
                "tensorflow's Session.run gives None for it, and get_tensor_by_name raises."
            )
            yield Finding(use.name, 0, [use.source], message, f"Export it as '{use.name}:0'.", severity="warning")


def _titles(network: Network, nodes: list[int]) -> str:
    return listed((network.nodes[node].title for node in nodes), 3)


def _unanswered_controls(model: Subject) -> dict[tuple[int, str], list[int]]:
    missing = defaultdict(list)
    for waiter, waits in model.reading.waits.items():
        for name in (name for name, targets in waits.items() if not targets):
            missing[model.network.nodes[waiter].graph, name].append(waiter)
    return missing


def _redirect_controls(
    reading: Reading, waiters: list[int], name: str, targets: list[int], is_clear: bool, plan: Plan
) -> None:
    for waiter in waiters:
        others = [target for target in targets if target != waiter]
        edit = Rewait(waiter, name, (*others,)) if is_clear else _ask_control(plan, waiter, name, others, may_drop=True)
        if edit:
            rewait(reading, plan, edit)


def _dangling(model: Subject) -> dict[tuple[int, str], list[Site]]:
    """The uses that lead nowhere, by the node that they name."""
    missing = defaultdict(list)
    for site, use in model.network.dangling:
        missing[site.graph, node_named_in(use.name, site.graph)].append(site)
    for graph, use in ((0, use) for use in model.network.main.inputs if not use.possible_sources):
        missing.setdefault((graph, node_named_in(use.name, graph)), [])
    return missing


def _reconnect(sites: list[Site], nodes: list[Node], plan: Plan) -> None:
    network, spelled = plan.network, defaultdict(list)
    for site in sites:
        spelled[network.use(site).name].append(site)
    for text, group in spelled.items():
        readers = {site.node for site in group}
        candidates = _refs(node for node in nodes if node.id not in readers)[:_MAX_CANDIDATES]
        if ref := plan.ask_source(group[0], f"There is no {text!r}. Which tensor was meant?", candidates):
            for site in group:
                plan.bind(site, ref)


@rule("error")
def missing_slot(model: Subject, _: object) -> Iterator[Finding]:
    """An input names a node that exists, but an output that the node does not have."""
    network = model.network
    for (graph, name), sites in _dangling(model).items():
        if sites and (nodes := [network.nodes[node] for node in model.reading.namespaces[graph].nodes.get(name, ())]):
            effect, refused_by = _refusal(graph, "Connecting to invalid output")
            uses = listed((f"{network.describe(site)} reads {network.use(site).name!r}" for site in sites), 3)
            message = f"{nodes[0].title} has {counted(len(nodes[0].outputs), 'output')}, but {uses}. {effect}"
            refs = _first_refs(network, (site.node for site in sites))
            yield Finding(name, graph, refs, message, _CHOOSE, partial(_reconnect, sites, nodes), refused_by)


@rule("error")
def dangling_reference(model: Subject, _: object) -> Iterator[Finding]:
    """An input, a control input or a colocation names a node that does not exist, as when a rename missed a place.
    The repair offers the nodes with similar names and those that nothing reads, and drops a colocation."""
    network, reading = model.network, model.reading
    sites, waiters, colocated = _dangling(model), _unanswered_controls(model), defaultdict(list)
    for node, proto in reading.protos.items():
        for name in colocations(proto) if network.nodes[node].graph == 0 else ():  # Functions keep stale ones.
            colocated[0, name].append(node)
    for key in dict.fromkeys([*sites, *waiters, *colocated]):
        graph, name = key
        if node_named_in(name, graph) in reading.namespaces[graph].nodes or name in reading.namespaces[graph].nodes:
            continue
        read, waiting, placed = sites.get(key, []), waiters.get(key, []), colocated.get(key, [])
        users = listed([*map(network.describe, read), *(network.nodes[node].title for node in waiting + placed)], 3)
        effect, refused_by = _refusal(graph, "Unknown input node" if key in sites or waiting else "unknown node")
        yield Finding(
            name, graph, _first_refs(network, [*(site.node for site in read), *waiting, *placed]),
            f"There is no node {name!r}, which {users or 'the signature'} refers to. {effect}",
            _CHOOSE if key in sites or waiting else "Drop the colocation, which only places the node on a device.",
            partial(_replace_missing, reading, graph, name, read, waiting, bool(placed)), refused_by,
        )  # fmt: skip


def _replace_missing(
    reading: Reading, graph: int, name: str, sites: list[Site], waiters: list[int], is_colocated: bool, plan: Plan
) -> None:
    network, named = plan.network, reading.namespaces[graph].nodes
    near = [node for other in difflib.get_close_matches(name[:200], list(named)[:5000]) for node in named[other]]
    read = {node for (node, _), readers in network.readers.items() if any(site.node is not None for site in readers)}
    unread = [node for node in network.graphs[graph].nodes if node not in read]
    likely = list(dict.fromkeys(near + unread))[:_MAX_CANDIDATES]
    _reconnect(sites, [network.nodes[node] for node in likely], plan)
    _redirect_controls(reading, waiters, name, likely, False, plan)
    if is_colocated:
        plan.patch(Uncolocate(graph, name), "drop colocation", graph, None, name)


@rule("error")
def dup_function(model: Subject, _: object) -> Iterator[Finding]:
    """Different functions in the library share a name."""
    functions, sharing = model.reading.functions, defaultdict(list)
    for graph, function in functions.items():
        sharing[function.signature.name].append(graph)
    for name, graphs in sharing.items():
        if any(functions[graph] != functions[graphs[0]] for graph in graphs[1:]):
            message = f"Graphs {listed(graphs)} are different functions, all named {name!r}. {_REFUSES}."
            yield Finding(name, graphs[0], [], message, "Export the model again.", refused_by=_TF)


@rule("note")
def case_only_names(model: Subject, _: object) -> Iterator[Finding]:
    """Node names differ only in letter case. TensorFlow imports them as they are, but its Python API would have
    given the later one a suffix, so code that builds the graph anew gets other names."""
    folded: dict[tuple[int, str], list[Node]] = defaultdict(list)
    for graph, name, nodes in _namesakes(model):
        if nodes[0].file_index is not None:
            folded[graph, name.lower()].append(nodes[0])
    for (graph, _name), nodes in folded.items():
        if len(nodes) > 1:

            def mend(plan: Plan, nodes: list[Node] = nodes) -> None:
                for node in nodes[1:]:
                    plan.rename_node(node.id)

            message = (
                f"{listed(repr(node.name) for node in nodes)} differ only in case. tensorflow keeps them apart on "
                "import, but renames one if the graph is built again in Python."
            )
            yield Finding(nodes[0].name, graph, _refs(nodes), message, "Rename all but the first.", mend)


@rule("note")
def unknown_outputs(model: Subject, _: object) -> Iterator[Finding]:
    """Neither the file nor TensorFlow's list of ops says which outputs a node has, as with a custom op. It shows
    those that have a declared shape or are read, so it may have more, and in a function their order is a guess."""
    by_op = defaultdict(list)
    for node in sorted(model.reading.guessed):
        by_op[model.network.nodes[node].op].append(node)
    for op, nodes in by_op.items():
        message = f"The outputs of {_titles(model.network, nodes)} are not defined, and are taken from their uses."
        fix = "Export a SavedModel, which carries its ops' definitions."
        yield Finding(op, model.network.nodes[nodes[0]].graph, _first_refs(model.network, nodes), message, fix)
