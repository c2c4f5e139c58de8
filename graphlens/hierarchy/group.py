"""A set of nodes that can be folded into one box."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(eq=False, slots=True)
class Group:
    """A set of nodes that can be folded into one box. Its children are groups and node ids.

    Its kind is one of:
    - "graph": the main graph, a subgraph or a function.
    - "scope": the nodes whose names, or modules, share a prefix.
    - "block": consecutive nodes that have no scope of their own, and whose structure recurs next to them.
    - "repeat": consecutive scopes or blocks, its `members`, with the same or nearly the same structure.
    - "bundle": a family of inputs, which are its children, or of outputs, which are its `positions`; or the
      constants that nothing reads.
    - "segment": consecutive nodes that were grouped only to keep a picture small.
    """

    kind: Literal["graph", "scope", "block", "repeat", "bundle", "segment"]
    label: str
    graph: int
    scope: tuple[str, ...]
    children: list[Box] = field(default_factory=list)
    id: int = -1
    parent: Group | None = None
    caller: int | None = None
    """For a subgraph or function, the node that it is drawn beside. It is then no child of its parent."""
    span: range = range(0)
    """The positions of its nodes in `GroupTree.order`."""
    is_unused: bool = False
    """Whether it holds what leads to no output, and so opens only when asked."""
    members: tuple[Group, ...] = ()
    positions: tuple[int, ...] = ()

    @property
    def path(self) -> list[Group]:
        """The groups from the main graph down to this one, both included."""
        return [*self.parent.path, self] if self.parent else [self]


Box = Group | int


def nodes_in(box: Box) -> list[int]:
    """Return the nodes of a box at any depth, without those of their subgraphs."""
    if isinstance(box, int):
        return [box]
    return [node for inner in box.children for node in ((inner,) if isinstance(inner, int) else nodes_in(inner))]
