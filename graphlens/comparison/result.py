"""The outcome of a comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from ..diagram.overlay import Heat, Mark
from ..ports import wording
from .changes.changes import Change, changes, paired_ports
from .changes.node_changes import marks, node_changes
from .display.verdict import Context, Verdict
from .divergence.blame import Blame
from .divergence.input_error import is_converted_weight
from .divergence.sample import Sample
from .matching.matching import Matching

if TYPE_CHECKING:
    from .compare import CompareArguments


class SampleResult(NamedTuple):
    """A row of `Comparison.samples`."""

    number: int
    agrees: bool | None
    error: float
    """The relative error of the worst output."""
    shapes: tuple[dict[str, tuple[int, ...]], ...]
    """Of a's inputs and of b's, by name."""
    inputs_agree: bool = True

    @classmethod
    def of(cls, number: int, sample: Sample, *, is_objected: bool) -> SampleResult:
        matching, outputs = sample.matching, [output.measured for output in sample.outputs]
        wrong = [ref for ref, measured in sample.differences.items() if measured.diverges]
        inside = any(matching.b.node(ref).kind == "op" and not is_converted_weight(matching, ref) for ref in wrong)
        differs = is_objected or inside or matching.ports.swapped or any(each.diverges for each in outputs)
        shapes: tuple[dict[str, Any], ...] = tuple(
            {side.network.key(ref): shape for ref in side.inputs if side.has(ref) and (shape := side.shape(ref))}
            for side in (matching.a, matching.b)
        )
        error = max((each.rel_l2 for each in outputs), default=math.nan)
        return cls(number, not differs, error, shapes, set(wrong).isdisjoint(matching.b.inputs))


@dataclass(eq=False)
class ComparisonResult:
    """Which tensor is which and, given runs, where they differ. It is the inner object of `gl.Comparison`."""

    matching: Matching
    blame: Blame | None = None
    warnings: Sequence[str] = ()
    settings: CompareArguments | None = None
    """The tolerances and runtimes that were asked for, without the inputs."""
    objections: Sequence[str] = ()
    """Why b cannot take a's place whatever its values are, such as that its runtime refuses the file."""
    untested: Sequence[str] = ()
    """The differences that the samples did not reach."""
    samples: Sequence[SampleResult] = ()
    context: Context = field(default_factory=Context)

    def __post_init__(self) -> None:
        self.a, self.b = self.matching.a, self.matching.b
        """With the runs of the sample whose outputs differ most."""
        self.ports = paired_ports(self.matching)

    @property
    def agrees(self) -> bool | None:
        if self.ports.swapped or self.objections or (self.blame and self.blame.first_divergence):
            return False
        return True if self.blame and self.blame.measures.is_conclusive and not self.untested else None

    @property
    def outputs_agree(self) -> bool | None:
        if self.ports.swapped or self.objections:
            return False
        return self.blame.measures.outputs_agree if self.blame else None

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
        objections = [*wording.swaps(self.ports), *self.objections]
        return Verdict(
            self.matching, self.ports, self.changes, self.blame, self.warnings, objections, self.untested, self.context
        )

    @cached_property
    def heat(self) -> Heat | None:
        if self.blame is None:
            return None
        measures = self.blame.measures
        errors = {ref: measures.differences[ref].rel_l2 for ref in measures.results}
        agreeing = {ref for ref in errors if not measures.differences[ref].diverges}
        note = "b fails all the same" if self.objections else "a changed branch did not run" if self.untested else ""
        return Heat("relative error", errors, agreeing, note)
