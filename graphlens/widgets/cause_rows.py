"""A diagnosis as the explorer and the report show it: its causes by what has to be restored, and its curve."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from ..diagnosis.ranges import RangeUse
from ..diagnosis.result import Cause, DiagnosisResult
from ..diagram.overlay import Harm
from ..graph.grouping import grouped
from ..graph.records import TensorId
from ..graph.text import counted
from ..remedies.curve import Curve, CurvePoint
from ..remedies.recipes.base import RESTORE
from ..remedies.remedy import MeasuredRemedy
from ..remedies.summary import size_text

_COUNT_GAP, _SIZE_GAP = 5, 19
"""The least distance between two labels of the curve's axis, in percent of its width."""


class CauseRow(NamedTuple):
    """The causes that go when the same nodes of a are restored, such as one node's weight and its activation."""

    causes: list[Cause]
    nodes: frozenset[int]
    tensor_a: TensorId
    """What the row is called after: the result of its nodes, or else its worst cause's tensor."""
    tensor_b: TensorId | None
    """What the row leads to."""

    @property
    def share(self) -> float:
        return math.fsum(cause.share for cause in self.causes)

    @property
    def refs(self) -> list[TensorId]:
        """The tensors of b that the row speaks of."""
        return list(dict.fromkeys(filter(None, [self.tensor_b, *(cause.tensor_b for cause in self.causes)])))


class PlottedPoint(NamedTuple):
    """A point of the curve. `x` and `y` are percentages, from the left and from the bottom."""

    title: str
    error: float
    x: float
    y: float
    tick: str
    """Its label on the axis. Empty if there is no room."""
    end: str
    """Which model it is, if it is a or b."""


class Plot(NamedTuple):
    """The curve's points in its own order, the `line` through the best, and the user's own choice if it is none."""

    points: list[PlottedPoint]
    line: list[PlottedPoint]
    choice: PlottedPoint | None
    is_by_size: bool


class Histogram(NamedTuple):
    """A tensor's values against b's range. Places are percentages of the width, and heights of the tallest bar."""

    bars: list[tuple[float, float, float, bool]]
    """Each with its left edge, its width, its height, and whether the range clips it."""
    limits: tuple[float, float] | None


def cause_rows(diagnosis: DiagnosisResult) -> list[CauseRow]:
    """Return the rows, worst first."""
    matching, nodes_a = diagnosis.subjects.matching, diagnosis.a.network.nodes
    in_b = {left: right for right, left in reversed(matching.node_pairs.items())}
    rows = []
    for causes in grouped(diagnosis.causes, lambda cause: cause.nodes or cause).values():
        worst = causes[0]
        left, right = worst.tensor_a, worst.tensor_b or matching.became(worst.tensor_a)
        # A quantiser rounds a node's input on that node's behalf, so the row is about the node, not about the input.
        if len(worst.nodes) == 1 and (node := min(worst.nodes)) in in_b:
            left = left if left[0] == node else nodes_a[node].refs[0]
            right = right if right and right[0] == in_b[node] else diagnosis.b.network.nodes[in_b[node]].refs[0]
        elif right and (partner := matching.counterparts.get(right)) and partner[0] in worst.nodes:
            left = partner  # Of nodes that b fused, only the last gives what the row leads to.
        rows.append(CauseRow(causes, worst.nodes, left, right))
    return rows if diagnosis.is_estimate else sorted(rows, key=lambda row: -row.share)


def harm_done(diagnosis: DiagnosisResult, rows: Iterable[CauseRow]) -> Harm:
    """Put each row's share down to the node of b that it leads to or, for a runtime's fault, to all that it takes."""
    shares: dict[frozenset[int], float] = defaultdict(float)
    for row in rows:
        if row.tensor_b:
            shares[row.nodes if diagnosis.a is diagnosis.b else frozenset([row.tensor_b[0]])] += row.share
    return Harm(shares)


def plot(curve: Curve, choice: MeasuredRemedy | None = None) -> Plot:
    """Place the points. The first few nodes or bytes matter most, so the cost is on a square-root scale."""
    every = list(curve.points)
    if choice and (cost := choice.after.size if curve.is_by_size else len(choice.nodes)) is not None:
        every.append(CurvePoint((), choice.after.error, cost))
    least, most = min(point.cost for point in every), max(point.cost for point in every)
    finite = [point.error for point in every if math.isfinite(point.error)]
    top, bottom = max(finite, default=0) or 1.0, min([0.0, *finite])  # A metric may be negative.
    top *= 1.3 if len(finite) < len(every) else 1  # Leaves room above the finite errors.
    xs = [round(100 * math.sqrt((point.cost - least) / (most - least or 1)), 2) for point in every]
    gap = _SIZE_GAP if curve.is_by_size else _COUNT_GAP
    labelled: dict[float, int] = {}
    for at in range(len(curve.points)):  # The ends come first, and so keep their labels.
        middle = min(max(xs[at], gap / 2), 100 - gap / 2) if curve.is_by_size else xs[at]  # A size stays in the plot.
        if all(abs(middle - other) >= gap for other in labelled):
            labelled[middle] = at

    def placed(at: int) -> PlottedPoint:
        plan, error, cost = every[at]
        y = round(100 * (min(max(error, bottom), top) - bottom) / (top - bottom or 1), 2)
        tick = (size_text(cost) if curve.is_by_size else str(cost)) * (at in labelled.values())
        if not curve.is_by_size:
            return PlottedPoint(f"{counted(cost, 'node')} restored", error, xs[at], y, tick, "")
        end = "ba"[at] if at < 2 else ""
        steps = (f"restore {counted(len(nodes), 'node')}" if text == RESTORE else text for text, nodes, _ in plan)
        return PlottedPoint(f"{end or '; '.join(steps)}, {size_text(cost)}", error, xs[at], y, tick, end)

    points, line = list(map(placed, range(len(curve.points)))), list[PlottedPoint]()
    for point in sorted(points, key=lambda point: (point.x, -point.y)):
        if not (curve.is_by_size and line and point.y > line[-1].y):
            line.append(point)
    return Plot(points, line, placed(len(points)) if len(every) > len(points) else None, curve.is_by_size)


def histogram(values: RangeUse) -> Histogram:
    """Heights are logarithmic, since a few outliers are often the whole story."""
    least, most = values.limits or (values.low, values.high)
    left, right = min(least, values.low), max(most, values.high)
    step, tallest = (values.high - values.low) / len(values.counts), math.log1p(max(values.counts))

    def place(value: float) -> float:
        return round(100 * (value - left) / (right - left or 1), 2)

    bars = [
        (
            place(start),
            max(place(left + step), 0.6),
            round(100 * math.log1p(count) / tallest, 1),
            not least <= middle <= most,
        )
        for at, count in enumerate(values.counts)
        for start, middle in [(values.low + at * step, values.low + (at + 0.5) * step)]
        if count
    ]
    return Histogram(bars, values.limits and (place(least), place(most)))
