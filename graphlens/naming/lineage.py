"""Which tensor of a repaired model is which of the original, and whether it still has the same value."""

from __future__ import annotations

from collections.abc import Iterator

from ..graph.grouping import grouped
from ..graph.reach import reached
from ..graph.records import TensorId
from .plan import Plan


class Lineage:
    """Follows tensors through the passes of one repair. With no pass added, every tensor stays as it is."""

    def __init__(self) -> None:
        self._passes: list[tuple[dict[TensorId, TensorId], set[int]]] = []

    def add(self, plan: Plan, new_ids: dict[TensorId, TensorId]) -> None:
        """Record a pass. `new_ids` has the id after it of each tensor that stays."""
        self._passes.append((new_ids, _affected(plan)))

    def successor(self, ref: TensorId, *, same_value: bool = False) -> TensorId | None:
        """Return the id that a tensor has after the repair, or None if it is gone.

        With `same_value`, it is also None if the repair may have changed what the tensor holds.
        """
        for new_ids, affected in self._passes:
            if ref not in new_ids or (same_value and ref[0] in affected):
                return None
            ref = new_ids[ref]
        return ref


def _affected(plan: Plan) -> set[int]:
    """Return the nodes that the plan rewires, and all that depend on them. A subgraph counts as a whole."""
    network = plan.network
    rebound = [site for site, ref in plan.bindings.items() if network.use(site).source != ref]
    nodes = [site.node for site in rebound if site.node is not None]
    nodes += [*plan.control_inputs, *(node for node, _ in plan.slot_orders)]
    # Two inputs of one name may have been given different values.
    nodes += [node for node, _ in plan.merged if network.nodes[node].kind == "input"]
    graphs = {site.graph for site in rebound} | {graph for graph, _ in plan.port_orders} | plan.dropped_graphs
    if not nodes and graphs <= {0}:
        return set()
    callers = grouped(((body, node.id) for node in network.nodes for body in node.bodies), lambda call: call[0])

    def onward(item: tuple[str, int]) -> Iterator[tuple[str, int]]:
        kind, number = item
        if kind == "graph":
            yield from (("node", node) for node in network.graphs[number].nodes)
            yield from (("node", caller) for _, caller in callers.get(number, ()))
            return
        node = network.nodes[number]
        yield from (("graph", graph) for graph in (node.graph, *node.bodies) if graph)
        for ref in node.refs:
            for site in (*network.readers.get(ref, ()), *network.possible_readers.get(ref, ())):
                if not site.is_model_output:
                    yield ("graph", site.graph) if site.node is None else ("node", site.node)

    starts = [*(("node", node) for node in nodes), *(("graph", graph) for graph in graphs if graph)]
    return {number for kind, number in reached(starts, onward) if kind == "node"}
