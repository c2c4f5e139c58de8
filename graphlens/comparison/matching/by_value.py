"""Pairing tensors that hold the same numbers, where that cannot be chance."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...graph.records import TensorId
from ...values.statistics import is_real, statistics
from ..compared_model import ComparedModel
from ..numerics.difference import difference
from ..numerics.layouts import AGREEING
from .by_name import Pair

EQUAL, CLOSE = 1e-4, 1e-2
"""The relative errors up to which two tensors are paired by value: first the one, later the other."""

_NEIGHBOURS = 8
_EVIDENCE_BITS = 20
_SAMPLE = 256


class Profile(NamedTuple):
    """What a change of layout leaves alone. Sorted by `spread`, a tensor's partner is among its neighbours."""

    spread: float
    mean: float
    place: int
    ref: TensorId
    variety: float
    """About how many independent numbers it holds."""


def value_pairs(
    a: ComparedModel, b: ComparedModel, left: list[TensorId], right: list[TensorId], limit: float
) -> list[Pair]:
    """Best first, with a relative error of at most `limit`, or more where a tensor is quantised."""
    ours, candidates = _profiles(a, left), []
    for size, profiles in (_profiles(b, right) if ours else {}).items():
        pool = ours.get(size, [])
        for theirs in profiles:
            at = bisect_left(pool, theirs)
            for mine in pool[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]:
                if (error := _error(a, b, mine, theirs, limit)) is not None:
                    # Views of the same data tie, so their operator, shape and order decide.
                    unlike = a.node(mine.ref).op != b.node(theirs.ref).op, a.shape(mine.ref) != b.shape(theirs.ref)
                    candidates.append((float(f"{error:.2g}"), unlike, theirs.place, mine.place, mine.ref, theirs.ref))
    return [(mine, theirs) for *_, mine, theirs in sorted(candidates)]


def _profiles(side: ComparedModel, refs: list[TensorId]) -> dict[int, list[Profile]]:
    profiles = defaultdict(list)
    for place, ref in enumerate(refs):
        values = side.values(ref)
        if not values or len(values) > 1 or not is_real(values[0]):
            continue
        summary = statistics(values[0])
        sample = np.unique(values[0].flat[:: max(values[0].size // _SAMPLE, 1) | 1].astype(np.float64))
        sample = sample[np.isfinite(sample)]
        # Round numbers recur by chance, as in masks, shapes and ranges.
        round_ones = int(np.count_nonzero(np.modf(sample)[0] * 256 % 1 == 0))
        variety = sample.size - round_ones + round_ones // 8
        if variety and (summary.std or summary.size == 1):
            profiles[summary.size].append(Profile(summary.std or abs(summary.mean), summary.mean, place, ref, variety))
    return {size: sorted(found) for size, found in profiles.items()}


def _error(a: ComparedModel, b: ComparedModel, mine: Profile, theirs: Profile, limit: float) -> float | None:
    """Relative to the spread, since tensors that merely share a large offset are not alike."""
    if a.is_quantized(mine.ref) or b.is_quantized(theirs.ref):
        limit = max(limit, AGREEING)
    if max(abs(mine.spread - theirs.spread), abs(mine.mean - theirs.mean)) > limit * mine.spread:
        return None
    is_free = a.vocabulary != b.vocabulary or a.is_fixed(mine.ref)  # As the pair will be judged.
    values = a.values(mine.ref) or [], b.values(theirs.ref) or []
    measured = difference(*values, None, "permuted" if is_free else "reshaped").rel_l2
    error = max(measured * math.hypot(mine.spread, mine.mean) / mine.spread, 1e-7)
    return error if error <= limit and min(mine.variety, theirs.variety) * -math.log2(error) >= _EVIDENCE_BITS else None
