"""A model as a tree of groups, each of which has few enough children to draw."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache
from itertools import groupby
from typing import Literal, NamedTuple

from ..graph.bulk import in_bulk
from ..graph.network import Network
from ..graph.reach import reached
from ..graph.records import Graph, Node, TensorId, Use
from ..graph.scopes import common_scope
from .inlined import inlined_nodes
from .segments import flow_order, split_segments

MAX_CHILDREN = 40
OPENED_WHOLE = 64
"""A group of up to this many nodes opens with everything in it."""

_FEW_INPUTS = 16
_MAX_NESTING = 48
_WEIGHT_STEM = re.compile(r"([A-Za-z][\w.]*?)(?:/|[._](?:weight|bias|[wb](?:_0)?)$)")


@dataclass(eq=False)
class Group:
    """A set of nodes that can be folded into one box. Its children are groups and node ids.

    A group is a whole graph, a name scope, or a segment: consecutive nodes that were grouped only because there are
    many.
    """

    kind: Literal["graph", "scope", "segment"]
    label: str
    graph: int
    scope: tuple[str, ...]
    children: list[Group | int] = field(default_factory=list)
    id: int = -1
    parent: Group | None = None
    caller: int | None = None
    """For a subgraph or function, the node that it is drawn beside. It is then no child of its parent."""
    span: range = range(0)
    """The positions of its nodes in `GroupTree.order`."""
    is_unused: bool = False
    """Whether it holds what leads to no output, and so opens only when asked."""

    @property
    def path(self) -> list[Group]:
        """The groups from the main graph down to this one, both included."""
        return [*self.parent.path, self] if self.parent else [self]


class Contents(NamedTuple):
    """What a group holds, counted by operator, and the tensors that cross its boundary."""

    ops: Counter[str]
    inputs: list[Use]
    """The group's uses of tensors from outside."""
    outputs: list[TensorId]
    """The group's tensors that are read outside, or returned."""


