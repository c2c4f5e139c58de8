"""The node where error begins, and the node that adds most of it."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import chain

from ...graph.reach import reached
from ...graph.records import TensorId
from ...graph.text import element_text
from ...values.distance import ROUNDING
from ..numerics.layouts import AGREEING, UNRELATED
from ..regions.culprit import replayed_culprit
from ..regions.faults import Fault
from .input_error import input_errors
from .measures import Measures
from .reasons import causes, error_text, missing_step, title

_JUMP = 10
"""By how many times the error must grow at a node to be its own, where no edit of the node accounts for it."""
_WEIGHT_GAIN = 3
_LISTED = 3


class Blame:
    """Names tensors of b. The culprit comes from replay or, where no runtime can do that, from how error grows."""

    def __init__(self, measures: Measures, *, is_withheld: bool = False) -> None:
        """With `is_withheld` it names none, as when the runs had different inputs."""
        self._is_withheld = is_withheld
        self.measures, self._b, self._differences = measures, measures.matching.b, measures.differences
        self._input_errors = dict(input_errors(measures.matching, self._differences, lambda _: False))
        self.fault = replayed_culprit(measures, self._leading) if self.first_divergence else None
        if self.fault and self._is_wide(self.fault) and self._hint and self._is_inside(self.fault, self._hint):
            self.fault = None  # The measures see into functions and blocked layouts, which regions do not.

    @cached_property
    def first_divergence(self) -> TensorId | None:
        if self._is_withheld:
            return None
        outputs = (output.ref for output in self.measures.outputs if output.measured.diverges)
        return next(chain(filter(self._diverges, self.measures.results), outputs), None)

    @cached_property
    def _leading(self) -> set[TensorId]:
        """The tensors that diverge, and all that they are computed from."""
        outputs = (output.ref for output in self.measures.outputs if output.measured.diverges)
        return reached(chain(filter(self._diverges, self.measures.results), outputs), self._b.flow.sources)

    @property
    def culprit(self) -> TensorId | None:
        """Of the tensors that lead to a divergence, the one whose node adds most error of its own."""
        return self.fault.refs[1] if self.fault else self.first_divergence and self._hint

    def _is_wide(self, fault: Fault) -> bool:
        return fault.is_wide or bool(fault.kind == "weight" and self._b.node(fault.refs[1]).bodies)

    def _is_inside(self, fault: Fault, ref: TensorId) -> bool:
        """Whether the measures place the fault better, at this tensor. Replay cannot narrow recorded values."""
        is_cleared = fault.refs[1] in self._differences and not self._diverges(fault.refs[1])
        is_narrower = is_cleared or not (self._b.runtime and self._input_errors[ref].is_inferred)
        return (is_narrower and ref[0] in fault.pair.regions[1].nodes) or bool(self._b.node(ref).graph)

    @cached_property
    def _hint(self) -> TensorId | None:
        """The culprit by the growth of errors alone."""
        results = self.measures.results
        suspects = [ref for ref in results if ref in self._leading and self._own_error(ref) > 0]
        if not suspects:
            diverging = filter(self._diverges, results)
            suspects = [ref for ref in diverging if not self.measures.edits.is_same(ref) and self.growth(ref) > 0]
            return max(suspects, key=self.growth, default=self.first_divergence)
        return max(suspects, key=self._own_error)

    def growth(self, ref: TensorId) -> float:
        """By how much the output's relative error exceeds the largest among its inputs."""
        return _beyond(self._differences[ref].rel_l2, self._input_errors[ref].error)

    def only_magnifies(self, ref: TensorId) -> bool:
        """Whether its node is the very same, or is unchanged and handed so much error that any growth may follow."""
        edits = self.measures.edits
        return edits.is_same(ref) or (self._input_errors[ref].signal_error > AGREEING and not edits.is_edited(ref))

    def explain(self, ref: TensorId) -> str:
        measures, incoming = self.measures, self._input_errors[ref]
        if self.fault and ref == self.culprit:
            measured = self._differences.get(ref)
            place = "is in the part of b that goes wrong" if self.fault.is_wide else "is where b goes wrong"
            error = f"has {error_text(measured)}" if measured and measured.diverges else place
            elements = (each for each in measures.edits.of(ref) if each.position and not each.is_rounding)
            return f"{self._b.node(ref).title} {error}. {self.fault.text}" + "".join(f" Its {e}." for e in elements)
        subject = title(measures.matching, ref)
        output = next((each for each in measures.outputs if each.ref == ref and each.measured.diverges), None)
        if output and not self._diverges(ref):
            return (
                f"{subject} gives output {output.position_b}, which has {error_text(output.measured)} against a's "
                f"output {output.position_a}. One of the models has further nodes before its output."
            )
        text = f"{subject} has {error_text(self._differences[ref])}"
        if step := missing_step(measures, ref):
            return f"{text}. {step}"
        error = element_text(incoming.error, 2)
        if incoming.is_inferred:
            start = (
                f"{self._b.network.key(incoming.since)!r}, whose error is {error}" if incoming.since else "the inputs"
            )
            text += f". Not all that it reads could be compared, so the cause may lie anywhere after {start}."
        else:
            text += f", against {error} in its inputs." if incoming.error else "."
        reasons = list(dict.fromkeys(causes(measures, ref)))
        text += "".join(f" {reason[:1].upper()}{reason[1:]}." for reason in reasons[:_LISTED])
        text += f" And {len(reasons) - _LISTED} more." * (len(reasons) > _LISTED)
        if not self._diverges(ref) and self._differences[ref].rel_l2 <= measures.rtol(ref):
            return f"{text} That is within the tolerance, but it adds most to the error that diverges later."
        return f"{text} It only magnifies that." if incoming.error and measures.edits.is_same(ref) else text

    def _diverges(self, ref: TensorId) -> bool:
        return ref in self._differences and self._differences[ref].diverges

    def _own_error(self, ref: TensorId) -> float:
        """The part of its growth for which there is evidence that the node made it, and did not just magnify it."""
        measured, incoming, edits = self._differences[ref], self._input_errors[ref], self.measures.edits
        if self._b.is_discrete(ref) and incoming.diverges:  # A small error can change it altogether.
            return 0.0
        error, before = measured.rel_l2, incoming.signal_error
        if error == math.inf and before > UNRELATED:  # Values that are wrong already bear out no layout.
            return 0.0
        if measured.channel and measured.diverges:
            error, before = measured.channel.error, max(before, incoming.channel_error)
        grown = 0.0 if measured.is_noise else _beyond(error, before)
        if edits.is_edited(ref) or self._b.converted_from(ref) or not incoming.error:
            return grown
        before = max(before, incoming.absolute_error_for(self._b.meaning(ref)))
        if measured.channel and measured.diverges:  # Error that is spread evenly weighs more in a small channel.
            before = max(before, incoming.signal_error / measured.channel.size)
        if not self.only_magnifies(ref) and (measured.diverges or error > ROUNDING) and error > _JUMP * before:
            return grown
        rounding = max((change.difference.rel_l2 for change in edits.of(ref) if change.difference), default=0.0)
        return min(grown, _WEIGHT_GAIN * rounding)


def _beyond(error: float, before: float) -> float:
    return 0.0 if before == math.inf else error - before
