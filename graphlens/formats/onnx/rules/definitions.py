"""One name, defined more than once in one graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial

from onnx import FunctionProto

from ....errors import Advice
from ....graph.grouping import repeats
from ....graph.network import positions
from ....graph.records import Graph, TensorId, UseSite
from ....graph.text import listed
from ....naming.findings import Finding, asking_about, choosing, keys, rule
from ....naming.fixes import renaming_nodes
from ....naming.plan import Plan
from ..disambiguation import equal_constants
from ..edit import Drop
from ..protos import Body
from .context import ORT, RuleContext

_REFUSES = "refuses the model: 'Duplicate definition of name'"
_REFUSES_INPUT = "refuses the model: 'Duplicate definition-site'"


def _repeats(model: RuleContext, kind: str) -> Iterator[tuple[Graph, str, list[TensorId]]]:
    """The names with several definitions. Each is of exactly one kind, and so gives one finding."""
    for graph, names in zip(model.network.graphs, model.defined, strict=True):
        repeated = {name: refs for name, refs in names.items() if name and len(refs) > 1}
        returned = Counter(use.name for use in graph.outputs) if repeated else {}
        for name, refs in repeated.items():
            nodes = [model.network.nodes[node] for node, _ in refs]
            if all(node.file_index is None for node in nodes):
                found = "inputs" if any(node.kind == "input" for node in nodes) else "initializers"
            else:
                found = "source" if nodes[0].file_index is None else "outputs" if returned.get(name, 0) > 1 else "nodes"
            if found == kind:
                yield graph, name, refs


def _redefinition(model: RuleContext, graph: Graph, name: str, refs: list[TensorId], context: str) -> Finding:
    """onnxruntime turns Constant nodes into initializers before it looks for repeated names.

    So it misses a repeat if only Constant nodes add to a definition of the main graph, or one does to a parameter.
    """
    first, *others = (model.network.nodes[node] for node, _ in refs)
    is_overlooked = graph.role == "function" and first.kind == "input" and len(others) == 1
    is_overlooked |= graph.id == 0 and first.kind != "op"
    if is_overlooked and all(node.kind == "constant" for node in others):
        effect = "silently gives every use the same value."
        return _finding(model, graph, name, refs, f"{context} onnxruntime {effect}", refused=False)
    effect = "refuses the model" if graph.id else _REFUSES
    return _finding(model, graph, name, refs, f"{context} onnxruntime {effect}.")


def _finding(
    model: RuleContext, graph: Graph, name: str, refs: list[TensorId], message: str, refused: bool = True
) -> Finding:
    network, undecided = model.network, model.network.undecided_uses(refs)
    advice: Advice | str
    if undecided:
        advice = asking_about(network, undecided)
    elif all(node in model.parsed.initializers for node, _ in refs) and equal_constants(model.parsed, refs):
        advice = "Drop the copies, which hold the same values."
    elif name:
        advice = "Give each definition a name of its own, together with the uses that mean it."
    else:
        advice = "Name them."
    fix = partial(_separate, model, graph, refs, undecided)
    return Finding(name, graph.id, refs, message, advice, fix, ORT if refused else ())


def _separate(model: RuleContext, graph: Graph, refs: list[TensorId], undecided: list[UseSite], plan: Plan) -> None:
    name = model.network.slot(refs[0]).name
    if (chosen := plan.questions.decide(undecided)) is None:
        plan.frozen.update(refs)
        return
    for site, ref in chosen.items():
        plan.bind(site, ref)
    inputs, distinct = positions(graph.inputs), list[TensorId]()
    for ref in refs:
        rivals = distinct if ref[0] in model.parsed.initializers and ref not in inputs else []
        if twin := next((other for other in rivals if equal_constants(model.parsed, [other, ref])), None):
            plan.merge(ref, twin)
        else:
            distinct.append(ref)
    # Callers know the inputs and outputs by name, so those have the first claim to it.
    outputs = [plan.source(UseSite(graph.id, None, at)) for at, use in enumerate(graph.outputs) if use.name == name]
    keeper = next(ref for ref in (*inputs, *outputs, *distinct) if ref in distinct)
    for ref in distinct:
        if ref != keeper or not name:
            plan.rename(ref)


@rule("error", title="Several nodes define one name")
def non_ssa(model: RuleContext, _: object) -> Iterator[Finding]:
    """Several node outputs define one name. A use means the latest earlier definition; where one is overwritten
    before anything reads it, the use is undecided."""
    for graph, name, refs in _repeats(model, "nodes"):
        yield _redefinition(model, graph, name, refs, f"{keys(model.network, refs)} all define {name!r}.")


@rule("error", title="A node reuses an input's or a weight's name")
def redefined_source(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node output reuses the name of an input or an initializer."""
    for graph, name, refs in _repeats(model, "source"):
        source, *others = (model.network.nodes[node] for node, _ in refs)
        definers = listed(node.title for node in others)
        yield _redefinition(model, graph, name, refs, f"{definers} defines {name!r} again, after {source.title}.")


@rule("error", title="Outputs share a name")
def dup_output_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """Different tensors are graph outputs under one name. Declared types may tell which is which; order does not."""
    for graph, name, refs in _repeats(model, "outputs"):
        held = listed(at for at, use in enumerate(graph.outputs) if use.name == name)
        definers = keys(model.network, refs)
        context = f"Outputs {held} of {graph.title} are all named {name!r}, which {definers} all define."
        yield _redefinition(model, graph, name, refs, context)


