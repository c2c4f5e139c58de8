"""A model as a tree of groups, each of which has few enough children to draw."""

from __future__ import annotations

from collections import Counter
from functools import cache

from ..graph.bulk import in_bulk
from ..graph.network import Network
from ..graph.origin import Origin
from ..graph.reach import reached
from ..graph.records import Graph
from ..graph.text import listed
from .bundles import families
from .contents import ContentsFinder
from .group import Group as Group
from .inlined import inlined_nodes
from .nesting import MAX_CHILDREN, Nesting
from .structure import Structure

_MAX_NESTING = 48
_CLASSES_COMPARED = 100


class GroupTree:
    """The groups of one model. Each node is in exactly one, given by `group_of`, unless it is `inlined`.

    `groups` lists them by id, and `graphs` has the group of each graph. `order` lists the nodes depth first, so that
    each group's nodes are consecutive. With `shapes`, shape arithmetic is kept as ordinary nodes. `contents(group)`
    gives a group's `Contents`. `output_bundles` are groups of the main graph's output positions, and hold no nodes.
    """

    @in_bulk()
    def __init__(self, network: Network, *, shapes: bool) -> None:
        self.network, self.shapes = network, shapes
        self.inlined = inlined_nodes(network, arithmetic=not shapes)
        self.structure = Structure(network, self.inlined)
        self.graphs = [self._graph_group(graph) for graph in network.graphs]
        self.root = self.graphs[0]
        self.groups: list[Group] = []
        self.group_of: dict[int, Group] = {}
        self.order: list[int] = []
        self._place: dict[int, int] = {}
        self._link(self.root, None)
        if uncalled := [group for group in self.graphs if group.id < 0]:
            self._link_uncalled(uncalled)
        self.output_bundles = self._bundle_outputs()
        self.contents = cache(ContentsFinder(network, self._place).of)

    def holds(self, group: Group, node: int) -> bool:
        """Return whether the node is in the group, at any depth."""
        return self._place.get(node, -1) in group.span

    def nodes(self, group: Group) -> list[int]:
        """Return the group's nodes at any depth, with those of their subgraphs."""
        return self.order[group.span.start : group.span.stop]

    def class_of(self, group: Group) -> str | None:
        """Return the class of the module that a group stands for, or that all members of a repeat share."""
        if group.members:
            classes = {self.class_of(member) for member in group.members[:_CLASSES_COMPARED]}
            return classes.pop() if len(classes) == 1 else None
        is_module = group.kind == "scope" or group is self.root
        return self.module_class(group.scope, self.nodes(group)) if is_module else None

    def module_class(self, scope: tuple[str, ...], nodes: list[int]) -> str | None:
        """Return the class of the module that a scope stands for, as the first of its nodes in it records."""
        records = (self.network.nodes[node] for node in nodes)
        node = next((node for node in records if node.kind == "op" and node.scope[: len(scope)] == scope), None)
        modules = {module.name: module for module in ((node and self.network.origin(node)) or Origin()).modules}
        nested = [modules.pop("", None), *modules.values()]
        return module.class_name if len(scope) < len(nested) and (module := nested[len(scope)]) else None

    def differing(self, repeat: Group, *, exact: bool = True) -> list[Group]:
        """Return the members of a repeat that are unlike most. Unless `exact`, attributes and wiring do not count."""
        keys = list(map(self.structure.exact if exact else self.structure.token, repeat.members))
        usual = Counter(reversed(keys)).most_common(1)[0][0]
        return [member for member, key in zip(repeat.members, keys, strict=True) if key != usual]

    def difference(self, repeat: Group, member: Group) -> str:
        """Say in a few words how a member that is `differing` is unlike the others."""
        odd = self.differing(repeat)
        usual = next((other for other in repeat.members if other not in odd), member)
        own, others = self.contents(member).ops, self.contents(usual).ops
        changes = [f"{count} more {op}" for op, count in (own - others).items()]
        changes += [f"{count} fewer {op}" for op, count in (others - own).items()]
        if changes:
            return listed(changes, 4)
        is_alike = self.structure.token(member) == self.structure.token(usual)
        return "other attributes, dtypes or wiring" if is_alike else "other shapes of weights, or another order"

    def _graph_group(self, graph: Graph) -> Group:
        label = "model" if graph.id == 0 else graph.name if graph.owner is None else graph.role
        group, unused = Group("graph", label, graph.id, ()), _unused_nodes(self.network) if graph.id == 0 else set()
        shown = [node for node in self.network.in_order(graph) if node.id not in self.inlined]
        nesting = Nesting(self.network, self.inlined, self.structure, len(shown))
        nesting.fill(group, [node for node in shown if node.id not in unused])
        if unused:
            group.children.append(rest := Group("segment", "not needed for the outputs", graph.id, (), is_unused=True))
            nesting.fill(rest, [node for node in shown if node.id in unused])
        return group

    def _bundle_outputs(self) -> list[Group]:
        outputs = self.network.main.outputs
        if len(self.order) + len(outputs) <= MAX_CHILDREN:
            return []
        ports = {position: use.source for position, use in enumerate(outputs) if use.source}
        found = families(self.network, ports, "outputs").items()
        bundles = [Group("bundle", label, 0, (), positions=tuple(positions)) for label, positions in found]
        for bundle in bundles:
            self._link(bundle, self.root)
        return bundles

    def _link(self, group: Group, parent: Group | None) -> None:
        """Number a group and all that it holds, and record each one's parent and span."""
        group.id, group.parent, start = len(self.groups), parent, len(self.order)
        self.groups.append(group)
        for child in group.children:
            if isinstance(child, Group):
                if child.id < 0:
                    self._link(child, group)
                continue
            self.group_of[child], self._place[child] = group, len(self.order)
            self.order.append(child)
            for body in (self.graphs[body] for body in self.network.nodes[child].bodies):
                if body.id < 0 and len(group.path) < _MAX_NESTING:
                    body.caller = child
                    self._link(body, group)
        group.span = range(start, len(self.order))

    def _link_uncalled(self, groups: list[Group]) -> None:
        """Add the graphs that no node calls, under one extra group in the main graph."""
        others = Group("segment", "other graphs", 0, (), id=len(self.groups), parent=self.root)
        self.groups.append(others)
        start = len(self.order)
        free = [group for group in groups if self.network.graphs[group.graph].owner is None]
        for group in [*free, *groups]:
            if group.id < 0:
                self._link(group, others)
                others.children.append(group)
        others.span, self.root.span = range(start, len(self.order)), range(len(self.order))
        self.root.children.append(others)


def _unused_nodes(network: Network) -> set[int]:
    """Return the nodes that lead to no output, if they include other entry points.

    A SavedModel's save and restore functions are an example.
    """
    if not any(node.bodies for node in network.nodes_of(network.main)):
        return set()
    ports = (node for use in network.main.inputs + network.main.outputs for node, _ in use.possible_sources)
    nodes = network.nodes
    needed = reached(ports, lambda node: [*nodes[node].control_inputs, *(ref[0] for ref in network.needs(nodes[node]))])
    unused = set(network.main.nodes) - needed
    return unused if any(nodes[node].bodies for node in unused) and not network.dangling else set()
