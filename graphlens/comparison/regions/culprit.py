"""The culprit of a divergence, by replay."""

from __future__ import annotations

from collections.abc import Container
from contextlib import suppress

from ...errors import GraphLensError
from ...graph.records import TensorId
from ..divergence.measures import Measures
from ..matching.matching import Matching
from .alignment import Alignment
from .cuts import B, cuts_of
from .faults import Fault, fault_of
from .replay import Replay


def replayed_culprit(measures: Measures, leading: Container[TensorId]) -> Fault | None:
    """The fault in the region with the largest local error, of those whose result in b is among the `leading` ones.

    None if neither model can be replayed, if the runs had different inputs, or if all regions agree.
    """
    matching = measures.matching
    sides = matching.a, matching.b
    inputs = (measures.differences.get(ref) for ref in matching.b.inputs)
    if not any(side.runs_regions for side in sides) or any(each and each.diverges for each in inputs):
        return None
    outputs = [(output.left, output.ref) for output in measures.outputs]
    with suppress(GraphLensError):  # The verdict does not depend on it.
        replay = Replay(_alignment(matching, outputs), sides).checked()
        scores = {}
        for cut, local in replay.errors.items():
            plain = measures.differences.get(cut.refs[B])
            if cut.refs[B] in leading and not (plain and plain.is_noise):
                lost = local.channel if plain and plain.channel and plain.diverges else None
                if lost or local.distance.exceeds_rounding:
                    scores[cut] = lost.error if lost else local.rel_l2
        if scores:
            return fault_of(replay, replay.alignment.pairs[max(scores, key=scores.__getitem__)])
    return None


def _alignment(matching: Matching, outputs: list[tuple[TensorId, TensorId]]) -> Alignment:
    replayed = matching.a if matching.a.runs_regions else matching.b
    cuts = cuts_of(matching, needs_values=True, any_size=False)
    return Alignment(matching, cuts, outputs, inner=replayed.runs_inner_regions)
