"""Finding which of several nodes' results is that of the one node into which a converter fused them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ...graph.reach import reached
from ...graph.records import TensorId
from ..compared_model import ComparedModel
from ..numerics.difference import least_error
from ..numerics.layouts import AGREEING
from .by_name import Pair
from .counterparts import Partners

_MAX_FUSED = 8


def closest_ends(a: ComparedModel, b: ComparedModel, pair: Pair, taken: Partners) -> Pair:
    """The pair itself, or one side's tensor after a bias, a scale or an activation, if that is as near in value.

    A result that is `taken` counts if it is an activation's, or if its partner only undoes the fused node's layout.
    """
    left, right = pair

    def error(option: Pair) -> float:
        mine, theirs = a.values(option[0]), b.values(option[1])
        return math.inf if mine is None or theirs is None else least_error(mine, theirs)

    def rank(option: Pair) -> tuple[float, bool, float]:
        """After a large fault no value is near, and what follows is the better evidence."""
        measured = error(option)
        return min(measured, AGREEING), _readers(a, option[0]) != _readers(b, option[1]), measured

    mine = list(_tail(a, left, taken[0], _views(b, right)))
    theirs = list(_tail(b, right, taken[1], _views(a, left)))
    while mine and theirs and a.meaning(mine[-1]) == b.meaning(theirs[-1]):  # What both have was not fused.
        del mine[-1], theirs[-1]
    later = [*((ref, right) for ref in mine), *((left, ref) for ref in theirs)]
    return min([*reversed(later), pair], key=rank) if later else pair


def has_matched_view(
    side: ComparedModel, other: ComparedModel, ref: TensorId, taken: Mapping[TensorId, TensorId]
) -> bool:
    """Whether a mere view of a node's result is matched with a like operator. Then the node needs no other partner."""
    views = reached(_views(side, ref), lambda each: () if each in taken else _views(side, each))
    return not side.is_view(ref) and any(
        other.meaning(taken[each]) == side.meaning(ref) for each in views if each in taken
    )


def _readers(side: ComparedModel, ref: TensorId) -> set[str]:
    """Their families, since a reader may be a fused node too."""
    return {side.network.op_info(side.network.nodes[node]).family for node in side.network.consumers(ref)}


def differ_in_readers(a: ComparedModel, b: ComparedModel, pair: Pair) -> bool:
    """Nothing was fused into a node that is followed by the same operators."""
    mine, theirs = (
        {side.network.op_info(side.network.nodes[node]).meaning for node in side.network.consumers(ref)}
        for side, ref in zip((a, b), pair, strict=True)
    )
    return mine != theirs


def _views(side: ComparedModel, ref: TensorId) -> list[TensorId]:
    return list(filter(side.is_view, side.network.first_refs(side.network.consumers(ref))))


def _tail(
    side: ComparedModel, ref: TensorId, taken: Mapping[TensorId, TensorId], views: list[TensorId]
) -> Iterator[TensorId]:
    for _ in range(_MAX_FUSED):
        if len(readers := side.network.consumers(ref)) != 1:
            return
        node = side.network.nodes[readers[0]]
        others = (source for source in side.network.needs(node) if source != ref)
        info = side.network.op_info(node)
        if info.meaning == "squeeze" and node.refs[0] not in taken:  # A Conv1D is a Conv2D between two of these.
            ref = node.refs[0]
            continue
        is_fusible = (info.fusible or info.family == "activation") and node.outputs and all(map(side.is_fixed, others))
        if not is_fusible or (
            node.refs[0] in taken and info.family != "activation" and taken[node.refs[0]] not in views
        ):
            return
        yield (ref := node.refs[0])
        if ref in taken:
            return
