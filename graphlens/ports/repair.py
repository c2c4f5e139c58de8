"""Giving b's inputs and outputs the names and the order of a's, as far as b's format can hold them."""

from __future__ import annotations

from collections.abc import Iterator

from ..graph.network import Network
from ..graph.records import SIDES, Side, TensorId, UseSite
from ..graph.text import listed
from ..model import RepairedModel
from ..naming.plan import Plan
from ..naming.questions import Question
from .interface import Interface, Port
from .pairing import Pairing, PortPair

_RULE = "ports"


def repair_ports(pairing: Pairing) -> RepairedModel:
    """b with a's names and order. What it cannot hold, and ports that were paired by a guess, are `unresolved`."""
    plan = Plan(pairing.b.network, (name for side in SIDES for port in pairing.a.ports[side] for name in port.names))
    plan.questions.rule = _RULE
    _Naming(pairing, plan).plan_all()
    for side in reversed(SIDES):  # The order of the outputs may decide that of the inputs.
        _plan_order(pairing, plan, side)
    repaired = pairing.b.model.edited(plan)
    repaired.unresolved = [*_shortfalls(pairing, plan, Interface(repaired.model)), *repaired.unresolved]
    return repaired


def _settled(pairing: Pairing, side: Side) -> list[tuple[Port, Port]]:
    """The pairs that rest on evidence, in a's order."""
    return [(row.a, row.b) for row in pairing.rows[side] if row.a and row.b and row.evidence != "position"]


class _Naming:
    """Plans the new names. Whatever else in b has one of a's names gives way."""

    def __init__(self, pairing: Pairing, plan: Plan) -> None:
        self._pairing, self._plan, self._network = pairing, plan, plan.network
        self._wanted: dict[TensorId, str] = {}
        """The name that each tensor is to have."""
        self._claimed = {name for row in pairing.swapped for name, _ in row.misleading}
        """The names that nothing may keep, other than the tensor that is to have it."""

    def plan_all(self) -> None:
        for side in SIDES:
            pairs = [(left, right) for left, right in _settled(self._pairing, side) if left.names]
            pairs = [(left, right) for left, right in pairs if not (left.has_default or right.has_default)]
            self._claimed.update(left.names[0] for left, _ in pairs)
            for left, right in pairs:
                self._assign(side, right, left.names[0])
            self._plan_keys(side, {right.position: left.names[0] for left, right in pairs})
        network = self._network
        visible = [graph for graph in network.graphs if graph.id == 0 or graph.owner is not None]
        for ref in (ref for graph in visible for ref in network.refs(graph)):
            if network.names_follow_nodes:
                self._name_node(ref)
            else:
                self._name_tensor(ref)

    def _assign(self, side: Side, port: Port, name: str) -> None:
        """An output that cannot have a name of its own gets a pass-through node, if the format allows that."""
        network, answers = self._network, self._pairing.b.answers[side].get(name, ())
        if (ref := port.ref) is None:
            return
        is_shared = self._wanted.get(ref, name) != name or (side == "output" and ref in network.input_positions)
        is_shared |= network.names_follow_nodes and len(network.nodes[ref[0]].outputs) > 1
        is_right = {answer.position for answer in answers} == {port.position} and self._wanted.get(ref, name) == name
        if is_right or not is_shared:
            self._wanted[ref] = name
        elif network.copyable:
            self._plan.copy_output(UseSite(0, None, port.position), name.removesuffix(network.copy_suffix))

    def _name_tensor(self, ref: TensorId) -> None:
        plan, slot, wanted = self._plan, self._network.slot(ref), self._wanted.get(ref)
        wrong = [name for name in slot.names if name in self._claimed and name != wanted]
        # The wanted name takes the place of a wrong one, or else of the first.
        new = {name: plan.fresh(name) for name in wrong[bool(wanted and wanted not in slot.names) :]}
        if wanted and wanted not in slot.names:
            new[wrong[0] if wrong else slot.name] = wanted
        for old, name in new.items():
            if old == slot.name:
                plan.rename(ref, name)
            else:
                plan.rename_alias(ref, old, name)
        node = self._network.nodes[ref[0]]
        # Some lookups, and all viewers, also go by the name of a port's node.
        if node.file_index is not None and node.name != wanted and node.name in self._claimed:
            plan.rename_node(node.id, wanted if len(node.outputs) == 1 else None)

    def _name_node(self, ref: TensorId) -> None:
        """For a format whose tensors are named after their nodes."""
        slot, node, wanted = self._network.slot(ref), self._network.nodes[ref[0]], self._wanted.get(ref)
        if wanted and wanted != slot.name and len(node.outputs) == 1:
            if wanted.removesuffix(slot.name.removeprefix(node.name)) != node.name:
                self._plan.rename(ref, wanted)
        elif self._wanted.keys().isdisjoint(node.refs) and not self._claimed.isdisjoint((slot.name, node.name)):
            self._plan.rename_node(node.id)

    def _plan_keys(self, side: Side, wanted: dict[int, str]) -> None:
        for position, use in enumerate(self._network.main.ports(side)):
            if (old := use.signature_key) is not None:
                new = wanted.get(position) or (self._plan.fresh(old) if old in self._claimed else old)
                if new != old:
                    self._plan.rename_key(side, position, new)


