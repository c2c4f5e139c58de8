"""The groups that have names, as `model.groups` lists them. Repeats, bundles and segments are only for pictures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from ..graph.bulk import in_bulk
from ..graph.fresh import made_unique
from ..graph.records import Node
from ..graph.tables import frame
from .costs import Costs
from .group import Group
from .tree import GroupTree


@dataclass(eq=False)
class _Row:
    name: str
    parent: _Row | None
    scope: tuple[str, ...] | None
    """None for a block or a subgraph, which is no module."""
    drawn: list[int] = field(default_factory=list)
    inlined: int = 0

    @property
    def path(self) -> list[_Row]:
        return [*self.parent.path, self] if self.parent else [self]


class GroupTable:
    """The graphs, scopes and blocks of a model, each before those inside it. The whole model is named "".

    Unlike a tree, it has every scope, even one that holds a single node or a single other scope.
    """

    @in_bulk()
    def __init__(self, tree: GroupTree) -> None:
        self._tree, self._network = tree, tree.network
        self._rows = {(0, ()): _Row("", None, ())} | dict[object, _Row]()
        self._row_of: dict[int, _Row] = {}
        self._groups: dict[_Row, Group] = {}
        rows = dict[Group, _Row]()
        for node in tree.order:
            group, scope = tree.group_of[node], self._network.nodes[node].scope
            self._row_of[node] = self._scope_row(self._group_row(group, rows), group, scope or group.scope)
            for row in self._row_of[node].path:
                row.drawn.append(node)
        self._place_inlined()
        for row, name in zip(self._rows.values(), self._unique_names(), strict=True):
            row.name = name

    def name_of(self, node: int) -> str:
        """Return the name of the innermost group that holds a node."""
        return self._row_of[node].name

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The nodes of each group at any depth, by its name, without weights and shape arithmetic."""
        return {row.name: row.drawn for row in self._rows.values()}

    def group_named(self, name: str) -> Group | None:
        """Return the tree's group that has this name, if the tree has it."""
        return next((group for row, group in self._groups.items() if row.name == name), None)

    def frame(self, costs: Costs) -> pd.DataFrame:
        """Return the dataframe of `Model.groups`."""
        tree, first = self._tree, dict[int, _Row]()

        def cells(row: _Row) -> tuple[object, ...]:
            original = first.setdefault(tree.structure.exact_of(row.drawn), row)
            is_repeat = original not in row.path  # A scope that holds only another is not repeated by it.
            module = None if row.scope is None else tree.module_class(row.scope, row.drawn)
            sizes = len(row.drawn) + row.inlined, *costs.weights(row.drawn), costs.macs(row.drawn)
            return row.name, row.parent and row.parent.name, module, *sizes, original.name if is_repeat else None

        return frame(
            map(cells, self._rows.values()), "group", group=object, parent=object, module_class=object, nodes="int64",
            parameters="int64", bytes="int64", macs="Int64", repeat_of=object,
        )  # fmt: skip

    def profile_frame(self, costs: Costs, seconds: Mapping[int, float]) -> pd.DataFrame:
        """Return the dataframe of `Model.profile`, which has a row for each operator of the main graph."""
        nodes = (node for node in self._network.nodes_of(self._network.main) if node.kind == "op")

        def cells(node: Node) -> tuple[object, ...]:
            inner = (n for body in node.bodies for n in self._tree.nodes(self._tree.graphs[body]))
            macs = None if costs.macs(inner) != 0 else costs.node_macs(node.id)
            return node.id, node.op, self.name_of(node.id), seconds.get(node.id), macs, costs.output_bytes(node.id)

        return frame(
            map(cells, nodes), "node", node="int64", op=object, group=object, seconds=float, macs="Int64", bytes="Int64"
        )

    def _group_row(self, group: Group, known: dict[Group, _Row]) -> _Row:
        """Return the row of a group or, if it is only for pictures, of the nearest one around it."""
        if group not in known:
            row = self._group_row(group.parent, known) if group.parent else self._rows[0, ()]
            if group.parent and group.kind == "scope":
                row = self._scope_row(row, group.parent, group.scope)
            elif group.parent and group.kind == "graph":
                row = self._rows[group.graph, ()] = _Row(f"{group.label}#{group.graph}", row, None)
            elif group.kind == "block":
                row = self._rows[group] = _Row(self._joined(group.graph, (*group.scope, group.label)), row, None)
            known[group] = row
            self._groups.setdefault(row, group)
        return known[group]

    def _scope_row(self, row: _Row, outer: Group, scope: tuple[str, ...]) -> _Row:
        """Return the row of a scope within the group `outer`, whose own is `row`. Rows between them are added."""
        for depth in range(len(outer.scope) + 1, len(scope) + 1):
            if (key := (outer.graph, scope[:depth])) not in self._rows:
                self._rows[key] = _Row(self._joined(*key), row, scope[:depth])
            row = self._rows[key]
        return row

    def _joined(self, graph: int, parts: tuple[str, ...]) -> str:
        return "/".join([self._rows[graph, ()].name, *parts] if graph else parts)

    def _place_inlined(self) -> None:
        """An inlined operator goes to its own scope if that has a row. The rest, and weights, go to their reader."""
        network = self._network
        for node in reversed(network.all_in_order()):
            if node.id not in self._row_of:
                own = self._rows.get((node.graph, node.scope)) if node.scope else None
                readers = (self._row_of.get(reader) for ref in node.refs for reader in network.consumers(ref))
                self._row_of[node.id] = own or next(filter(None, readers), self._rows[0, ()])
                for row in self._row_of[node.id].path:
                    row.inlined += 1

    def _unique_names(self) -> list[str]:
        return ["", *made_unique([row.name for row in self._rows.values()][1:], "group")]
