"""Making sure that an edited model is wired as its plan says."""

from __future__ import annotations

from ..errors import Advice, GraphLensError
from ..graph.network import Network
from ..graph.records import Node, Side, TensorId, Use, UseSite
from .plan import Plan


def verify_wiring(plan: Plan, edited: Network) -> dict[TensorId, TensorId]:
    """Raise GraphLensError unless `edited` has the nodes and edges of the plan's network, with just the plan's edits.

    Names are not compared, only positions: writers keep the order of nodes, so those that stay correspond one to one.
    Returns the id in `edited` of each tensor that stays.
    """
    network, copy_names = plan.network, set(plan.copies.values())
    gone = {ref[0] for ref, twin in plan.merged.items() if ref[0] != twin[0]}
    olds = [node for node in network.nodes if node.id not in gone and node.graph not in plan.dropped_graphs]
    added = {node.id: node for node in edited.nodes if node.kind == "op" and node.name in copy_names}
    news = [node for node in edited.nodes if node.id not in added]
    graphs = [graph for graph in network.graphs if graph.id not in plan.dropped_graphs]

    def require(holds: bool, what: str) -> None:
        if not holds:
            raise GraphLensError(
                f"{network.label}: this edit would change {what}, so it was not made. If a new name is already in "
                "use or awaited somewhere, choose another, or",
                Advice("run fix() first.", "run graphlens fix first.", "repair the model under Problems first."),
            )

    require(len(olds) == len(news) and len(graphs) == len(edited.graphs), "which nodes there are")
    if (0, "input") in plan.port_orders:
        olds, news = _with_inputs_first(plan, edited, olds, news)
    origin = {new.id: old.id for old, new in zip(olds, news, strict=True)}

    def slots(node: int, side: Side) -> dict[int, int]:
        """The old number of each slot that the node should now have."""
        if (node, side) in plan.slot_orders:
            return dict(enumerate(plan.slot_orders[node, side]))
        return {slot: slot for slot in (network.nodes[node].inputs if side == "input" else network.nodes[node].outputs)}

    for old, new in zip(olds, news, strict=True):
        waits = list(plan.control_inputs.get(old.id, old.control_inputs))
        expected = old.kind, old.op, list(slots(old.id, "input")), list(slots(old.id, "output")), waits
        after = [origin.get(node) for node in new.control_inputs]
        require(expected == (new.kind, new.op, list(new.inputs), list(new.outputs), after), old.title)
    old_ref = {(new, slot): (old, was) for new, old in origin.items() for slot, was in slots(old, "output").items()}

    def read(use: Use) -> set[TensorId]:
        if use.source and use.source[0] in added:
            return read(added[use.source[0]].inputs[0])
        return {old_ref[ref] for ref in use.possible_sources}

    def compare(site: UseSite, use: Use) -> None:
        meant = {source} if (source := plan.source(site)) else set(network.use(site).candidates)
        require(read(use) == meant, f"what {network.describe(site)} reads")

    for old, new in zip(olds, news, strict=True):
        for slot, was in slots(old.id, "input").items():
            compare(UseSite(old.graph, old.id, was), new.inputs[slot])
    for before, now in zip(graphs, edited.graphs, strict=True):
        outputs = plan.ports(before, "output")
        if before.id or not network.outputs_follow_wiring:
            require(len(outputs) == len(now.outputs), f"the outputs of {before.title}")
            for position, use in zip(outputs, now.outputs, strict=True):
                compare(UseSite(before.id, None, position), use)
        inputs = [before.inputs[at].source for at in plan.ports(before, "input")]
        require(inputs == [use.source and old_ref[use.source] for use in now.inputs], f"the inputs of {before.title}")
    return {old: new for new, old in old_ref.items()}


def _with_inputs_first(
    plan: Plan, edited: Network, olds: list[Node], news: list[Node]
) -> tuple[list[Node], list[Node]]:
    """Where the inputs are reordered their nodes may move too, so those correspond by their place in the new list."""
    before = [plan.network.main.inputs[at] for at in plan.ports(plan.network.main, "input")]

    def arranged(nodes: list[Node], inputs: list[Use]) -> list[Node]:
        places = {use.source[0]: at for at, use in enumerate(inputs) if use.source}
        return sorted(nodes, key=lambda node: places.get(node.id, len(inputs)))

    return arranged(olds, before), arranged(news, edited.main.inputs)
