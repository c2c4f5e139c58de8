"""The curve of a diagnosis: remedies from b to a, each with its measured error and what it costs."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from ..diagnosis.result import DiagnosisResult
from ..diagnosis.samples import Steps
from ..execution.progress import Progress
from .planners import Plan, restoring_plan
from .search import search_of


class CurvePoint(NamedTuple):
    """`cost` is the model's size in bytes or, if the curve is not by size, the number of nodes restored."""

    plan: Plan
    error: float
    cost: int


class Curve(NamedTuple):
    """The first point is b."""

    points: list[CurvePoint]
    is_by_size: bool
    is_complete: bool = True


def curve(diagnosis: DiagnosisResult, progress: Progress | None = None, most: int | None = None) -> Curve:
    """Against size where remedies cost bytes and their models can be made, and else against the nodes restored.

    A point by size can take a run of the quantiser, so `most` stops after so many. A later call goes on from there.
    """
    search = search_of(diagnosis)
    if not (search.trades_size and diagnosis.subjects.can_be_joined):
        measured = diagnosis.curve(progress)
        return Curve([CurvePoint(restoring_plan(nodes), error, len(nodes)) for nodes, error in measured], False)
    points = [CurvePoint(*point) for point in islice(search.curve(Steps(progress)), most)]
    return Curve(points, True, len(points) != most)
