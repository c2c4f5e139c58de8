"""The outcome of a comparison."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from ..diagram.overlay import Heat, Mark
from .changes.changes import Change, changes
from .changes.node_changes import marks, node_changes
from .display.verdict import Verdict
from .divergence.blame import Blame
from .matching.matching import Matching

if TYPE_CHECKING:
    from .compare import CompareArguments


class ComparisonResult:
    """Which tensor is which and, given runs, where they differ. It is the inner object of `gl.Comparison`."""

    def __init__(
        self, matching: Matching, blame: Blame | None, warnings: list[str], settings: CompareArguments | None = None
    ) -> None:
        self.matching, self.blame, self.warnings = matching, blame, warnings
        self.settings = settings
        """The tolerances and runtimes that were asked for, without the inputs."""
        self.a, self.b = matching.a, matching.b
        """With the runs of the sample whose outputs differ most."""

    @cached_property
    def changes(self) -> list[Change]:
        return self.blame.measures.changes if self.blame else changes(self.matching)

    @cached_property
    def node_changes(self) -> list[Change]:
        return node_changes(self.matching, self.changes)

    @cached_property
    def marks(self) -> dict[int, list[Mark]]:
        return marks(self.node_changes)

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict(self.matching, self.changes, self.blame, self.warnings)

    @cached_property
    def heat(self) -> Heat | None:
        if self.blame is None:
            return None
        measures = self.blame.measures
        errors = {ref: measures.differences[ref].rel_l2 for ref in measures.results}
        return Heat("relative error", errors, {ref for ref in errors if not measures.differences[ref].diverges})
