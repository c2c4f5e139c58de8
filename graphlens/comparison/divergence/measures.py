"""How far apart two models are over all samples, at each pair of tensors and at their outputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from ...graph.records import TensorId
from ..changes.changes import changes
from ..changes.edits import Edits
from ..compared_model import ComparedModel
from ..matching.by_name import Pair
from ..matching.matching import Matching
from ..numerics.difference import Difference
from ..numerics.tolerance import Tolerance, default_rtols
from .input_error import is_converted_weight
from .sample import Output, Sample


class Measures:
    """Running totals by b's tensor. Of the samples themselves only the worst is kept, so memory stays flat."""

    def __init__(self, matching: Matching, rtol: float | None, atol: float | None) -> None:
        """Starts with the runs that `matching` has."""
        self._weights: dict[Pair, Difference] = {}
        self.changes = changes(matching, self._weights if rtol is None and atol is None else None)
        self.edits, self._tolerance = Edits(matching, self.changes), _tolerances(matching, rtol, atol)
        self.differences: dict[TensorId, Difference] = {}
        self.worst_samples: dict[TensorId, tuple[bool, float, int]] = {}
        """For each tensor, whether its worst sample diverges, that sample's relative error, and its number."""
        self.count = 0
        self._outputs: dict[tuple[int, int], Output] = {}
        self.worst, self.worst_number = Sample(matching, self.edits, self._tolerance, self._weights), 0
        """The sample whose outputs differ most. Screens show its values, so they must show its differences."""
        self._include(self.worst)

    def add(self, a: ComparedModel, b: ComparedModel) -> Sample:
        """Measure another pair of runs."""
        sample = Sample(self.matching.on(a, b), self.edits, self._tolerance, self._weights)
        if _harm(sample) > _harm(self.worst):
            self.worst, self.worst_number = sample, self.count
        self._include(sample)
        return sample

    @property
    def matching(self) -> Matching:
        """With the runs of the worst sample."""
        return self.worst.matching

    def rtol(self, ref: TensorId) -> float:
        """The tolerance for one of b's measured tensors."""
        return self._tolerance(self.matching.counterparts[ref], ref).rtol

    @property
    def outputs(self) -> list[Output]:
        return list(self._outputs.values())

    @cached_property
    def results(self) -> list[TensorId]:
        """The measured operator outputs, in execution order. Ask only after the last sample."""
        b = self.matching.b
        assert b.run
        order = dict.fromkeys([*b.run.store.values, *(ref for node in b.nodes for ref in node.refs)])
        measured = (ref for ref in order if ref in self.differences and b.node(ref).kind == "op")
        return [ref for ref in measured if not is_converted_weight(self.matching, ref)]

    @cached_property
    def unseen(self) -> tuple[list[int], list[int]]:
        """For a and b, the output positions that nothing was measured against."""
        return self._uncompared(0, inside=False), self._uncompared(1, inside=False)

    @property
    def is_conclusive(self) -> bool:
        """Outputs that one model has in addition cast no doubt on those that both have."""
        counts = (len(side.network.main.outputs) for side in (self.matching.a, self.matching.b))
        return any(count and not unseen for count, unseen in zip(counts, self.unseen, strict=True))

    @property
    def ends_early(self) -> bool:
        """Whether b gives out a tensor from inside a, in place of one of a's outputs."""
        outputs = self.matching.a.network.output_positions
        inner = (self.matching.partners[1].get(ref) for ref in self.matching.b.network.output_positions)
        return bool(self.unseen[0]) and any(ref and ref not in outputs for ref in inner)

    @property
    def outputs_agree(self) -> bool | None:
        """None if none diverges, but b's outputs were not set against all of a's."""
        own = (self.differences.get(ref) for ref in self.matching.b.network.output_positions)
        if any(measured and measured.diverges for measured in (*own, *(each.measured for each in self.outputs))):
            return False
        return True if self._outputs and not self._uncompared(0, inside=True) else None

    def _include(self, sample: Sample) -> None:
        for ref, measured in sample.differences.items():
            known = self.differences.get(ref)
            self.differences[ref] = known.joined(measured) if known else measured
            if not known or (measured.diverges, measured.rel_l2) > self.worst_samples[ref][:2]:
                self.worst_samples[ref] = measured.diverges, measured.rel_l2, self.count
        for output in sample.outputs:
            if earlier := self._outputs.get(output[:2]):
                output = output._replace(measured=earlier.measured.joined(output.measured))
            self._outputs[output[:2]] = output
        self.count += 1

    def _uncompared(self, which: int, *, inside: bool) -> list[int]:
        """`inside` includes those that were measured only against a namesake inside the other model."""
        seen = {positions[which] for positions in self._outputs}
        outputs = (self.matching.a, self.matching.b)[which].network.main.outputs
        lone = ((at, use.source) for at, use in enumerate(outputs) if at not in seen)
        return [at for at, ref in lone if inside or not (ref and self.worst.has_namesake(which, ref))]


def _harm(sample: Sample) -> tuple[bool, bool, float]:
    outputs = [output.measured for output in sample.outputs]
    inside = any(measured.diverges for measured in sample.differences.values())
    return any(each.diverges for each in outputs), inside, max((each.rel_l2 for each in outputs), default=0)


def _tolerances(
    matching: Matching, rtol: float | None, atol: float | None
) -> Callable[[TensorId, TensorId], Tolerance]:
    mine, theirs = (
        default_rtols(matching.a, matching.across_formats),
        default_rtols(matching.b, matching.across_formats),
    )
    is_given = rtol is not None or atol is not None
    return lambda left, right: Tolerance(max(mine[left], theirs[right]) if rtol is None else rtol, atol, is_given)
