"""For each node of b, whether it may compute something else than a's from the same inputs."""

from __future__ import annotations

from ...graph.grouping import grouped
from ...graph.records import TensorId
from ..matching.matching import Matching
from .changes import Change


class Edits:
    def __init__(self, matching: Matching, changes: list[Change]) -> None:
        a, b = matching.a, matching.b
        own = (change for change in changes if change.kind in ("changed", "rewired") and not _passes(matching, change))
        self._changes = grouped(own, lambda change: change.b and change.b[0])
        self.runtimes_differ = matching.across_formats or bool(
            a.run and b.run and a.run.store.runtime != b.run.store.runtime
        )
        self._matching = matching.on(a.with_run(None), b.with_run(None))

    def of(self, ref: TensorId) -> list[Change]:
        """The changes of the tensor's node, other than reading a stand-in for the same input."""
        return self._changes.get(ref[0], [])

    def is_edited(self, ref: TensorId) -> bool:
        """Whether its node is new, or differs by more than rounding."""
        matching = self._matching
        return ref[0] not in matching.node_pairs or not all(change.is_rounding for change in self.of(ref))

    def is_same(self, ref: TensorId) -> bool:
        """Whether the same runtime does the very same, so that the node can only magnify what it is handed."""
        matching, left = self._matching, self._matching.counterparts.get(ref)
        if self.runtimes_differ or self.of(ref) or self.is_edited(ref) or left is None:
            return False
        return not matching.b.node(ref).bodies and matching.a.type(left)[0] == matching.b.type(ref)[0]


def _passes(matching: Matching, change: Change) -> bool:
    """Whether a rewiring only leads through a conversion or an inserted node, which answers for itself."""
    if change.kind != "rewired" or not change.sources:
        return False
    left, right = change.sources
    # Across formats, or for another operator, slots mean other things.
    is_comparable = not matching.across_formats and change.a and change.b
    if not (is_comparable and matching.a.node(change.a).op == matching.b.node(change.b).op):  # type: ignore[arg-type]
        return True
    return change.is_rounding or (right is not None and matching.counterparts.get(right, ()) == left)