@rule("error", title="Inputs share a name")
def dup_input(model: RuleContext, _: object) -> Iterator[Finding]:
    """Two graph inputs or function parameters share a name."""
    for graph, name, refs in _repeats(model, "inputs"):
        runs = graph.role == "function"
        effect = "binds every use to one argument, and loses the others" if runs else _REFUSES_INPUT
        held = listed(at for at, use in enumerate(graph.inputs) if use.name == name)
        message = f"Inputs {held} of {graph.title} are all named {name!r}. onnxruntime {effect}."
        yield _finding(model, graph, name, refs, message, refused=not runs)
    for ref, places in model.network.input_positions.items():
        if len(places) > 1:
            name = model.network.slot(ref).name
            message = f"{name!r} is listed as inputs {listed(places)}. The checker rejects that; onnxruntime runs it."
            yield Finding(name, 0, [ref], message, "Drop the later entries.", partial(_drop_inputs, ref, places[1:]))


def _drop_inputs(ref: TensorId, places: tuple[int, ...], plan: Plan) -> None:
    plan.port_orders[0, "input"] = [at for at in plan.ports(plan.network.main, "input") if at not in places]
    for at in places:
        plan.patch(Drop(0, "input", at), f"drop repeated input {at}", 0, ref, plan.name(ref))


@rule("error", title="Weights share a name")
def dup_initializer(model: RuleContext, _: object) -> Iterator[Finding]:
    """Two initializers of one graph share a name. Equal ones are merged; between different ones, types or the user
    must decide."""
    for graph, name, refs in _repeats(model, "initializers"):
        effect = "refuses the model" if graph.id else "silently uses one: the last if they are small, else the first"
        if not graph.id and len({model.network.slot(ref).type for ref in refs}) > 1:
            effect = "keeps only one, and fails if its type does not suit every use"
        message = f"The initializers {keys(model.network, refs)} are all named {name!r}. onnxruntime {effect}."
        yield _finding(model, graph, name, refs, message, refused=graph.id > 0)


@rule("error", title="A name is missing")
def empty_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """A graph, an input, an initializer or a required output has no name. An omitted optional slot is no fault."""
    for graph, body in zip(model.network.graphs, model.parsed.bodies, strict=True):
        if refs := model.defined[graph.id].get(""):
            context = f"There is no name for {keys(model.network, refs)}, where one is required."
            network = model.network
            refused = graph.id > 0 or any(ref in network.readers or network.nodes[ref[0]].kind == "op" for ref in refs)
            effect = "onnxruntime refuses the model" if refused else "The checker rejects that"
            yield _finding(model, graph, "", refs, f"{context} {effect}.", refused)
        if not graph.name and not isinstance(body.proto, FunctionProto):
            message = f"Graph {graph.id} ({graph.role}) has no name. The checker rejects that; onnxruntime runs it."
            yield Finding("", graph.id, [], message, "Name the graph.", partial(_name_graph, graph))


def _name_graph(graph: Graph, plan: Plan) -> None:
    def edit(bodies: list[Body]) -> None:
        bodies[graph.id].proto.name = graph.role

    plan.patch(edit, "name graph", graph.id, None, "", graph.role)


@rule("error", title="Nodes share a name")
def dup_node_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """Two nodes of one graph or function share a name. The checker misses this."""
    named = (node for node in model.network.nodes if node.name and node.file_index is not None)
    for (graph, name), nodes in repeats(named, lambda node: (node.graph, node.name)).items():
        refused = sum(node.op != "Constant" for node in nodes) > 1
        effect = "refuses the model: 'two nodes with same node name'" if refused else "overlooks it in Constant nodes"
        holders = listed(f"{node.op} (node {node.id})" for node in nodes)
        yield Finding(
            name, graph, model.network.first_refs(node.id for node in nodes),
            f"{holders} are all named {name!r}. onnxruntime {effect}.",
            "Rename the later nodes. No edge changes.", renaming_nodes(nodes[1:]), ORT if refused else (),
        )  # fmt: skip


@rule("error", title="Functions share a name")
def dup_function(model: RuleContext, _: object) -> Iterator[Finding]:
    """Two local functions share their domain, name and overload."""
    network, parsed = model.network, model.parsed
    for (domain, name, overload), graphs in parsed.functions.items():
        if len(graphs) > 1:
            title, equal = ":".join(filter(None, (domain, name, overload))), parsed.are_equal(graphs)
            callers = (network.nodes[node] for node, callees in parsed.callees.items() if callees == graphs)
            yield Finding(
                name, graphs[0], [ref for caller in callers for ref in caller.refs],
                f"Graphs {listed(graphs)} all define the function {title!r}. onnxruntime refuses the model: "
                "'Duplicate model-local function identifier'.",
                "Drop the copies, which are equal." if equal else choosing("They differ. Choose one"),
                partial(_keep_one_function, model, title, graphs, equal), ORT,
            )  # fmt: skip


def _keep_one_function(model: RuleContext, title: str, graphs: list[int], equal: bool, plan: Plan) -> None:
    options = {f"graph {graph}": graph for graph in graphs}
    question = f"Which definition of {title!r} do its calls mean?"
    kept = graphs[0] if equal else plan.questions.ask(f"function {title}", question, options)
    if kept is None:
        return
    functions = [graph.id for graph in model.network.graphs if graph.role == "function"] + [len(model.network.graphs)]
    for graph in set(graphs) - {kept}:
        index = functions.index(graph)
        plan.dropped_graphs.update(range(graph, functions[index + 1]))  # With its subgraphs, which follow it.
        plan.patch(Drop(None, "functions", index), "drop function", graph, None, title)
