"""Where a runtime cannot replay regions: hints at the causes, from the comparison alone."""

from __future__ import annotations

import math
from collections.abc import Callable

from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..values.distance import ROUNDING, Distance
from .remedy.reproducer import FaultyPart
from .result import Cause, CauseKind, DiagnosisResult
from .samples import Steps
from .subjects import Subjects


class Estimate(DiagnosisResult):
    """The comparison's culprit, and then the nodes at which error grows most. No harm or share is measured."""

    is_estimate = True

    def __init__(
        self,
        subjects: Subjects,
        measured: tuple[float, list[Distance]],
        compare: Callable[[], ComparisonResult],
        runtime: str,
    ) -> None:
        super().__init__(subjects, measured, compare)
        self._reason = f"{runtime} cannot run a part of a model"
        if not (self.differs and (blame := self.comparison.blame)):
            return
        self.notes.append(
            f"These are hints from where the error grows, and no experiment confirms them: {self._reason}."
        )
        matching = self.comparison.matching
        growths = {ref: blame.growth(ref) for ref in blame.measures.results if not blame.only_magnifies(ref)}
        ranked = sorted((ref for ref in growths if growths[ref] > ROUNDING), key=lambda ref: -growths[ref])
        last = subjects.alignment.outputs[0].refs
        for ref in dict.fromkeys(filter(None, [blame.culprit, *ranked])) or [last[1]]:
            left = (
                blame.fault.refs[0] if blame.fault and ref == blame.culprit else matching.counterparts.get(ref, last[0])
            )
            kind: CauseKind = "activation" if matching.b.is_quantized(ref) else "operator"
            text = blame.explain(ref) if ref == blame.culprit or ref in growths else "The outputs differ."
            self.causes.append(Cause(left, ref, kind, math.nan, math.nan, f"A hint: {text}", frozenset([left[0]])))

    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float:
        return math.nan

    def nodes_to_restore(self, nodes: int | None, error: float | None, steps: Steps) -> list[int]:
        if nodes is None and error is not None and self.error > error:
            raise self._refusal("no remedy can be measured", "Ask for a number of nodes instead.")
        return self._order()[: int(error is None) if nodes is None else nodes]

    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart:
        raise self._refusal("no part can be shown to be at fault")

    def _refusal(self, problem: str, advice: str | None = None) -> GraphLensError:
        return GraphLensError(f"{self.b.network.label}: {problem}, as {self._reason}.", advice)
