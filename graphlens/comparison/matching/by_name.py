"""Pairing tensors by their names, or by whatever else tells them apart."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from ...graph.records import SIDES, TensorId
from ...graph.types import shapes_fit
from ..compared_model import ComparedModel

Pair = tuple[TensorId, TensorId]

_FEW = 8


def unique_pairs(a: Iterable[tuple[Hashable, TensorId]], b: Iterable[tuple[Hashable, TensorId]]) -> list[Pair]:
    """The tensors that are alone with their label on both sides."""
    holders: dict[Hashable, tuple[set[TensorId], set[TensorId]]] = defaultdict(lambda: (set(), set()))
    for side, labelled in enumerate((a, b)):
        for label, ref in labelled:
            holders[label][side].add(ref)
    return [(left.pop(), right.pop()) for left, right in holders.values() if len(left) == len(right) == 1]


def name_pairs(a: ComparedModel, b: ComparedModel) -> list[Pair]:
    """By signature key, then by name. A weight never pairs with a result: converters do swap such names."""

    def signatures(side: ComparedModel) -> Iterator[tuple[Hashable, TensorId]]:
        for direction in SIDES:
            for use in side.network.main.ports(direction):
                if use.source and use.name and use.source not in side.network.numbered:
                    yield (direction, use.signature_key or _bare(use.name)), use.source

    def names(side: ComparedModel) -> Iterator[tuple[Hashable, TensorId]]:
        for ref in side.network.refs():
            node, name = side.node(ref), side.network.slot(ref).name
            slot = ref[1] if side.network.names_follow_nodes and name == node.name else 0  # Slots may share that name.
            if name and ref not in side.network.numbered:
                yield (node.kind, bool(node.graph), _bare(name), slot), ref

    keyed = any(use.signature_key for side in (a, b) for use in side.network.main.outputs)
    pairs = [*(unique_pairs(signatures(a), signatures(b)) if keyed else ()), *unique_pairs(names(a), names(b))]
    # Numbering such as t0, t1, ... can coincide between unrelated tensors. Then their operators mostly differ.
    unfolded = [_unfolded(a, b, pair) for pair in pairs]
    # A quantiser replaces operators, so after one it is the shapes that must mostly fit.
    was_quantized = bool(a.model.encodings) != bool(b.model.encodings)
    ops = [
        shapes_fit(a.shape(left), b.shape(right)) if was_quantized else a.meaning(left) == b.meaning(right)
        for (left, right), *_ in unfolded
        if a.node(left).kind == "op"
    ]
    if a.vocabulary == b.vocabulary and len(ops) > _FEW and sum(ops) < 0.6 * len(ops):
        return []
    return [pair for each in unfolded for pair in each]


def _unfolded(a: ComparedModel, b: ComparedModel, pair: Pair) -> list[Pair]:
    """A quantiser folds a Relu or Clip into its range, and gives the activation's name to the node before it."""

    def steps(whole: ComparedModel, ref: TensorId, folded: ComparedModel, namesake: TensorId) -> list[Pair]:
        if whole.meaning(ref) not in ("relu", "clip") or whole.meaning(ref) == folded.meaning(namesake):
            return []
        before = whole.network.needs(whole.node(ref))[:1]
        after = folded.network.first_refs(folded.network.consumers(namesake))
        if before and after and whole.node(before[0]).op == folded.node(namesake).op:
            is_folded = all(folded.meaning(each) == "quantize" for each in after)
            return [(before[0], namesake), (ref, after[0])] if is_folded else []
        return []

    return steps(a, pair[0], b, pair[1]) or [each[::-1] for each in steps(b, pair[1], a, pair[0])] or [pair]


def leftover_pairs(
    a: ComparedModel,
    b: ComparedModel,
    left: list[TensorId],
    right: list[TensorId],
    label: Callable[[ComparedModel, TensorId], Hashable],
) -> list[Pair]:
    return unique_pairs(((label(a, ref), ref) for ref in left), ((label(b, ref), ref) for ref in right))


def extent(side: ComparedModel, ref: TensorId) -> Hashable:
    """A shape, whatever the order of its axes."""
    shape = side.shape(ref)
    return shape and tuple(sorted(dim if isinstance(dim, int) else 1 for dim in shape))


def _bare(name: str) -> str:
    return name.removesuffix(":0")
