"""A converter may give a name to another tensor than had it. This finds which namesakes to believe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..compared_model import ComparedModel
from ..numerics.difference import least_error
from ..numerics.layouts import AGREEING
from .by_name import Pair
from .by_value import EQUAL
from .fusion import closest_ends, differ_in_readers


def is_doubtful(a: ComparedModel, b: ComparedModel, pair: Pair) -> bool:
    """Whether the name may have gone to a neighbour: to a fused activation, or to a weight that was converted."""
    mine, theirs = a.node(pair[0]), b.node(pair[1])
    if "input" in (mine.kind, theirs.kind):
        return False
    if mine.op != theirs.op and a.is_fixed(pair[0]) != b.is_fixed(pair[1]):
        return True
    if a.vocabulary == b.vocabulary:
        return False
    left, right = a.values(pair[0]), b.values(pair[1])
    if left is None or right is None:
        return False
    return least_error(left, right) > (AGREEING if a.is_quantized(pair[0]) or b.is_quantized(pair[1]) else EQUAL)


def alike_namesakes(a: ComparedModel, b: ComparedModel, doubted: Iterable[Pair]) -> Iterator[Pair]:
    """Those with the same operator, shape and readers. After a fault, no value can bear a name out."""
    for left, right in sorted(doubted):
        is_alike = a.meaning(left) == b.meaning(right) and a.shape(left) == b.shape(right)
        if is_alike and a.node(left).kind == "op" and not differ_in_readers(a, b, (left, right)):
            yield left, right


def folded_namesakes(a: ComparedModel, b: ComparedModel, named: list[Pair]) -> Iterator[tuple[Pair, Pair]]:
    """Within one format, those that kept their name as a bias or a scale was folded in, each with the true pair."""
    taken = dict(named), {right: left for left, right in named}
    for pair in named if a.run and b.run and a.vocabulary == b.vocabulary else ():
        if b.node(pair[1]).kind == "op" and differ_in_readers(a, b, pair):
            left, right = closest_ends(a, b, pair, taken)
            if left not in taken[0] or right not in taken[1]:
                yield pair, (left, right)
