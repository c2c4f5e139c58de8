"""Nodes and functions whose own names or outputs are at fault."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from ....graph.grouping import grouped, repeats
from ....graph.records import Node, UseSite
from ....graph.text import listed
from ....naming.findings import Finding, asking_about, rule
from ....naming.fixes import renaming_nodes
from ....naming.plan import Plan
from ..edit import set_control_input
from ..read import ParsedGraphDef
from ..references import is_legal, made_legal, node_and_slot
from .context import TF, RuleContext, ask_control, nodes_by_name, refs_of, refusal, titles


def naming_finding(model: RuleContext, nodes: list[Node], context: str, words: str) -> Finding:
    network, name, graph = model.network, nodes[0].name, nodes[0].graph
    sites = network.undecided_uses(refs_of(nodes))
    fix = asking_about(network, sites) if sites else "Give each node a legal name of its own."
    effect, refused_by = refusal(graph, words)
    mend = partial(_separate, model.parsed, nodes, sites)
    return Finding(name, graph, refs_of(nodes), f"{context} {effect}", fix, mend, refused_by)


def _separate(parsed: ParsedGraphDef, nodes: list[Node], sites: list[UseSite], plan: Plan) -> None:
    network, name, graph = plan.network, nodes[0].name, nodes[0].graph
    chosen = plan.questions.decide(site for site in sites if site not in plan.bindings)
    edits = [
        ask_control(plan, dependent, name, targets)
        for dependent in (network.graphs[graph].nodes if len(nodes) > 1 else ())
        if len(targets := parsed.control_sources.get(dependent, {}).get(name, [])) > 1
    ]
    if chosen is None or None in edits:
        plan.frozen.update(refs_of(nodes))
        return
    for site, ref in chosen.items():
        plan.bind(site, ref)
    for edit in filter(None, edits):
        set_control_input(parsed, plan, edit)
    # Callers know inputs and outputs by name, so those have the first claim to it.
    keeper = max(nodes, key=lambda node: (node.kind == "input", (node.id, 0) in network.output_positions))
    for node in nodes:
        if node is not keeper or not (graph or is_legal(name)):
            plan.rename_node(node.id, plan.fresh(made_legal(name)))


@rule("error", title="Nodes share a name")
def dup_node_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """Several nodes of one graph or function share a name. Nodes may come in any order, so a use of that name is
    undecided, unless only one of them has the slot."""
    for _graph, name, nodes in nodes_by_name(model):
        if len(nodes) > 1:
            context = f"{listed(f'{node.op} (node {node.id})' for node in nodes)} are all named {name!r}."
            yield naming_finding(model, nodes, context, "Node is not unique")


@rule("error", title="A node's name is not allowed")
def illegal_node_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node's name is empty, or has a character that TensorFlow does not allow there."""
    for graph, name, nodes in nodes_by_name(model):
        if graph == 0 and len(nodes) == 1 and not is_legal(name) and node_and_slot(name)[0] == name:
            context = f"The name of {nodes[0].title} is not a letter, digit or dot followed by those and _ / > -."
            yield naming_finding(model, nodes, context, "Node name contains invalid characters")


@rule("error", title="Functions share a name")
def dup_function(model: RuleContext, _: object) -> Iterator[Finding]:
    """Different functions in the library share a name."""
    functions = model.parsed.functions
    for name, graphs in repeats(functions, lambda graph: functions[graph].signature.name).items():
        if any(functions[graph] != functions[graphs[0]] for graph in graphs[1:]):
            message = (
                f"Graphs {listed(graphs)} are different functions, all named {name!r}. tensorflow refuses the model."
            )
            yield Finding(name, graphs[0], [], message, "Export the model again.", refused_by=TF)


@rule("note", title="Names differ only in letter case")
def case_only_names(model: RuleContext, _: object) -> Iterator[Finding]:
    """Node names differ only in letter case. TensorFlow imports them as they are, but its Python API would have
    given the later one a suffix, so code that builds the graph anew gets other names."""
    firsts = (nodes[0] for _, _, nodes in nodes_by_name(model) if nodes[0].file_index is not None)
    for (graph, _name), nodes in repeats(firsts, lambda node: (node.graph, node.name.lower())).items():
        message = (
            f"{listed(repr(node.name) for node in nodes)} differ only in case. tensorflow keeps them apart on "
            "import, but renames one if the graph is built again in Python."
        )
        fix = "Rename all but the first."
        yield Finding(nodes[0].name, graph, refs_of(nodes), message, fix, renaming_nodes(nodes[1:]))


@rule("note", title="A node's outputs are unknown")
def unknown_outputs(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node's outputs are unknown, as with a custom op. Neither the file nor TensorFlow's list of ops has them. It
    shows those that have a declared shape or are read, so it may have more, and in a function their order is a
    guess."""
    for op, nodes in grouped(sorted(model.parsed.guessed), lambda node: model.network.nodes[node].op).items():
        message = f"The outputs of {titles(model.network, nodes)} are not defined, so their number is a guess."
        fix = "Export a SavedModel, which carries its ops' definitions."
        yield Finding(op, model.network.nodes[nodes[0]].graph, model.network.first_refs(nodes), message, fix)
