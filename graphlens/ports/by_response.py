"""Pairing inputs of one type by how the outputs respond when each alone is changed.

All inputs of a type first get one value, so that their order cannot matter. Then each is changed in turn. That takes
one run of each model for each input, where trying every order would take their factorial.
"""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ..graph.grouping import grouped
from ..graph.records import TensorId
from ..graph.types import Value
from .bench import Bench, Outputs, Trial
from .feeds import Feed
from .pairing import Pairing, Partner, Partners
from .probes import narrowest, varied
from .similarity import RELATED, closest, in_shape, is_numeric, sketch, vector_errors

_MARGIN, _LIMIT = 1.5, 1.0
"""A response is a difference of two noisy outputs, so it need only be nearer than no response at all. The pairing that
it suggests is then tried on the real inputs."""


def by_response(bench: Bench, trial: Trial, only: Collection[int] | None = None) -> Partners:
    """The inputs of b that respond as a's do, in the trial's pairing or another.

    With `only`, just the types of a's inputs at those positions are tried. Without, all are, unless the models are as
    far apart as in the trial when the order cannot matter.
    """
    pairing, current = trial.pairing, trial.pairing.partners["input"]
    groups = [group for group in _groups(pairing, bench.feeds[0]) if only is None or not group.keys().isdisjoint(only)]
    if not groups:
        return {}
    base, changed = dict(bench.feeds[0]), Feed()
    for group in groups:
        shared, other = _two_values([base[ref] for ref in group.values()], bench.random)
        base |= dict.fromkeys(group.values(), shared)
        changed |= dict.fromkeys(group.values(), other)
    expected, actual = bench.run_both(pairing, base)
    baseline = bench.measured(pairing, [expected], [actual])
    if only is None and not baseline.improves(trial, bench.explained):
        return {}
    paired = baseline.pairing.positions("output")
    outputs = {at: to for at, to in paired.items() if baseline.errors[at] < RELATED and is_numeric(expected[at])}

    def responses(mine: Outputs, theirs: Outputs) -> tuple[np.ndarray, np.ndarray]:
        left = [_change(expected[at], mine[at], expected[at]) for at in outputs]
        right = [_change(actual[to], theirs[to], expected[at]) for at, to in outputs.items()]
        return np.concatenate(left), np.concatenate(right)

    found: Partners = {}
    for group in groups if outputs else ():
        runs = (bench.run_both(pairing, base | {ref: changed[ref]}) for ref in group.values())
        errors = vector_errors(*map(np.array, zip(*(responses(*each) for each in runs), strict=True)))
        places = list(group)
        firm = {row: Partner(row, current[at].evidence) for row, at in enumerate(places) if not current[at].is_guess}
        for row, (column, evidence) in closest(errors, firm, margin=_MARGIN, limit=_LIMIT).items():
            found[places[row]] = Partner(current[places[column]].position, evidence)
    return found


def _groups(pairing: Pairing, feed: Feed) -> list[dict[int, TensorId]]:
    """The paired inputs of a, by position, in groups of two or more that have one dtype and shape."""
    paired = [(port.position, port.ref) for port in pairing.a.used if port.position in pairing.partners["input"]]
    fed = [(position, ref) for position, ref in paired if ref and is_numeric(feed.get(ref))]
    groups = grouped(fed, lambda port: (feed[port[1]].dtype, feed[port[1]].shape))
    return [dict(group) for group in groups.values() if len(group) > 1]


def _two_values(values: list[np.ndarray], random: np.random.Generator) -> tuple[Value, Value]:
    """Two values, different if possible, that are likely to be valid in the place of any of these."""
    first = varied(narrowest(values), random)
    others = (varied(narrowest(values), random), *values)
    return first, next((value for value in others if not np.array_equal(value, first)), first)


def _change(before: Value, after: Value, reference: np.ndarray) -> np.ndarray:
    """How an output moved, relative to the size of a's. A run that failed counts as zeros."""
    arrays = (in_shape(value, reference.shape) for value in (before, after))
    old, new = (sketch(np.zeros_like(reference) if array is None else array) for array in arrays)
    return (new - old) / (np.linalg.norm(sketch(reference)) or 1)
