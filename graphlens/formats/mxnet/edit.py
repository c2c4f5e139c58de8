"""Patching a copy of the symbol JSON."""

from __future__ import annotations

import copy
from itertools import accumulate

from ...graph.records import Graph, Node, Side, UseSite
from ...naming.plan import Plan
from ..nnvm import Json
from .read import ParsedSymbol


def edited_symbol(parsed: ParsedSymbol, plan: Plan) -> Json:
    """Returns a copy of the symbol's JSON with the plan applied, subgraphs included."""
    return copy.deepcopy(_edited_graph(parsed, plan, plan.network.main))


def _edited_graph(parsed: ParsedSymbol, plan: Plan, graph: Graph) -> Json:
    network, data = plan.network, parsed.graphs[graph.id]
    kept = [node for node in network.nodes_of(graph) if node.kind == "op" or (node.id, 0) not in plan.merged]
    places = {node.id: place for place, node in enumerate(kept)}

    def slots(node: Node, side: Side) -> list[int]:
        return plan.slot_orders.get((node.id, side), list(node.inputs if side == "input" else node.outputs))

    def reference(site: UseSite, old: list[int]) -> list[int]:
        """One that dangles stays as it is."""
        if (ref := plan.source(site)) is None:
            return old
        order = plan.slot_orders.get((ref[0], "output"))
        return [places[ref[0]], order.index(ref[1]) if order else ref[1], *old[2:]]

    def edited_node(node: Node) -> Json:
        old = parsed.node_json[node.id]
        inputs = [reference(UseSite(graph.id, node.id, slot), old["inputs"][slot]) for slot in slots(node, "input")]
        new = {**old, "name": plan.node_names.get(node.id, node.name), "inputs": inputs}
        if node.control_inputs:
            new["control_deps"] = [places[earlier] for earlier in node.control_inputs]
        if node.bodies:
            new["subgraphs"] = [_edited_graph(parsed, plan, network.graphs[body]) for body in node.bodies]
        return new

    nodes, counts = [edited_node(node) for node in kept], [len(slots(node, "output")) for node in kept]
    heads = []
    for position in plan.ports(graph, "output"):
        site = UseSite(graph.id, None, position)
        heads.append(reference(site, data["heads"][position]))
        if site in plan.copies:
            nodes.append({"op": "_copy", "name": plan.copies[site], "inputs": [heads[-1]]})
            heads[-1] = [len(counts), 0, 0]
            counts.append(1)
    variables = [places[graph.nodes[data["arg_nodes"][position]]] for position in plan.ports(graph, "input")]
    edited = {**data, "nodes": nodes, "arg_nodes": variables, "heads": heads}
    if "node_row_ptr" in data:
        edited["node_row_ptr"] = list(accumulate(counts, initial=0))
    return edited
