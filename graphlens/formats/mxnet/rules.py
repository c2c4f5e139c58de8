"""What can be wrong with a symbol's names and references. Variables that share a name are the target's `dup_input`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ...graph.records import Graph, Node, Ref, Site
from ...graph.text import listed
from ...naming.findings import Finding, keys, references_to_nothing, rule
from ...naming.plan import Plan
from .operators import PARTITION
from .read import Reading

if TYPE_CHECKING:
    from .document import MxnetDocument

T = TypeVar("T")


def repeats(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The groups of several items with one key."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return [group for group in groups.values() if len(group) > 1]


@rule("warning")
def repeated_operator_name(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """Operators of one graph share a name, as when a Gluon block is called twice, and so do their outputs. MXNet
    raises when asked for one, and `dedup_subgraph` merges them. It is a note where MXNet never lists two alike."""
    network = model.network
    for graph in network.graphs:
        for nodes in repeats((node for node in network.nodes_of(graph) if node.kind == "op"), lambda node: node.name):
            refs = [ref for node in nodes for ref in node.refs]
            outer = _in_main_graph(model.reading, graph, refs)
            clashing = _namesakes(model.reading, outer)
            message = f"Nodes {listed(node.id for node in nodes)} are all named {nodes[0].name!r}. "
            message += _effects(model.reading, clashing) if clashing else "mxnet lists no two of their outputs alike."
            yield Finding(
                nodes[0].name, graph.id, list(dict.fromkeys(refs + outer)), message, "Rename all but one.",
                partial(_rename_all_but_one, nodes), severity=None if clashing else "note", explains_clashes=True,
            )  # fmt: skip


@rule("warning")
def derived_name_clash(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """An output is named after its operator, as in `split_output0`, and a variable or the output of an operator with
    another name is called the same."""
    network = model.network
    for refs in _namesakes(model.reading, network.refs(network.main)):
        nodes = [network.nodes[node] for node, _ in refs]
        if len({(node.kind == "op", node.name) for node in nodes}) > 1:
            name = network.slot(refs[0]).name
            message = f"{listed(node.title for node in nodes)} each give a tensor the name {name!r}. "
            message += _effects(model.reading, [refs])
            mend = partial(_rename_all_but_one, nodes)
            yield Finding(name, 0, refs, message, "Rename the operator.", mend, explains_clashes=True)


@rule("warning")
def output_listed_twice(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """One tensor is returned at several positions. MXNet raises on its name, although all hold the same value."""
    network = model.network
    for ref, held in network.output_positions.items():
        if len(held) > 1:

            def mend(plan: Plan, ref: Ref = ref, held: tuple[int, ...] = held) -> None:
                for position in held[1:]:
                    plan.copy_output(Site(0, None, position), plan.fresh(f"{network.nodes[ref[0]].name}_copy"))

            name = network.slot(ref).name
            message = (
                f"{network.key(ref)!r} is outputs {listed(held)}. mxnet raises on symbol[{name!r}] and output_dict."
            )
            yield Finding(name, 0, [ref], message, "Return each repeat through a copy with a name of its own.", mend)


@rule("error")
def dangling_reference(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """An input or an output refers to a node or a slot that does not exist."""
    effect = "MXNet refuses the symbol, reads another tensor, or crashes."
    return references_to_nothing(model.network, effect, ("mxnet",))


def _namesakes(reading: Reading, refs: Iterable[Ref]) -> list[list[Ref]]:
    """MXNet never lists a hidden slot, so its name can meet no other."""
    return repeats((ref for ref in refs if ref not in reading.hidden), lambda ref: reading.network.slot(ref).name)


def _in_main_graph(reading: Reading, graph: Graph, refs: list[Ref]) -> list[Ref]:
    """The tensors of the main graph that are these, or that partitions return and name after these."""
    network = reading.network
    if graph.owner is None:
        return refs
    owner = network.nodes[graph.owner]
    if reading.body(owner) is None:
        return []
    returned = [(owner.id, slot) for slot, use in enumerate(graph.outputs) if use.source in refs]
    return _in_main_graph(reading, network.graphs[owner.graph], returned)


def _effects(reading: Reading, groups: list[list[Ref]]) -> str:
    network = reading.network
    for refs in groups:
        entering = [
            (node, ref) for ref in refs for node in network.consumers(ref) if network.nodes[node].op == PARTITION
        ]
        if together := repeats(entering, lambda pair: pair[0]):
            partition = network.nodes[together[0][0][0]]
            hazard = f"would merge {keys(network, (ref for _, ref in together[0]))}, which enter {partition.title}"
            break
    else:
        hazard = "merges them if they enter one partition"
    returned = any(sum(ref in network.output_positions for ref in refs) > 1 for refs in groups)
    return (
        f"mxnet raises on {'symbol' if returned else 'get_internals()'}[{network.slot(groups[0][0]).name!r}]. "
        f"Its dedup_subgraph compares names, so it {hazard}, with no warning."
    )


def _rename_all_but_one(nodes: list[Node], plan: Plan) -> None:
    """The name stays with what callers know by it: a variable, or else an output."""

    def claim(node: Node) -> tuple[bool, bool]:
        return node.kind != "op", any(ref in plan.network.output_positions for ref in node.refs)

    keeper = max(nodes, key=claim)
    for node in nodes:
        if node is not keeper:
            plan.rename_node(node.id)
