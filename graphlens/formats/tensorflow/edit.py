"""Patching a copy of a GraphDef."""

from __future__ import annotations

import copy
from typing import NamedTuple

from ...errors import GraphLensError
from ...graph.records import Node, UseSite
from ...naming.plan import Plan
from .attributes import attribute
from .bundle import Bundle
from .read import ParsedGraphDef, control_nodes
from .references import COLOCATION, control_inputs, is_legal, made_legal
from .tensors import Proto


class SetControlInput(NamedTuple):
    """An edit that points a node's control input `^name` at one target, or removes it if there is none."""

    node: int
    name: str
    targets: tuple[int, ...]


class DropColocation(NamedTuple):
    """An edit that removes every colocation with the node `name` from a graph."""

    graph: int
    name: str


def set_control_input(parsed: ParsedGraphDef, plan: Plan, edit: SetControlInput) -> None:
    """Adds the edit to the plan, with the control edges that the edited model must then have."""
    node, nodes = plan.network.nodes[edit.node], plan.network.nodes
    new = nodes[edit.targets[0]].title if edit.targets else None
    plan.patch(edit, f"set control input of {node.title}", node.graph, next(iter(node.refs), None), edit.name, new)
    plan.control_inputs[node.id] = control_nodes(parsed.control_sources[node.id] | _new_control_inputs(plan, node.id))


def _new_control_inputs(plan: Plan, node: int) -> dict[str, list[int]]:
    return {
        edit.name: list(edit.targets)
        for edit in plan.patches
        if isinstance(edit, SetControlInput) and edit.node == node
    }


def edited_bundle(parsed: ParsedGraphDef, plan: Plan) -> Bundle:
    """Returns a copy of the GraphDef with the plan applied. Raises GraphLensError if a new name is illegal."""
    network = plan.network
    if illegal := [name for name in plan.node_names.values() if not is_legal(name)]:
        raise GraphLensError(
            f"{network.label}: TensorFlow refuses {illegal[0]!r} as a node's name. Use letters, digits and _ . / > -, "
            f"and start with a letter or a digit, as in {made_legal(illegal[0])!r}."
        )
    graph, editor = copy.deepcopy(parsed.bundle.graph), _Editor(parsed, plan)
    for node, proto in zip(network.nodes_of(network.main), graph.node, strict=True):
        editor.patch_node(node, proto)
    for number, function in enumerate(graph.library.function, start=1):
        editor.patch_function(number, function)
    return Bundle(graph)


class _Editor:
    def __init__(self, parsed: ParsedGraphDef, plan: Plan) -> None:
        self._parsed, self._plan, self._network = parsed, plan, plan.network
        self._dropped_colocations = {edit for edit in plan.patches if isinstance(edit, DropColocation)}

    def patch_function(self, number: int, function: Proto) -> None:
        signature, nodes = function.signature, self._network.nodes_of(self._network.graphs[number])
        for node, argument in zip(nodes, signature.input_arg, strict=False):
            argument.name = self._name(node.id)
        for node, proto in zip(nodes[len(signature.input_arg) :], function.node_def, strict=True):
            self.patch_node(node, proto)
        for position, argument in enumerate(signature.output_arg):
            if text := self._reference(UseSite(number, None, position)):
                function.ret[argument.name] = text
        for key, name in list(function.control_ret.items()):
            function.control_ret[key], *others = self._names(number, name) or [name]
            for extra in others:  # These are the side effects that must happen, so no namesake may lose that.
                if extra not in function.control_ret.values():
                    function.control_ret[extra] = extra
                    signature.control_output.append(extra)

    def patch_node(self, node: Node, proto: Proto) -> None:
        proto.name = self._name(node.id)
        chosen = _new_control_inputs(self._plan, node.id) if node.id in self._plan.control_inputs else {}
        controls: list[str] = []
        for name in control_inputs(proto):
            targets = chosen.get(name, self._parsed.control_sources[node.id][name])
            controls += map(self._name, targets) if name in chosen or len(targets) == 1 else [name]
        data = [self._reference(UseSite(node.graph, node.id, slot)) for slot in node.inputs]
        proto.input[:] = [*data, *(f"^{name}" for name in controls)]
        if group := attribute(proto, "_class"):
            group.list.s[:] = [new for entry in group.list.s if (new := self._colocation(node.graph, entry))]

    def _name(self, node: int) -> str:
        return self._plan.node_names.get(node, self._network.nodes[node].name)

    def _names(self, graph: int, old: str) -> list[str]:
        return [self._name(node) for node in self._parsed.namespaces[graph].nodes.get(old, ())]

    def _reference(self, site: UseSite) -> str:
        """The file's own spelling stays wherever it still fits."""
        ref, text = self._plan.source(site), self._network.use(site).name
        if ref is None or (site not in self._plan.bindings and ref[0] not in self._plan.node_names):
            return text
        old = self._network.nodes[ref[0]].name
        is_bare = text == old and site.graph == 0 and ref[1] == 0
        return self._name(ref[0]) + ("" if is_bare else self._network.slot(ref).name[len(old) :])

    def _colocation(self, graph: int, entry: bytes) -> bytes | None:
        name = entry.removeprefix(COLOCATION).decode(errors="replace")
        if DropColocation(graph, name) in self._dropped_colocations:
            return None
        names = self._names(graph, name)
        return COLOCATION + names[0].encode() if entry.startswith(COLOCATION) and names and name not in names else entry
