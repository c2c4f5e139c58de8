"""A diagnosis as the explorer and the report show it: its causes by what has to be restored, and its curve."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..diagnosis.result import Cause, CurvePoint, DiagnosisResult
from ..diagram.overlay import Harm
from ..graph.grouping import grouped
from ..graph.records import TensorId

_LABEL_GAP = 5
"""The least distance between two labels of the curve's axis, in percent of its width."""


class CauseRow(NamedTuple):
    """The causes that go when the same nodes of a are restored, such as one node's weight and its activation."""

    causes: list[Cause]
    nodes: frozenset[int]
    tensor_a: TensorId
    """What the row is called after: the result of its one node, or else its worst cause's tensor."""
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

    restored: int
    error: float
    x: float
    y: float
    is_labelled: bool


class Plot(NamedTuple):
    """The curve's points, and the user's own choice if it is none of them."""

    points: list[PlottedPoint]
    choice: PlottedPoint | None


def cause_rows(diagnosis: DiagnosisResult) -> list[CauseRow]:
    """Return the rows, worst first."""
    matching, nodes_a = diagnosis.comparison.matching, diagnosis.a.network.nodes
    in_b = {left: right for right, left in reversed(matching.node_pairs.items())}
    rows = []
    for causes in grouped(diagnosis.causes, lambda cause: cause.nodes or cause).values():
        worst = causes[0]
        left, right = worst.tensor_a, worst.tensor_b or matching.became(worst.tensor_a)
        # A quantiser rounds a node's input on that node's behalf, so the row is about the node, not about the input.
        if len(worst.nodes) == 1 and (node := min(worst.nodes)) in in_b:
            left = left if left[0] == node else nodes_a[node].refs[0]
            right = right if right and right[0] == in_b[node] else diagnosis.b.network.nodes[in_b[node]].refs[0]
        rows.append(CauseRow(causes, worst.nodes, left, right))
    return rows if diagnosis.is_estimate else sorted(rows, key=lambda row: -row.share)


def harm_done(diagnosis: DiagnosisResult, rows: Iterable[CauseRow]) -> Harm:
    """Put each row's share down to the node of b that it leads to or, for a runtime's fault, to all that it takes."""
    shares: dict[frozenset[int], float] = defaultdict(float)
    for row in rows:
        if row.tensor_b:
            shares[row.nodes if diagnosis.a is diagnosis.b else frozenset([row.tensor_b[0]])] += row.share
    return Harm(shares)


def plot(curve: Sequence[CurvePoint], choice: CurvePoint | None = None) -> Plot:
    """Place the points. The first few nodes matter most, so their number is on a square-root scale."""
    every = [*curve, *filter(None, [choice])]
    most = max(len(point.nodes) for point in every) or 1
    top = max((point.error for point in every if math.isfinite(point.error)), default=0) or 1.0
    bottom = min([0.0, *(point.error for point in every if math.isfinite(point.error))])  # A metric may be negative.
    if not all(math.isfinite(point.error) for point in every):
        top *= 1.3  # Leaves room above the finite errors.
    labelled = -math.inf

    def placed(point: CurvePoint) -> PlottedPoint:
        nonlocal labelled
        x = 100 * math.sqrt(len(point.nodes) / most)
        labelled = x if x - labelled >= _LABEL_GAP else labelled
        y = 100 * (min(max(point.error, bottom), top) - bottom) / (top - bottom or 1)
        return PlottedPoint(len(point.nodes), point.error, round(x, 2), round(y, 2), labelled == x)

    return Plot(list(map(placed, curve)), choice and placed(choice))