class GroupTree:
    """The groups of one model. Each node is in exactly one, given by `group_of`, unless it is `inlined`.

    `groups` lists them by id, and `graphs` has the group of each graph. `order` lists the nodes depth first, so that
    each group's nodes are consecutive. With `shapes`, shape arithmetic is kept as ordinary nodes. `contents(group)`
    gives a group's `Contents`.
    """

    @in_bulk()
    def __init__(self, network: Network, *, shapes: bool) -> None:
        self.network, self.shapes = network, shapes
        self.inlined = inlined_nodes(network, arithmetic=not shapes)
        self.graphs = [self._graph_group(graph) for graph in network.graphs]
        self.root = self.graphs[0]
        self.groups: list[Group] = []
        self.group_of: dict[int, Group] = {}
        self.order: list[int] = []
        self._place: dict[int, int] = {}
        self._link(self.root, None)
        if uncalled := [group for group in self.graphs if group.id < 0]:
            self._link_uncalled(uncalled)
        self._returned = {use.source for graph in network.graphs for use in graph.outputs}
        self.contents = cache(self._contents)

    def holds(self, group: Group, node: int) -> bool:
        """Return whether the node is in the group, at any depth."""
        return self._place.get(node, -1) in group.span

    def _contents(self, group: Group) -> Contents:
        network, members = self.network, self.order[group.span.start : group.span.stop]
        inside, nodes = set(members), [network.nodes[node] for node in members]
        inputs, outputs = {}, []
        for node in nodes:
            for use in node.inputs.values():
                for producer, _ in use.possible_sources:
                    if producer not in inside and producer not in self.inlined:
                        inputs[use.source, use.candidates] = use
            for ref in node.refs if node.graph == group.graph else ():
                readers = network.consumers(ref)
                if ref in self._returned or (
                    not inside.issuperset(readers) and any(n not in inside and n not in self.inlined for n in readers)
                ):
                    outputs.append(ref)
        return Contents(Counter(node.op for node in nodes if node.kind == "op"), list(inputs.values()), outputs)

    def _graph_group(self, graph: Graph) -> Group:
        label = "model" if graph.id == 0 else graph.name if graph.owner is None else graph.role
        group, unused = Group("graph", label, graph.id, ()), _unused_nodes(self.network) if graph.id == 0 else set()
        shown = [node for node in self.network.in_order(graph) if node.id not in self.inlined]
        self._fill(group, [node for node in shown if node.id not in unused])
        if unused:
            group.children.append(rest := Group("segment", "not needed for the outputs", graph.id, (), is_unused=True))
            self._fill(rest, [node for node in shown if node.id in unused])
        return group

    def _fill(self, group: Group, ordered: list[Node]) -> None:
        """Give a group these nodes as children, nested by scope. A few inputs stay outside every scope."""
        network = self.network
        inputs = [node.id for node in ordered if node.kind == "input"]
        ungrouped = set(inputs) if len(inputs) <= _FEW_INPUTS else set()
        nodes = flow_order(network, [node.id for node in ordered if node.id not in ungrouped])
        scopes: dict[int, tuple[str, ...]] = {}
        for node in reversed(nodes):  # A node without a scope joins the one that its consumers share.
            readers = (c for ref in network.nodes[node].refs for c in network.consumers(ref) if c not in self.inlined)
            scopes[node] = network.nodes[node].scope or common_scope([scopes.get(reader, ()) for reader in readers])
        group.children = [*sorted(ungrouped), *self._by_scope(group, nodes, scopes)]

    def _by_scope(self, group: Group, nodes: list[int], scopes: dict[int, tuple[str, ...]]) -> list[Group | int]:
        depth, members = len(group.scope), defaultdict(list)
        for node in nodes:
            members[scopes[node][depth] if len(scopes[node]) > depth else node].append(node)
        place = {node: index for index, node in enumerate(nodes)}

        def middle(inner: list[int]) -> int:
            """Constants that nothing reads come last in the flow, and must not drag their scope there."""
            working = [node for node in inner if self.network.nodes[node].kind != "constant"] or inner
            return place[working[len(working) // 2]]

        children: list[Group | int] = []
        for inner in sorted(members.values(), key=middle):
            if len(inner) == 1:
                children.append(inner[0])
                continue
            scope = common_scope([scopes[node] for node in inner])
            child = Group("scope", "/".join(scope[depth:]), group.graph, scope)
            child.children = self._by_scope(child, inner, scopes)
            children.append(child)
        if len(nodes) > OPENED_WHOLE and 0 < sum(isinstance(child, Group) for child in children) <= MAX_CHILDREN // 3:
            # Named scopes say more than segments do, so only the loose nodes between them are folded.
            stretches = [list(items) for _, items in groupby(children, lambda child: isinstance(child, int) or child)]
            children = [
                child for items in stretches for child in (items if len(items) < 4 else [self._segment(group, items)])
            ]
        return self._folded(group, children)

    def _folded(self, group: Group, children: list[Group | int]) -> list[Group | int]:
        """Return the children as they are, or split into segments if there are too many to draw."""
        if len(children) <= (OPENED_WHOLE if all(isinstance(child, int) for child in children) else MAX_CHILDREN):
            return children
        return [
            self._segment(group, children[part])
            for part in split_segments(self.network, [_nodes(child) for child in children])
        ]

    def _segment(self, group: Group, children: list[Group | int]) -> Group:
        named = [child.label.partition("/")[0] for child in children if isinstance(child, Group)]
        nodes = [self.network.nodes[child] for child in children if isinstance(child, int)]
        # Where nodes have no descriptive names, their weights often do.
        weights = (ref for node in nodes for ref in self.network.needs(node) if ref[0] in self.inlined)
        stems = (_WEIGHT_STEM.match(self.network.slot(ref).name) for ref in weights if not group.scope)
        labels = named or [stem[1] for stem in stems if stem] or [node.op for node in nodes]
        label = " .. ".join(dict.fromkeys([labels[0], labels[-1]]))
        return Group("segment", label, group.graph, group.scope, self._folded(group, children))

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


def _nodes(child: Group | int) -> list[int]:
    return [child] if isinstance(child, int) else [node for inner in child.children for node in _nodes(inner)]
