"""How b's structure differs from a's, given which tensor is which."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..graph.grouping import grouped
from ..graph.records import Node, TensorId
from .matching import Matching


class Change(NamedTuple):
    kind: str
    key_a: str | None
    key_b: str | None


def unmatched(matching: Matching) -> Iterator[tuple[str, str, str]]:
    """The side, key and operator of each tensor without a counterpart."""
    for name, side, partners in zip("ab", (matching.a, matching.b), matching.partners, strict=True):
        for ref in side.network.refs():
            if ref not in partners:
                yield name, side.network.key(ref), side.node(ref).op


def changes(matching: Matching) -> Iterator[Change]:
    a, b = matching.a, matching.b
    for side, key, _ in unmatched(matching):
        yield Change("removed", key, None) if side == "a" else Change("added", None, key)
    for left, right in matching.how:
        mine, theirs = a.node(left), b.node(right)
        found = {
            "renamed": a.network.slot(left).name != b.network.slot(right).name,
            "changed": mine.kind == "op" and a.recipe(mine) != b.recipe(theirs),
            "rewired": not same_inputs(matching, mine, theirs),
        }
        yield from (Change(kind, a.network.key(left), b.network.key(right)) for kind, holds in found.items() if holds)


def same_inputs(matching: Matching, mine: Node, theirs: Node) -> bool:
    """Whether each slot reads the corresponding tensor, one computed the same way, or an equal constant."""
    a, b, classes = matching.a, matching.b, matching.classes

    def corresponds(left: TensorId | None, right: TensorId | None) -> bool:
        if left is None or right is None or matching.partners[0].get(left) == right:
            return bool(left) == bool(right)
        if a.node(left).kind == b.node(right).kind == "constant":
            return a.digest(left) == b.digest(right)
        return a.node(left).op == b.node(right).op and left in classes[0] and classes[0][left] == classes[1].get(right)

    return mine.inputs.keys() == theirs.inputs.keys() and all(
        corresponds(use.source, theirs.inputs[slot].source) for slot, use in mine.inputs.items()
    )


def output_map(matching: Matching) -> list[tuple[int | None, int | None]]:
    """Each output position of a with b's, and then those that only b has."""
    mine = {at: use.source for at, use in enumerate(matching.a.network.main.outputs)}
    free = {at: use.source for at, use in enumerate(matching.b.network.main.outputs)}
    found: dict[int, int | None] = dict.fromkeys(mine)

    def pair_by(labels_a: Mapping[TensorId, object], labels_b: Mapping[TensorId, object]) -> None:
        places = grouped(free, lambda at: (ref := free[at]) and labels_b.get(ref))
        for at, ref in mine.items():
            if found[at] is None and ref and ref in labels_a and (options := places.get(labels_a[ref])):
                found[at] = taken = options.pop(options.index(at) if at in options else 0)
                del free[taken]

    pair_by(matching.partners[0], {ref: ref for ref in free.values() if ref})
    pair_by(*matching.classes)  # An output may come through a node that only one side has, such as an Identity.
    return [*found.items(), *((None, at) for at in free)]
