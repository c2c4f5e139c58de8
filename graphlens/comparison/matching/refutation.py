"""Across formats, like operators need not give the same tensor. This finds the guessed pairs that the values refute."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache

from ...graph.reach import reached
from ...graph.records import TensorId
from ...values.distance import ROUNDING
from ..compared_model import ComparedModel
from ..numerics.difference import least_error
from .matching import Matching

_LOSSLESS, _LOSSY = 2, 100
"""How many times smaller a real fault can get through biases and scales, and through any other operators."""


def refuted(matching: Matching) -> Iterator[tuple[TensorId, TensorId]]:
    """The pairs that differ far more than all that is computed from them. Remove each before taking the next.

    A converter has then only moved some work across them, such as a bias or a scale. Shapes that differ are refuted
    too, as one format writes 0 or -1 for a size, and a wrong one shows in the tensor that is given it.
    """
    a, b, partners = matching.a, matching.b, matching.partners[1]

    @cache
    def error(right: TensorId) -> float:
        mine, theirs = a.values(partners[right]), b.values(right)
        return math.nan if mine is None or theirs is None else least_error(mine, theirs)

    for right in [ref for node in reversed(b.nodes) if node.kind == "op" for ref in node.refs if ref in partners]:
        is_guess = matching.how[partners[right], right] in ("structure", "value")
        if is_guess and right not in b.network.output_positions and error(right) > ROUNDING:
            later = reached(_results(b, right), lambda ref: () if ref in partners else _results(b, ref))
            ends = [ref for ref in later if ref in partners]
            gain = _LOSSLESS if all(_rescales(b, ref) for ref in later) else _LOSSY
            is_returned = any(ref in b.network.output_positions for ref in later.difference(ends))
            heals = ends and not is_returned and all(gain * error(ref) < error(right) for ref in ends)
            if heals or right[0] in b.flow.shapes:
                yield partners[right], right


def _results(side: ComparedModel, ref: TensorId) -> list[TensorId]:
    """Those of the nodes that read a tensor's values."""
    readers = (side.network.nodes[node] for node in side.network.consumers(ref))
    return [each for node in readers if not side.network.op_info(node).reads_shape for each in node.refs]


def _rescales(side: ComparedModel, ref: TensorId) -> bool:
    """Whether its node only applies a bias, a scale or a batch norm to one tensor."""
    node = side.node(ref)
    info, varying = side.network.op_info(node), [each for each in side.network.needs(node) if not side.is_fixed(each)]
    return info.fusible and info.family != "activation" and len(varying) == 1