def _plan_order(pairing: Pairing, plan: Plan, side: Side) -> None:
    """Paired ports come first, in a's order."""
    network, main = plan.network, plan.network.main
    if network.outputs_follow_wiring:
        return
    order = [row.b.position for row in pairing.rows[side] if row.b]
    if side == "input" and network.inputs_follow_wiring:
        order = _as_met(network, plan.ports(main, "output")) if plan.port_orders else sorted(order)
    if order != sorted(order):
        plan.port_orders[0, side] = order
        for new, old in enumerate(order):
            if new != old:
                plan.record(f"move {side}", 0, main.ports(side)[old].source, str(old), str(new))


def _as_met(network: Network, outputs: list[int]) -> list[int]:
    """The positions of the inputs, in the order in which a depth-first walk from these outputs meets them."""
    met: dict[int, None] = {}
    pending = [ref[0] for at in reversed(outputs) if (ref := network.main.outputs[at].source)]
    while pending:
        if (node := network.nodes[pending.pop()]).id not in met:
            met[node.id] = None
            pending += reversed([*(source for source, _ in network.needs(node)), *node.control_inputs])
    places = [at for node in met for at in network.input_positions.get((node, 0), ())]
    return list(dict.fromkeys([*places, *range(len(network.main.inputs))]))


def _shortfalls(pairing: Pairing, plan: Plan, repaired: Interface) -> Iterator[Question]:
    """Where a program written for a would still go wrong, by the lookups of the repaired model."""
    title = pairing.b.model.format.title
    for side in SIDES:
        places = {old: new for new, old in enumerate(plan.ports(plan.network.main, side))}
        rows = [row for row in pairing.rows[side] if row.a and not row.a.has_default]
        for row in rows:
            assert row.a
            name = row.a.names[0] if row.a.names else None
            subject = f"{side.capitalize()} {repr(name) if name else row.a.position} of a"
            if problem := _shortfall(row, name, places, repaired, title):
                yield Question(f"{side} {row.a.position}", _RULE, "warning", f"{subject} {problem}.", ())


def _shortfall(row: PortPair, name: str | None, places: dict[int, int], repaired: Interface, title: str) -> str | None:
    assert row.a
    if row.b is None:
        return "has no counterpart in b"
    if row.evidence == "position":
        return "was left as it is, since nothing but its position tells which it is in b"
    port = repaired.ports[row.side][places[row.b.position]]
    found = {repaired.ports[row.side][answer.position].ref for answer in repaired.answers[row.side].get(name or "", ())}
    faults = []
    if name and found != {port.ref}:
        faults.append(f"is called {(*port.names, port.label)[0]!r} in b, as {title} cannot give it that name")
    if port.position != row.a.position:
        faults.append(f"is {row.side} {port.position} in b, and not {row.a.position}")
    return listed(faults) or None
