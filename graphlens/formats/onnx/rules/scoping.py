"""Names that meet across the border of a subgraph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice

from ....graph.grouping import grouped
from ....graph.records import Node, TensorId
from ....graph.text import listed
from ....naming.findings import Finding, keys, rule
from ....naming.fixes import renaming
from ..binding import scopes
from ..generation import required_names
from .context import ORT, RuleContext


def _shadowed(model: RuleContext, kind: str) -> Iterator[tuple[TensorId, list[TensorId]]]:
    """Each outer tensor whose name subgraphs define again, with those inner tensors."""
    network, met = model.network, defaultdict[TensorId, list[TensorId]](list)
    upstream = cache(lambda node: network.ancestors([node]))
    for graph in network.graphs:
        outer_scopes = list(islice(scopes(network, graph, None), 1, None))[::-1]
        for name, refs in model.defined[graph.id].items() if outer_scopes else ():
            if not name:
                continue
            outer = [(ref, place) for scope, place in outer_scopes for ref in model.defined[scope].get(name, ())]
            if earlier := [ref for ref, place in outer if ref[0] < place]:
                met[earlier[0]] += [ref for ref in refs if _kind(network.nodes[ref[0]]) == kind]
            elif kind == "late" and (later := [ref for ref, place in outer if place not in upstream(ref[0])]):
                met[later[0]] += refs
    return ((outer, inner) for outer, inner in met.items() if inner)


def _kind(node: Node) -> str:
    return "node" if node.file_index is not None else node.kind


def _finding(model: RuleContext, outer: TensorId, inner: list[TensorId], how: str, refused: bool = False) -> Finding:
    network, name = model.network, model.network.slot(outer).name
    by_graph = grouped(inner, network.graph_of)
    places = listed(f"{keys(network, refs)} in {graph.title}" for graph, refs in by_graph.items())
    holder = network.nodes[outer[0]].title
    message = f"{places} {'reuse' if inner[1:] else 'reuses'} the name {name!r} of the outer {holder}{how}"
    fix = f"Rename {'each' if inner[1:] else 'the'} inner tensor, together with the uses that mean it."
    renamed = inner
    if not required_names(model.parsed).keys().isdisjoint(inner):
        fix, renamed = "Rename the outer tensor, since onnxruntime finds the inner one by name.", [outer]
    graph = network.graph_of(inner[0])
    return Finding(name, graph.id, [outer, *inner], message, fix, renaming(renamed), ORT if refused else ())


@rule("error", title="A subgraph redefines an outer name")
def shadow_node_output(model: RuleContext, _: object) -> Iterator[Finding]:
    """A node in a subgraph defines a name that is visible from outside."""
    for outer, inner in _shadowed(model, "node"):
        yield _finding(model, outer, inner, ". onnxruntime refuses the model, as not in SSA form or not acyclic.", True)


@rule("error", title="A subgraph's input has an outer name")
def shadow_input(model: RuleContext, _: object) -> Iterator[Finding]:
    """A subgraph's input has an outer name. The specification forbids it, and the checker misses it. The inputs
    of a BeamSearch, GreedySearch or Sampling subgraph are exempt, since onnxruntime prescribes their names."""
    required = required_names(model.parsed)
    for outer, inner in _shadowed(model, "input"):
        if free := [ref for ref in inner if ref not in required]:
            yield _finding(model, outer, free, ". onnxruntime uses the inner one, and hides the outer.")


@rule("error", title="A subgraph's weight has an outer name")
def shadow_initializer(model: RuleContext, _: object) -> Iterator[Finding]:
    """A subgraph's initializer has an outer name. The specification forbids it, and the checker misses it."""
    for outer, inner in _shadowed(model, "constant"):
        yield _finding(model, outer, inner, ". onnxruntime runs it, but may silently use the wrong one.")


@rule("warning", title="A subgraph's name is used again outside")
def late_outer_reuse(model: RuleContext, _: object) -> Iterator[Finding]:
    """A name from a subgraph is defined again later, outside it. That node does not depend on the subgraph. Any tool
    that reorders nodes can turn this into shadowing."""
    for outer, inner in _shadowed(model, "late"):
        nodes, refused = model.network.nodes, False
        if all(nodes[node].file_index is None for node, _ in inner):
            effect = "runs it, but may move that node up, and then one name hides the other"
        elif nodes[outer[0]].op == "Constant":  # onnxruntime hoists these for certain.
            effect, refused = "moves that node up and then refuses the model", True
        else:
            effect = "may move that node up and then refuse the model"
        yield _finding(model, outer, inner, f", which comes later. onnxruntime {effect}.", refused)
