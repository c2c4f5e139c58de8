"""Which groups of a model are open. Each change gives a new view, which keeps to `MAX_BOXES` where it can."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from ..graph.records import TensorId
from ..hierarchy.group import Box, Group
from ..hierarchy.nesting import OPENED_WHOLE
from ..hierarchy.tree import GroupTree

MAX_BOXES = 160
"""Leaves room for the boxes of graph outputs, so that a picture has about 200 at most."""

_OVERVIEW_BOXES = 12


@dataclass(frozen=True)
class View:
    """An immutable choice of what to draw: the group `root`, with the groups in `opened` unfolded."""

    tree: GroupTree
    root: Group
    opened: tuple[Group, ...] = ()
    """The open groups, in the order in which they were opened."""
    near: tuple[int, ...] = ()
    """If set, exactly these nodes are shown, with no groups."""
    pinned: TensorId | None = None
    """A tensor that a crowded card must not leave out."""

    @classmethod
    def overview(cls, tree: GroupTree, root: Group | None = None) -> View:
        """Return the view that a group starts with. The default is the whole model."""
        view = cls(tree, root or tree.root)
        return view.enter(view.root)

    def unfold(self, group: Group, *, everything: bool = True) -> View:
        """Open what lies within an open group, level by level, as far as the budget allows.

        Bundles, and what leads to no output, open only with `everything`.
        """
        view = self
        while closed := [
            g for g in view._closed() if group in g.path and (everything or (not g.is_unused and g.kind != "bundle"))
        ]:
            wider = replace(view, opened=(*view.opened, *closed))
            if wider.size > MAX_BOXES:
                break
            view = wider
        return view

    def enter(self, group: Group) -> View:
        """Open a small group whole. In a large one, also open what holds most of it, while the picture stays simple.

        A repeat stays folded, unless it is all that its group holds.
        """
        view = self.open(group)
        size = len(group.span) - sum(len(inner.span) for inner in self._inner(group) if inner.is_unused)
        if size <= OPENED_WHOLE:
            return view.unfold(group, everything=False)
        budget, pending = min(view.size + _OVERVIEW_BOXES - len(group.children), MAX_BOXES), [group]
        while pending:
            for inner in self._inner(pending.pop()):
                is_folded_well = inner.is_unused or (inner.members and group.children != [inner])
                if len(inner.span) > 0.7 * size and not is_folded_well:
                    wider = replace(view, opened=(*view.opened, inner))
                    # Folded, a group that holds nearly everything would leave nothing to see.
                    if wider.size <= (MAX_BOXES if len(inner.span) > 0.9 * size else budget):
                        view = wider
                        pending.append(inner)
        return view

    @classmethod
    def around(cls, tree: GroupTree, refs: list[TensorId], radius: int) -> View:
        """Return a view of the tensors' producers, and of the nodes within `radius` steps before and after them."""
        network = tree.network
        centre = [node for node, _ in refs if node not in tree.inlined]
        centre += [node for ref in refs if ref[0] in tree.inlined for node in network.consumers(ref)]
        found = dict.fromkeys(centre)
        up, down = list(found), refs
        for _ in range(min(radius, MAX_BOXES)):
            up = list(dict.fromkeys(ref[0] for node in up for ref in network.needs(network.nodes[node])))
            below = list(dict.fromkeys(node for ref in down for node in network.consumers(ref)))
            down = [ref for node in below for ref in network.nodes[node].refs]
            found |= dict.fromkeys(up + below)
            if len(found) > MAX_BOXES:
                break
        near = tuple(islice((node for node in found if node not in tree.inlined), MAX_BOXES))
        return cls(tree, tree.root, near=near, pinned=refs[0])

    def boxes(self) -> Iterator[tuple[Box, Group | None]]:
        """Yield each node and folded group in the view, with the open group around it."""
        if self.near:
            return ((node, None) for node in self.near)
        return self._boxes_in(self.root, set(self.opened))

    @property
    def size(self) -> int:
        """The number of boxes in the view."""
        return sum(1 for _ in self.boxes())

    def open(self, group: Group) -> View:
        """Open a group and those around it.

        If there are then too many boxes, the groups opened longest ago close, and after that the outer levels leave the
        view.
        """
        path = group.path
        root = self.root if self.root in path else self.tree.root
        path = path[path.index(root) + 1 :]
        others = [other for other in self.opened if other not in path]
        view = replace(self, root=root, opened=(*others, *path), near=())
        while view.size > MAX_BOXES and (others or path):
            if others:
                others.pop(0)
            else:
                root = path.pop(0)
            view = replace(view, root=root, opened=(*others, *path))
        return view

    def close(self, group: Group) -> View:
        """Fold a group and all that is open inside it."""
        return replace(self, opened=tuple(other for other in self.opened if group not in other.path))

    def reveal(self, ref: TensorId) -> View:
        """Open just enough to show a tensor. A constant shows in the first node that reads it."""
        tree = self.tree
        node = next(node for node in (ref[0], *tree.network.consumers(ref)) if node in tree.group_of)
        return replace(self.open(tree.group_of[node]), pinned=ref)

    def coarser(self) -> View | None:
        """Return a view that shows about half as much, or None if nothing more can be left out."""
        if len(self.near) > 1:
            return replace(self, near=self.near[: len(self.near) // 2])
        if self.opened and not self.near:
            last = self.opened[-1]  # What was opened last matters most, so first the rest goes.
            return View(self.tree, last if len(self.opened) > 1 else self.root, pinned=self.pinned)
        return None

    def _boxes_in(self, group: Group, opened: set[Group]) -> Iterator[tuple[Box, Group | None]]:
        for child in group.children:
            if isinstance(child, Group) and child in opened:
                yield from self._boxes_in(child, opened)
                continue
            yield child, group
            for body in self._bodies(child):
                if body in opened:
                    yield from self._boxes_in(body, opened)

    def _inner(self, group: Group) -> list[Group]:
        """Return the group's child groups, and the bodies of its nodes."""
        return [inner for box in group.children for inner in ([box] if isinstance(box, Group) else self._bodies(box))]

    def _bodies(self, box: Box) -> list[Group]:
        if isinstance(box, Group):
            return []
        bodies = dict.fromkeys(self.tree.graphs[body] for body in self.tree.network.nodes[box].bodies)
        return [body for body in bodies if body.caller == box]

    def _closed(self) -> list[Group]:
        boxes = [box for box, _ in self.boxes()]
        hidden = [body for box in boxes for body in self._bodies(box) if body not in self.opened]
        return [box for box in boxes if isinstance(box, Group)] + hidden
