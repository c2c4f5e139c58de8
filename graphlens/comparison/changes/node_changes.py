"""The changes between two models node by node, as a diagram of b marks them and a list shows them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ...diagram.overlay import Mark
from ...graph.records import TensorId
from ..compared_model import ComparedModel
from ..matching.matching import Matching
from .changes import Change


def node_changes(matching: Matching, changes: Iterable[Change]) -> list[Change]:
    """Return the changes in b's order, with one for each added or removed node in place of those for its tensors.

    The `b` of a removed node is the nearest tensor of b that is computed from it, or None if there is none.
    """
    a, b, pairs = matching.a, matching.b, matching.node_pairs
    removed, added = _lone(a, matching.partners[0], set(pairs.values())), _lone(b, matching.partners[1], pairs)
    found = [Change("removed", ref, matching.became(ref), "tensor") for ref in removed]
    found += [Change("added", None, ref, "tensor") for ref in added]
    found += [each for each in changes if each.what != "tensor" and not _is_idle_rewiring(matching, each)]
    places = {node.id: place for place, node in enumerate(b.nodes)}
    return sorted(found, key=lambda change: places[change.b[0]] if change.b else len(places))


def marks(changes: Iterable[Change]) -> dict[int, list[Mark]]:
    """Return the marks of b's nodes: each kind of change once, and "removed" once for each node that went before it."""
    found: dict[int, list[Mark]] = {}
    for change in changes:
        if change.b and change.kind != "renamed":
            own = found.setdefault(change.b[0], [])
            if change.kind == "removed" or change.kind not in own:
                own.append(change.kind)
    return found


def _is_idle_rewiring(matching: Matching, change: Change) -> bool:
    """Whether an input is the same tensor through a conversion, or has a number that means another thing in b."""
    if not (change.kind == "rewired" and change.a and change.b):
        return False
    return change.is_rounding or matching.across_formats or matching.a.node(change.a).op != matching.b.node(change.b).op


def _lone(side: ComparedModel, matched: Collection[TensorId], paired: Collection[int]) -> Iterator[TensorId]:
    """Yield the first tensor of each operator and input that the other model lacks. Constants go with their readers."""
    for node in side.nodes:
        if node.kind != "constant" and node.id not in paired and not any(ref in matched for ref in node.refs):
            yield from node.refs[:1]
