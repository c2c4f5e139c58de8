"""One name, defined more than once in one graph."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

from onnx import FunctionProto

from ....graph.network import positions
from ....graph.records import Graph, Ref, Site
from ....graph.text import listed
from ....naming.findings import Finding, keys, rule
from ....naming.plan import Plan
from ..protos import function_id
from ..settling import equal_constants
from ..write import Drop
from .subject import ORT, Subject


def _repeats(model: Subject, kind: str) -> Iterator[tuple[Graph, str, list[Ref]]]:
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


def repeat_finding(
    model: Subject, graph: Graph, name: str, refs: list[Ref], message: str, refused: bool = True
) -> Finding:
    network = model.network
    undecided = list(dict.fromkeys(site for ref in refs for site in network.possible_readers.get(ref, ())))
    fix = "Give each definition a name of its own, together with the uses that mean it." if name else "Name them."
    if undecided:
        fix = (
            f"The file does not say which is meant by {listed(map(network.describe, undecided), 3)}. Choose with "
            "fix(choices=...)."
        )
    elif all(node in model.reading.initializers for node, _ in refs) and equal_constants(model.reading, refs):
        fix = "Drop the copies, which hold the same values."
    mend = partial(_separate, model, graph, refs, undecided)
    return Finding(name, graph.id, refs, message, fix, mend, ORT if refused else ())


def _separate(model: Subject, graph: Graph, refs: list[Ref], undecided: list[Site], plan: Plan) -> None:
    network, name = model.network, model.network.slot(refs[0]).name
    chosen = {
        site: plan.ask_source(site, f"Which {name!r} does {network.describe(site)} mean?", network.use(site).candidates)
        for site in undecided
    }
    if None in chosen.values():
        plan.frozen.update(refs)
        return
    for site, ref in chosen.items():
        assert ref
        plan.bind(site, ref)
    inputs, distinct = positions(graph.inputs), list[Ref]()
    for ref in refs:
        is_stored = ref[0] in model.reading.initializers
        twins = (
            other
            for other in distinct
            if is_stored and ref not in inputs and equal_constants(model.reading, [other, ref])
        )
        if twin := next(twins, None):
            plan.merge(ref, twin)
        else:
            distinct.append(ref)
    # Callers know the inputs and outputs by name, so those have the first claim to it.
    outputs = [plan.source(Site(graph.id, None, at)) for at, use in enumerate(graph.outputs) if use.name == name]
    keeper = next(ref for ref in (*inputs, *outputs, *distinct) if ref in distinct)
    for ref in distinct:
        if ref != keeper or not name:
            plan.rename(ref)


@rule("error")
def non_ssa(model: Subject, _: object) -> Iterator[Finding]:
    """Several node outputs define one name. A use means the latest earlier definition; where one is overwritten
    before anything reads it, the use is undecided."""
    for graph, name, refs in _repeats(model, "nodes"):
        message = (
            f"{keys(model.network, refs)} all define {name!r}. onnxruntime refuses the model: 'Duplicate definition "
            "of name'."
        )
        yield repeat_finding(model, graph, name, refs, message)


@rule("error")
def redefined_source(model: Subject, _: object) -> Iterator[Finding]:
    """A node output reuses the name of an input or an initializer."""
    for graph, name, refs in _repeats(model, "source"):
        source, *others = (model.network.nodes[node] for node, _ in refs)
        runs = graph.id == 0 and all(node.kind == "constant" for node in (source, *others))
        effect = "silently uses the Constant node" if runs else "refuses the model: 'Duplicate definition of name'"
        message = (
            f"{listed(node.title for node in others)} defines {name!r} again, after {source.title}. onnxruntime "
            f"{effect}."
        )
        yield repeat_finding(model, graph, name, refs, message, refused=not runs)


@rule("error")
def dup_output_name(model: Subject, _: object) -> Iterator[Finding]:
    """Different tensors are graph outputs under one name. Declared types may tell which is which; order does not."""
    for graph, name, refs in _repeats(model, "outputs"):
        held = listed(at for at, use in enumerate(graph.outputs) if use.name == name)
        message = (
            f"Outputs {held} of {graph.title} are all named {name!r}, which {keys(model.network, refs)} all define. "
            "onnxruntime refuses the model: 'Duplicate definition of name'."
        )
        yield repeat_finding(model, graph, name, refs, message)


@rule("error")
def dup_input(model: Subject, _: object) -> Iterator[Finding]:
    """Two graph inputs or function parameters share a name."""
    for graph, name, refs in _repeats(model, "inputs"):
        runs = graph.role == "function"
        effect = (
            "binds every use to one argument, and loses the others"
            if runs
            else "refuses the model: 'Duplicate definition-site'"
        )
        message = (
            f"Inputs {listed(at for at, use in enumerate(graph.inputs) if use.name == name)} of {graph.title} are all "
            f"named {name!r}."
        )
        yield repeat_finding(model, graph, name, refs, f"{message} onnxruntime {effect}.", refused=not runs)
    for ref, held in model.network.input_positions.items():
        if len(held) > 1:
            name = model.network.slot(ref).name

            def mend(plan: Plan, ref: Ref = ref, held: tuple[int, ...] = held) -> None:
                order = plan.port_orders.setdefault((0, "input"), list(range(len(model.network.main.inputs))))
                for at in held[1:]:
                    order.remove(at)
                    plan.patch(Drop(0, "input", at), f"drop repeated input {at}", 0, ref, plan.name(ref))

            message = f"{name!r} is listed as inputs {listed(held)}. The checker rejects that; onnxruntime runs it."
            yield Finding(name, 0, [ref], message, "Drop the later entries.", mend)


@rule("error")
def dup_initializer(model: Subject, _: object) -> Iterator[Finding]:
    """Two initializers of one graph share a name. Equal ones are merged; between different ones, types or the user
    must decide."""
    for graph, name, refs in _repeats(model, "initializers"):
        effect = "refuses the model" if graph.id else "silently uses one: the last if they are small, else the first"
        message = f"The initializers {keys(model.network, refs)} are all named {name!r}. onnxruntime {effect}."
        yield repeat_finding(model, graph, name, refs, message, refused=graph.id > 0)


@rule("error")
def empty_name(model: Subject, _: object) -> Iterator[Finding]:
    """A graph, an input, an initializer or a required output has no name. An omitted optional slot is no fault."""
    for graph, body in zip(model.network.graphs, model.reading.bodies, strict=True):
        if refs := model.defined[graph.id].get(""):
            message = (
                f"There is no name for {keys(model.network, refs)}, where one is required. onnxruntime refuses the "
                "model."
            )
            yield repeat_finding(model, graph, "", refs, message)
        if not graph.name and not isinstance(body.proto, FunctionProto):

            def mend(plan: Plan, graph: Graph = graph) -> None:
                def edit(bodies: list) -> None:
                    bodies[graph.id].proto.name = graph.role

                plan.patch(edit, "name graph", graph.id, None, "", graph.role)

            message = f"Graph {graph.id} ({graph.role}) has no name. The checker rejects that; onnxruntime runs it."
            yield Finding("", graph.id, [], message, "Name the graph.", mend)


@rule("error")
def dup_node_name(model: Subject, _: object) -> Iterator[Finding]:
    """Two nodes of one graph or function share a name. The checker misses this."""
    named = defaultdict(list)
    for node in model.network.nodes:
        if node.name and node.file_index is not None:
            named[node.graph, node.name].append(node)
    for (graph, name), nodes in named.items():
        if len(nodes) > 1:

            def mend(plan: Plan, nodes: list = nodes) -> None:
                for node in nodes[1:]:
                    plan.rename_node(node.id)

            refused = sum(node.op != "Constant" for node in nodes) > 1
            effect = (
                "refuses the model: 'two nodes with same node name'" if refused else "overlooks it in Constant nodes"
            )
            holders = listed(f"{node.op} (node {node.id})" for node in nodes)
            message = f"{holders} are all named {name!r}. onnxruntime {effect}."
            refs = [ref for node in nodes for ref in node.refs[:1]]
            yield Finding(
                name, graph, refs, message, "Rename the later nodes. No edge changes.", mend, ORT if refused else ()
            )


@rule("error")
def dup_function(model: Subject, _: object) -> Iterator[Finding]:
    """Two local functions share their domain, name and overload."""
    network, bodies, sharing = model.network, model.reading.bodies, defaultdict(list)
    for number, body in enumerate(bodies):
        if isinstance(body.proto, FunctionProto):
            sharing[function_id(body.proto)].append(number)
    for (domain, name, overload), graphs in sharing.items():
        if len(graphs) > 1:
            title = ":".join(filter(None, (domain, name, overload)))
            equal = all(bodies[graph].proto == bodies[graphs[0]].proto for graph in graphs)
            callers = [
                ref
                for node, callees in model.reading.callees.items()
                if callees == graphs
                for ref in network.nodes[node].refs
            ]
            yield Finding(
                name, graphs[0], callers,
                f"Graphs {listed(graphs)} all define the function {title!r}. onnxruntime refuses the model: "
                "'Duplicate model-local function identifier'.",
                "Drop the copies, which are equal." if equal else "They differ. Choose one with fix(choices=...).",
                partial(_keep_one_function, model, title, graphs, equal), ORT,
            )  # fmt: skip


def _keep_one_function(model: Subject, title: str, graphs: list[int], equal: bool, plan: Plan) -> None:
    options = {f"graph {graph}": graph for graph in graphs}
    kept = (
        graphs[0]
        if equal
        else plan.ask(f"function {title}", f"Which definition of {title!r} do its calls mean?", options)
    )
    if kept is None:
        return
    functions = [graph.id for graph in model.network.graphs if graph.role == "function"] + [len(model.network.graphs)]
    for graph in set(graphs) - {kept}:
        index = functions.index(graph)
        plan.dropped_graphs.update(range(graph, functions[index + 1]))  # With its subgraphs, which follow it.
        plan.patch(Drop(None, "functions", index), "drop function", graph, None, title)
