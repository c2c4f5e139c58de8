"""Like operators need not give the same tensor. This finds the pairs that the values refute."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from functools import cache

from ...graph.reach import reached
from ...graph.records import TensorId
from ...values.distance import ROUNDING
from ..compared_model import ComparedModel
from ..numerics.difference import least_error
from ..numerics.layouts import UNRELATED
from .matching import Matching

_LOSSLESS, _LOSSY = 2, 100
"""How many times smaller a real fault can get through biases and scales, and through any other operators."""


def refuted(matching: Matching) -> Iterator[tuple[TensorId, TensorId]]:
    """The pairs that differ far more than all that is computed from them. Remove each before taking the next.

    A fault can hide like that too. So a bias or a scale must follow, which a converter may have moved across the pair,
    or else the formats must differ and the values be unrelated. To outweigh a shared name, only one model may have
    that step, and no error may be left. Across formats, shapes that differ are refuted too: one writes 0 or -1 for a
    size, and a wrong one shows in the tensor that is given it.
    """
    a, b, partners = matching.a, matching.b, matching.partners[1]

    @cache
    def error(right: TensorId) -> float:
        mine, theirs = a.values(partners[right]), b.values(right)
        return math.nan if mine is None or theirs is None else least_error(mine, theirs)

    def heals(right: TensorId, is_guess: bool) -> bool:
        mine, theirs = _until_matched(a, partners[right], matching.partners[0]), _until_matched(b, right, partners)
        in_a, in_b = sum(_rescales(a, ref) for ref in mine), sum(_rescales(b, ref) for ref in theirs)
        ends, may_be_moved = [ref for ref in theirs if ref in partners], in_a + in_b if is_guess else in_a != in_b
        if not (ends and (may_be_moved or (is_guess and matching.across_formats and error(right) > UNRELATED))):
            return False
        # A label stays the same through many a fault.
        if any(ref in b.network.output_positions for ref in theirs.difference(ends)) or any(map(b.is_discrete, ends)):
            return False
        gain = _LOSSLESS if in_b == len(theirs) else _LOSSY
        allowed = error(right) / gain if is_guess else min(error(right) / gain, ROUNDING)
        return error(right) > ROUNDING and all(error(ref) < allowed for ref in ends)

    results = [ref for node in reversed(b.nodes) if node.kind == "op" for ref in node.refs] if a.run and b.run else []
    for right in (ref for ref in results if ref in partners and ref not in b.network.output_positions):
        is_guess = matching.how[partners[right], right] in ("structure", "value")
        is_shape = is_guess and matching.across_formats and right[0] in b.flow.shapes
        if error(right) > 0 if is_shape else heals(right, is_guess):
            yield partners[right], right


def _until_matched(side: ComparedModel, ref: TensorId, partners: Container[TensorId]) -> set[TensorId]:
    """What is computed from a tensor's values, up to and with the first results that have partners."""

    def results(ref: TensorId) -> list[TensorId]:
        readers = (side.network.nodes[node] for node in side.network.consumers(ref))
        return [each for node in readers if not side.network.op_info(node).reads_shape for each in node.refs]

    return reached(results(ref), lambda each: () if each in partners else results(each))


def _rescales(side: ComparedModel, ref: TensorId) -> bool:
    """Whether its node only applies a bias, a scale or a batch norm to one tensor."""
    node = side.node(ref)
    info, varying = side.network.op_info(node), [each for each in side.network.needs(node) if not side.is_fixed(each)]
    return info.fusible and info.family != "activation" and len(varying) == 1
