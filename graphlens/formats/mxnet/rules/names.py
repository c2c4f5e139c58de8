"""Names that meet, and references that lead nowhere."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from ....graph.grouping import repeats
from ....graph.network import Network
from ....graph.records import Graph, Node, TensorId, UseSite
from ....graph.text import listed
from ....naming.findings import Finding, keys, references_to_nothing, rule
from ....naming.fixes import Fix, copying, renaming_nodes
from ..operators import PARTITION
from ..read import ParsedSymbol

if TYPE_CHECKING:
    from ..document import MxnetDocument


@rule("warning", title="Operators share a name")
def repeated_operator_name(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """Operators of one graph share a name, and so do their outputs. Calling a Gluon block twice does this. MXNet raises
    when asked for one, and `dedup_subgraph` merges them. It is a note where MXNet never lists two alike."""
    network = model.network
    for graph in network.graphs:
        operators = (node for node in network.nodes_of(graph) if node.kind == "op")
        for name, nodes in repeats(operators, lambda node: node.name).items():
            refs = [ref for node in nodes for ref in node.refs]
            outer = _in_main_graph(model.parsed, graph, refs)
            clashing = _sharing_a_name(model.parsed, outer)
            message = f"Nodes {listed(node.id for node in nodes)} are all named {name!r}. "
            message += _effects(model.parsed, clashing) if clashing else "mxnet lists no two of their outputs alike."
            yield Finding(
                name, graph.id, list(dict.fromkeys(refs + outer)), message, "Rename all but one.",
                _renaming_all_but_one(network, nodes), severity=None if clashing else "note", explains_collisions=True,
            )  # fmt: skip


@rule("warning", title="An output's derived name is taken")
def derived_name_clash(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """An output's derived name, such as `split_output0`, is another tensor's too. That is a variable, or the output of
    an operator with another name."""
    network = model.network
    for refs in _sharing_a_name(model.parsed, network.refs(network.main)):
        nodes = [network.nodes[node] for node, _ in refs]
        if len({(node.kind == "op", node.name) for node in nodes}) > 1:
            name = network.slot(refs[0]).name
            message = f"{listed(node.title for node in nodes)} each give a tensor the name {name!r}. "
            message += _effects(model.parsed, [refs])
            mend = _renaming_all_but_one(network, nodes)
            yield Finding(name, 0, refs, message, "Rename the operator.", mend, explains_collisions=True)


@rule("warning", title="One tensor is returned several times")
def output_listed_twice(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """One tensor is returned at several positions. MXNet raises on its name, although all hold the same value."""
    network = model.network
    for ref, held in network.output_positions.items():
        if len(held) > 1:
            mend = copying([UseSite(0, None, position) for position in held[1:]], f"{network.nodes[ref[0]].name}_copy")
            name = network.slot(ref).name
            message = (
                f"{network.key(ref)!r} is outputs {listed(held)}. mxnet raises on symbol[{name!r}] and output_dict."
            )
            yield Finding(name, 0, [ref], message, "Return each repeat through a copy with a name of its own.", mend)


@rule("error", title="Something is used but not defined")
def dangling_reference(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """An input or an output refers to a node or a slot that does not exist."""
    effect = "MXNet refuses the symbol, reads another tensor, or crashes."
    return references_to_nothing(model.network, effect, ("mxnet",))


def _sharing_a_name(parsed: ParsedSymbol, refs: Iterable[TensorId]) -> list[list[TensorId]]:
    """MXNet never lists a hidden slot, so its name can meet no other."""
    shown = (ref for ref in refs if ref not in parsed.hidden)
    return list(repeats(shown, lambda ref: parsed.network.slot(ref).name).values())


def _in_main_graph(parsed: ParsedSymbol, graph: Graph, refs: list[TensorId]) -> list[TensorId]:
    """The tensors of the main graph that are these, or that partitions return and name after these."""
    network = parsed.network
    if graph.owner is None:
        return refs
    owner = network.nodes[graph.owner]
    if parsed.body(owner) is None:
        return []
    returned = [(owner.id, slot) for slot, use in enumerate(graph.outputs) if use.source in refs]
    return _in_main_graph(parsed, network.graphs[owner.graph], returned)


def _effects(parsed: ParsedSymbol, groups: list[list[TensorId]]) -> str:
    network = parsed.network
    hazard = next(_merges(network, groups), "merges them if they enter one partition")
    returned = any(sum(ref in network.output_positions for ref in refs) > 1 for refs in groups)
    return (
        f"mxnet raises on {'symbol' if returned else 'get_internals()'}[{network.slot(groups[0][0]).name!r}]. "
        f"Its dedup_subgraph compares names, so it {hazard}, with no warning."
    )


def _merges(network: Network, groups: list[list[TensorId]]) -> Iterator[str]:
    for refs in groups:
        readings = ((node, ref) for ref in refs for node in network.consumers(ref))
        for node, together in repeats(readings, lambda pair: pair[0]).items():
            if (reader := network.nodes[node]).op == PARTITION:
                yield f"would merge {keys(network, (ref for _, ref in together))}, which enter {reader.title}"


def _renaming_all_but_one(network: Network, nodes: list[Node]) -> Fix:
    """The name stays with what callers know by it: a variable, or else an output."""
    keeper = max(nodes, key=lambda node: (node.kind != "op", any(ref in network.output_positions for ref in node.refs)))
    return renaming_nodes([node for node in nodes if node is not keeper])
