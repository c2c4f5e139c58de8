"""The outcome of a comparison."""

from __future__ import annotations

from functools import cached_property

from ..diagram.overlay import Heat
from .blame import Blame
from .changes import Change, changes
from .matching import Matching
from .verdict import Verdict


class ComparisonResult:
    """Which tensor is which and, given runs, where they differ. It is the inner object of `gl.Comparison`."""

    def __init__(self, matching: Matching, blame: Blame | None, warnings: list[str]) -> None:
        self.matching, self.blame, self.warnings = matching, blame, warnings
        self.a, self.b = matching.a, matching.b
        """With the runs of the sample whose outputs differ most."""

    @cached_property
    def changes(self) -> list[Change]:
        return self.blame.measures.changes if self.blame else changes(self.matching)

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict(self.matching, self.changes, self.blame, self.warnings)

    @cached_property
    def heat(self) -> Heat | None:
        if self.blame is None:
            return None
        measures = self.blame.measures
        return Heat("relative error", {ref: measures.differences[ref].rel_l2 for ref in measures.results})
