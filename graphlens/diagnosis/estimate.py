"""Where no experiment is possible: causes ranked by the error that the comparison sees each node add."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from . import code
from .reproducer import FaultyPart
from .result import Cause, CauseKind, DiagnosisResult, MeasuredRemedy, node_names, shares
from .samples import ROUNDING, Samples, Steps


class Estimate(DiagnosisResult):
    is_estimate, can_restore = True, False

    def __init__(self, compare: Callable[[], ComparisonResult], samples: Samples, error: float, reason: str) -> None:
        """`error` is that of b's outputs, or NaN if only the comparison can tell it."""
        comparison = compare()
        super().__init__(comparison.a.model, comparison.b.model, samples, lambda: comparison)
        self._reason = reason
        blame, partners = comparison.blame, comparison.matching.partners[1]
        assert blame
        measured = blame.measures.differences
        gaps = [measured[ref].rel_l2 for ref in self.b.network.output_positions if ref in measured]
        gap = max((math.inf if math.isnan(each) else each for each in gaps), default=math.inf)
        self.error = gap if math.isnan(error) else error
        self.differs = gap > ROUNDING
        if not self.differs:
            return
        self.notes.append(f"The ranking is an estimate, from where error is added, as {reason}.")
        growths = {ref: blame.growth(ref) for ref in blame.measures.results if ref in partners}
        adding = {ref for ref, growth in growths.items() if growth > ROUNDING and not blame.only_magnifies(ref)}
        growths = {ref: growth for ref, growth in growths.items() if ref in adding or ref == blame.culprit}
        if blame.culprit in growths:  # It was chosen on more evidence than growth.
            growths[blame.culprit] = max((growth for growth in growths.values() if growth > 0), default=1.0)
        ranked = sorted(growths, key=lambda ref: (ref != blame.culprit, -growths[ref]))
        for ref, share in zip(ranked, shares([growths[ref] for ref in ranked]), strict=True):
            is_quantized = self.b.network.slot(ref).quantization or ref in self.b.encodings
            kind: CauseKind = "activation" if is_quantized else "operator"
            text = self.explained(partners[ref], ref, f"An estimate: {blame.explain(ref)}")
            self.causes.append(Cause(partners[ref], ref, kind, math.nan, share, text, frozenset([partners[ref][0]])))

    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float:
        return math.nan

    def _remedy(self, nodes: int | None, error: float | None, steps: Steps) -> MeasuredRemedy:
        if nodes is None and error is not None and self.error > error:
            raise self._refusal("no remedy can be measured", "Ask for a number of nodes instead.")
        return self._remedy_for(self._order()[: int(error is None) if nodes is None else nodes], steps)

    def _remedy_for(self, nodes: list[int], steps: Steps) -> MeasuredRemedy:
        if not nodes:
            return MeasuredRemedy(self.error, self.error)
        names, note = node_names(self.a, nodes), f"It is an estimate and was not measured, as {self._reason}."
        return MeasuredRemedy(self.error, math.nan, nodes, names, code=code.node_list(names), notes=[note])

    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart:
        raise self._refusal("no part can be shown to be at fault")

    def _refusal(self, problem: str, advice: str | None = None) -> GraphLensError:
        return GraphLensError(f"{self.b.network.label}: {problem}, as {self._reason}.", advice)
