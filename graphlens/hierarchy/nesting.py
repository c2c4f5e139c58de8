"""Nesting the nodes of one graph in groups: by scope, then by what repeats, and last in segments."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import groupby

from ..graph.network import Network
from ..graph.records import Node
from ..graph.scopes import common_scope
from .bundles import families
from .group import Box, Group, nodes_in
from .repeats import BlockFinder, index, runs_of_groups, stem
from .segments import flow_order, split_evenly, split_segments
from .structure import Structure

MAX_CHILDREN = 40
OPENED_WHOLE = 64
"""A group of up to this many nodes opens with everything in it."""

_FEW_GROUPS = MAX_CHILDREN // 3
_FEW_INPUTS = 16
_WEIGHT_STEM = re.compile(r"([A-Za-z][\w./]*?)[._/](?:weight|bias|kernel|[wb](?:_0)?)(?::0)?$")
_QUALIFIED_OP = re.compile(r"\w+\.(\w+)\.\w+")
UNREAD = "unread"
"""The label of the bundle of constants that nothing reads."""


def bare_op(op: str) -> str:
    """Return an operator's name without namespace and overload: "add" for "aten.add.Tensor"."""
    return found[1] if (found := _QUALIFIED_OP.fullmatch(op)) else op


class Nesting:
    """Gives groups their children, for a graph that has `size` nodes to draw."""

    def __init__(self, network: Network, inlined: Mapping[int, str], structure: Structure, size: int) -> None:
        self._network, self._inlined, self._structure, self._size = network, inlined, structure, size
        self._scopes: dict[int, tuple[str, ...]] = {}
        self._place: dict[int, int] = {}
        self._constants: set[int] = set()
        self._blocks: Counter[tuple[str, ...]] = Counter()

    def fill(self, group: Group, ordered: list[Node]) -> None:
        """Give a group these nodes, which are sorted topologically. Inputs stay outside the scopes."""
        network, scopes = self._network, self._scopes
        inputs = [node for node in ordered if node.kind == "input"]
        if len(inputs) > _FEW_INPUTS:  # MXNet's and TVM's weights are inputs, and belong with their readers.
            inputs = [node for node in inputs if not self._is_like_a_weight(node)]
        unread: list[Box] = [node.id for node in ordered if self._size > OPENED_WHOLE and self._is_unread(node)]
        apart = {*(node.id for node in inputs), *unread}
        nodes = flow_order(network, [node.id for node in ordered if node.id not in apart])
        self._place = dict(zip(nodes, range(len(nodes)), strict=True))
        self._constants = {node.id for node in ordered if node.kind == "constant"}
        for node in reversed(nodes):
            scopes[node] = network.nodes[node].scope or self._scope_of_readers(network.nodes[node])
        group.children = [*self._bundled(group, [node.id for node in inputs]), *self._by_scope(group, nodes)]
        if unread:
            group.children.append(Group("bundle", UNREAD, group.graph, (), self._cut(group, unread)))

    def _scope_of_readers(self, node: Node) -> tuple[str, ...]:
        """A node without a scope joins the one that its consumers share, unless the file puts it at the top level."""
        readers = (reader for ref in node.refs for reader in self._network.consumers(ref))
        scope = common_scope([self._scopes.get(reader, ()) for reader in readers if reader not in self._inlined])
        return () if scope and self._is_at_top_level(node) else scope

    def _is_at_top_level(self, node: Node) -> bool:
        """Whether the outermost module ran it itself. The TorchScript exporter calls such a node "/Relu"."""
        if node.kind != "op" or node.graph or node.id in self._inlined:
            return False
        if node.name.startswith("/"):
            # That exporter leaves many small nodes between modules. Each would add a row to a large model's outline.
            return self._size <= OPENED_WHOLE or self._network.op_info(node).family not in ("arithmetic", "layout")
        origin = self._network.origin(node)
        return origin is not None and origin.module == ""

    def _is_unread(self, node: Node) -> bool:
        """Return whether a node of the main graph is a constant, or is made from constants alone, and has no reader."""
        network = self._network
        if node.graph or node.bodies or node.control_inputs or not (node.kind == "constant" or node.inputs):
            return False
        for use in node.inputs.values():
            if not use.source or use.source[0] not in self._inlined:
                return False
        return not any(
            network.consumers(ref) or ref in network.output_positions or ref in network.possible_readers
            for ref in node.refs
        )

    def _is_like_a_weight(self, node: Node) -> bool:
        network = self._network
        readers = [network.nodes[reader] for ref in node.refs for reader in network.consumers(ref)]
        if len(readers) != 1 or (first := readers[0].inputs.get(0)) is None or first.source in node.refs:
            return False
        if network.slot(node.refs[0]).dtype in ("int64", "int32", "bool"):
            return False
        return network.op_info(readers[0]).meaning != "attention" and (
            network.op_info(readers[0]).family in ("layer", "summary") or network.names_follow_nodes
        )

    def _bundled(self, group: Group, inputs: list[int]) -> list[Box]:
        if self._size <= MAX_CHILDREN:
            return list(inputs)
        found = families(self._network, {node: (node, 0) for node in inputs}, "inputs")
        bundled = {node for nodes in found.values() for node in nodes}
        bundles = (Group("bundle", label, group.graph, (), self._cut(group, [*found[label]])) for label in found)
        return [*(node for node in inputs if node not in bundled), *bundles]

    def _by_scope(self, group: Group, nodes: list[int]) -> list[Box]:
        scopes, depth, members = self._scopes, len(group.scope), defaultdict(list)
        for node in nodes:
            members[scopes[node][depth] if len(scopes[node]) > depth else node].append(node)
        is_outline = False
        if self._is_most(len(nodes)):
            # Among the few parts of a large model, a layer of one node, such as a classifier, is a part too.
            stems = {key if len(members[key]) == 1 else stem(key) for key in members if isinstance(key, str)}
            is_outline = len(stems) <= _FEW_GROUPS
        children: list[Box] = []
        for key, inner in sorted(members.items(), key=lambda item: self._middle(item[1])):
            if len(inner) == 1 and not (is_outline and isinstance(key, str)):
                children.append(inner[0])
                continue
            distinct = list(set(map(scopes.__getitem__, inner)))
            scope = common_scope(distinct)
            child = Group("scope", "/".join(scope[depth:]), group.graph, scope)
            is_plain = len(distinct) == 1 and len(inner) <= OPENED_WHOLE  # Most scopes are, and need no arranging.
            child.children = [*inner] if is_plain else self._by_scope(child, inner)
            children.append(child)
        return self._arranged(group, children, len(nodes))

    def _middle(self, nodes: list[int]) -> int:
        """Return where nodes lie in the flow. Unread constants come last there, and must not drag their scope along."""
        if self._constants:
            nodes = [node for node in nodes if node not in self._constants] or nodes
        return self._place[nodes[len(nodes) // 2]]

    def _arranged(self, group: Group, children: list[Box], size: int) -> list[Box]:
        """Return the children, which hold `size` nodes, with repeats folded and few enough left to draw."""
        if self._size > OPENED_WHOLE:
            children = self._with_repeats(group, children)
        if size <= OPENED_WHOLE:
            return children
        children = self._with_repeats(group, self._with_blocks(group, children, growing=False))
        if sum(isinstance(child, int) for child in children) > OPENED_WHOLE:
            children = self._with_growing_repeats(group, children)
        if len(children) > _FEW_GROUPS:
            children = self._with_siblings_joined(group, children)
        if 0 < sum(isinstance(child, Group) for child in children) <= _FEW_GROUPS:
            # Scopes and repeats say more than segments do, so only the loose nodes between them are folded.
            least = 2 if self._is_most(size) else 4
            stretches = [list(items) for _, items in groupby(children, lambda child: isinstance(child, int) or child)]
            children = [
                box for items in stretches for box in (items if len(items) < least else [self._segment(group, items)])
            ]
        return self._cut(group, children)

    def _is_most(self, size: int) -> bool:
        return size > max(OPENED_WHOLE, self._size / 2)

    def _with_repeats(self, group: Group, children: list[Box]) -> list[Box]:
        if sum(isinstance(child, Group) for child in children) < 2:
            return children
        runs = runs_of_groups(self._network, self._structure, children)
        return [run[0] if len(run) == 1 else self._repeat(group, run) for run in runs]

    def _repeat(self, group: Group, run: list[Box]) -> Group:
        members = tuple(box for box in run if isinstance(box, Group))
        stems = {stem(_main_scope(member).label) for member in members}
        name = (stems.pop() if len(stems) == 1 else "") or "block"
        label = f"{name} \u00d7 {len(members):,}"
        return Group("repeat", label, group.graph, group.scope, self._cut(group, run, alike=True), members=members)

    def _with_siblings_joined(self, group: Group, children: list[Box]) -> list[Box]:
        """Join scopes such as up.0, up.1 and up.2 that are no repeat, unless they are most of the children."""
        boxes: list[Box] = []
        for _, run in groupby(
            children, lambda box: stem(box.label) if isinstance(box, Group) and box.kind == "scope" else box
        ):
            items = list(run)
            boxes += [self._segment(group, items)] if 3 <= len(items) <= len(children) / 2 else items
        return boxes

    def _with_growing_repeats(self, group: Group, children: list[Box]) -> list[Box]:
        """Fold blocks that have the same operators, though each is wider than the last, as DenseNet's are."""
        boxes, operators = list[Box](), self._structure.operators
        blocks = self._with_blocks(group, children, growing=True)
        for _, run in groupby(
            blocks, lambda box: (operators(box),) if isinstance(box, Group) and box.kind == "block" else box
        ):
            items = list(run)
            boxes += [self._repeat(group, items)] if len(items) > 1 else items
        return boxes

    def _with_blocks(self, group: Group, children: list[Box], *, growing: bool) -> list[Box]:
        if len(children) < 4:
            return children
        boxes, done = list[Box](), 0
        tokens = list(map(self._structure.operators if growing else self._structure.token, children))
        for part in BlockFinder(self._network, self._structure, children, tokens).blocks(only_clean=growing):
            block = Group("block", "", group.graph, group.scope, children[part])
            number = max(self._blocks[group.scope], index(_main_scope(block).label))  # block.2 holds layers.2.
            block.label, self._blocks[group.scope] = f"block.{number}", number + 1
            if (size := len(nodes_in(block))) > OPENED_WHOLE:
                block.children = self._arranged(block, block.children, size)
            boxes += [*children[done : part.start], block]
            done = part.stop
        return [*boxes, *children[done:]]

    def _cut(self, group: Group, children: list[Box], *, alike: bool = False) -> list[Box]:
        """Return the children as they are, or split into segments if there are too many to draw."""
        if len(children) <= (OPENED_WHOLE if all(isinstance(child, int) for child in children) else MAX_CHILDREN):
            return children
        parts = split_evenly(len(children)) if alike else split_segments(self._network, list(map(nodes_in, children)))
        return [self._segment(group, children[part], alike=alike) for part in parts]

    def _segment(self, group: Group, children: list[Box], *, alike: bool = False) -> Group:
        network = self._network
        named = [child.label.partition("/")[0] for child in children if isinstance(child, Group)]
        nodes = [network.nodes[child] for child in children if isinstance(child, int)]
        if nodes and not any(isinstance(child, Group) and child.kind == "scope" for child in children):
            named = []  # A block or a repeat among loose nodes does not say what they are.
        # Where nodes have no descriptive names, their weights often do.
        weights = (
            ref for node in nodes for ref in network.needs(node) if self._inlined.get(ref[0], "shape") != "shape"
        )
        stems = (_WEIGHT_STEM.match(network.slot(ref).name) for ref in weights)
        dotted, slashed = (separator.join([*group.scope, ""]) for separator in "./")
        labels = named or [found[1].removeprefix(dotted).removeprefix(slashed) for found in stems if found]
        heads = [label.partition("/")[0] for label in labels]
        labels = heads if len(set(heads)) > 1 else labels
        labels = labels or [bare_op(node.op) if node.kind == "op" else node.name for node in nodes]
        label = " .. ".join(dict.fromkeys([labels[0], labels[-1]]))
        return Group("segment", label, group.graph, group.scope, self._cut(group, children, alike=alike))


def _main_scope(group: Group) -> Group:
    """Return the scope that holds most of a block, or else the group itself."""
    scopes = (box for box in group.children if isinstance(box, Group) and group.kind == "block" and box.kind == "scope")
    half = len(nodes_in(group)) / 2 if group.kind == "block" else 0
    return next((scope for scope in scopes if len(nodes_in(scope)) > half), group)
