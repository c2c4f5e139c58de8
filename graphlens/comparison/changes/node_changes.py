"""The changes between two models node by node, as a diagram of b marks them and a list shows them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ...diagram.overlay import Mark
from ...graph.reach import reached
from ...graph.records import Node, TensorId
from ..compared_model import ComparedModel
from ..matching.matching import Matching
from .changes import Change

COSMETIC = ("decomposed", "fused", "renamed")
"""The kinds that only write the same computation in another way."""


def node_changes(matching: Matching, changes: Iterable[Change]) -> list[Change]:
    """Return the changes, with one for each node that only one model has in place of those for its tensors.

    Edits come first, then conversions and roundings, then the `COSMETIC` kinds, each in b's order.
    A removed node's `b` is the nearest tensor of b, if any, and its `name` says whether it was "before" or "after" it.
    Across formats, a node that is one step of an operator of the other model is "decomposed" (in b) or "fused" (in a).
    """
    a, b, pairs = matching.a, matching.b, matching.node_pairs
    removed, added = _lone(a, matching.partners[0], set(pairs.values())), _lone(b, matching.partners[1], pairs)
    changes = [each for each in changes if each.what != "tensor" and not _is_idle_rewiring(matching, each)]
    removed, changes = _with_ends_cut(matching, removed, changes)
    fused, decomposed = _steps(matching, 0, removed), _steps(matching, 1, added)
    found = [Change("fused", ref, whole, "tensor") for ref, whole in fused.items()]
    found += [Change("decomposed", whole, ref, "tensor") for ref, whole in decomposed.items()]
    found += _removals(matching, [ref for ref in removed if ref not in fused])
    found += [Change("added", None, ref, "tensor") for ref in added if ref not in decomposed]
    found += changes
    places = {node.id: place for place, node in enumerate(b.nodes)}
    return sorted(found, key=lambda each: (_rank(matching, each), places[each.b[0]] if each.b else len(places)))


def marks(changes: Iterable[Change]) -> dict[int, list[Mark]]:
    """Return the marks of b's nodes: each kind of change once, and one for each node that was removed beside it."""
    found: dict[int, list[Mark]] = {}
    for change in changes:
        if change.b and change.kind in ("added", "removed", "rewired", "changed"):
            own = found.setdefault(change.b[0], [])
            if change.kind == "removed":
                own.append("removed after" if change.name == "after" else "removed")
            elif change.kind not in own:
                own.append(change.kind)
    return found


def _rank(matching: Matching, change: Change) -> int:
    """0 for an edit, 1 for what only converts numbers or prepares a weight or a shape, and more for the cosmetic."""
    if change.kind in COSMETIC:
        return 2 + COSMETIC.index(change.kind)
    side, ref = (matching.a, change.a) if change.kind == "removed" else (matching.b, change.b)
    if change.kind == "rewired" and change.sources and (old := change.sources[0]) and (new := change.sources[1]):
        return int(matching.a.is_fixed(old) and matching.b.is_fixed(new) and matching.b.node(new).kind == "op")
    if change.what != "tensor" or ref is None:
        return int(change.is_rounding)
    return int(bool(side.converted_from(ref)) or side.is_fixed(ref) or ref[0] in side.flow.shapes)


def _is_idle_rewiring(matching: Matching, change: Change) -> bool:
    """Whether an input is the same tensor through a conversion, or has a number that means another thing in b."""
    if not (change.kind == "rewired" and change.a and change.b):
        return False
    return change.is_rounding or matching.across_formats or matching.a.node(change.a).op != matching.b.node(change.b).op


def _lone(side: ComparedModel, matched: Collection[TensorId], paired: Collection[int]) -> list[TensorId]:
    """Return the first tensor of each operator and input that the other lacks. Constants go with their readers."""
    nodes = (node for node in side.nodes if node.kind != "constant" and node.id not in paired)
    return [node.refs[0] for node in nodes if node.refs and not any(ref in matched for ref in node.refs)]


def _with_ends_cut(
    matching: Matching, removed: list[TensorId], changes: list[Change]
) -> tuple[list[TensorId], list[Change]]:
    """Return both anew. An operator only seems changed where b drops a node and gives its name to an earlier one."""
    a, b, gone, found = matching.a, matching.b, dict.fromkeys(removed), []
    for change in changes:
        if change.what == "operator" and change.a and change.b and not matching.across_formats:
            theirs = b.node(change.b)
            wanted = b.op_signature(theirs), [matching.partners[1].get(ref) for ref in b.network.needs(theirs)]
            chain = sorted(reached([change.a], lambda ref: filter(gone.__contains__, a.network.needs(a.node(ref)))))
            twins = [ref for ref in chain if (a.op_signature(a.node(ref)), a.network.needs(a.node(ref))) == wanted]
            if twins:
                found += [Change("removed", ref, change.b, "tensor", "after") for ref in chain if ref != twins[0]]
                for ref in chain:
                    gone.pop(ref, None)
                continue
        found.append(change)
    return list(gone), found


def _removals(matching: Matching, removed: list[TensorId]) -> Iterator[Change]:
    """Place each of a's nodes before the next tensor that b has or, if there is none, after the last."""
    last = dict(matching.partners[0])
    for ref in removed:  # In a's order, so that its sources have their places.
        node = matching.a.node(ref)
        sources = sorted(matching.a.network.needs(node), key=matching.a.is_fixed)
        if earlier := next(filter(None, map(last.get, sources)), None):
            last |= dict.fromkeys(node.refs, earlier)
        later = next(filter(None, map(matching.became, node.refs)), None)
        yield Change("removed", ref, later or earlier, "tensor", "before" if later else "after")


def _steps(matching: Matching, which: int, lone: list[TensorId]) -> dict[TensorId, TensorId]:
    """Return those `lone` tensors of a (0) or b (1) that are a step of one operator of the other, with its result."""
    if not matching.across_formats:
        return {}
    side, other = (matching.a, matching.b) if which == 0 else (matching.b, matching.a)
    partners, found = matching.partners[which], {}
    ends = {ref[0]: ref for ref in partners}  # By node, the nearest matched tensor: its own, or a later one.
    for ref in reversed(lone):
        readers = (reader for each in side.node(ref).refs for reader in side.network.consumers(each))
        if end := next(filter(None, map(ends.get, readers)), None):
            ends[ref[0]], whole = end, other.unconverted(partners[end])
            if _is_step(side, side.node(ref), side.unconverted(end), other.meaning(whole)):
                found[ref] = whole
    return found


def _is_step(side: ComparedModel, node: Node, end: TensorId, meaning: str) -> bool:
    """Whether a node and the one that gives `end` are parts of one operator, which has this meaning."""
    if side.is_fixed(node.refs[0]) and side.converted_from(node.refs[0]):  # It only hands a weight over.
        return True
    origin, is_whole = side.network.origin(node), side.meaning(end) == meaning != ""
    if origin and origin.fx_name:  # The exporter recorded the call that it came from.
        last = side.network.origin(side.node(end))
        if last and (last.fx_name, last.modules) == (origin.fx_name, origin.modules):
            return True
    elif origin and origin == side.network.origin(side.node(end)) and not is_whole:  # Only its module is known.
        return True
    return not is_whole and side.network.op_info(node).meaning == meaning != ""
