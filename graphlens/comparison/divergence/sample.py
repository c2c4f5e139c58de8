"""Measuring and judging one pair of runs.

A tensor is beyond the tolerance as a whole, in a stray element or in a small channel. At a model's output that is a
divergence. Inside, it is one if the node adds the error. Error that only builds up from tensors that agree counts if
it carries on to a divergence.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from ...graph.records import TensorId
from ...values.statistics import is_real
from ...values.store import LEFT_OUT
from ..changes.changes import output_map
from ..changes.edits import Edits
from ..matching.by_name import Pair
from ..matching.matching import Matching
from ..numerics.difference import Difference, difference
from ..numerics.layouts import UNRELATED, LayoutChanges
from ..numerics.tolerance import Tolerance
from .input_error import InputError, input_errors, is_converted_weight

_GAIN = 4
"""How many times a sound node may magnify the relative error of its inputs."""

Doubt = Literal["layout", "magnified", "channel"]
"""Why a tensor that is beyond the tolerance may be sound all the same."""


class Output(NamedTuple):
    position_a: int
    position_b: int
    left: TensorId
    ref: TensorId
    measured: Difference


class Sample:
    """`differences` has each of b's tensors that could be measured, and `outputs` each pair of the models' outputs."""

    def __init__(
        self,
        matching: Matching,
        edits: Edits,
        tolerance: Callable[[TensorId, TensorId], Tolerance],
        weights: Mapping[Pair, Difference],
    ) -> None:
        """`weights` holds differences that are known already."""
        assert matching.b.run
        self.matching, self._edits, self.tolerance = matching, edits, tolerance
        self._a, self._b, self._store = matching.a, matching.b, matching.b.run.store
        self._is_broken = bool(self._store.failures or self._b.network.unbound())
        self._doubts: dict[TensorId, tuple[Doubt, Difference]] = {}
        """With the difference to report if it is confirmed."""
        self._confirms: dict[TensorId, Doubt] = {}
        """The doubt about its inputs that a tensor's divergence settles, besides that about their layout."""
        known = {
            pair: each for pair, each in weights.items() if pair[1] not in self._store.values
        }  # Unless it was fed.
        self.differences = {
            right: found
            for right, left in matching.counterparts.items()
            if self._is_worth_measuring(right) and (found := known.get((left, right)) or self.between(left, right))
        }
        for ref, incoming in input_errors(matching, self.differences, self._has_doubtful_layout):
            if ref in self.differences and self._b.node(ref).kind == "op":
                self.differences[ref] = self._judged(ref, self.differences[ref], incoming)
        self.outputs = list(self._outputs())
        self._settle_doubts()

    def between(self, left: TensorId, right: TensorId, allowed: LayoutChanges | None = None) -> Difference | None:
        """The plain difference, or None if a value is lacking through no fault of b."""
        a, b = self._a, self._b
        mine, theirs = a.values(left), b.values(right)
        if (mine is None or theirs is None) and a.is_quantized(left) and b.is_quantized(right):
            is_alike = a.type(left)[0] == b.type(right)[0]
            mine, theirs = (a.stored(left), b.stored(right)) if is_alike else (mine, theirs)
        if mine is not None and theirs is not None:
            allowed = allowed or self.matching.layout_changes(left, right)
            return difference(mine, theirs, self.tolerance(left, right), allowed)
        if mine is not None and self._is_broken and (reason := self._store.reasons.get(right, LEFT_OUT)) != LEFT_OUT:
            return Difference.total(f"no value: {reason}")
        return None

    def has_namesake(self, which: int, ref: TensorId) -> bool:
        """Whether a's (0) or b's (1) tensor was measured against a result that has its name."""
        if (partner := self.matching.partners[which].get(ref)) is None:
            return False
        pair = (partner, ref) if which else (ref, partner)
        return self.matching.how[pair] == "name" and pair[1] in self.differences and not self._b.is_given(pair[1])

    def _is_worth_measuring(self, ref: TensorId) -> bool:
        """`changes` covers the weights that have no partner."""
        is_weight = self._b.node(ref).kind == "constant" or is_converted_weight(self.matching, ref)
        return ref in self.matching.partners[1] or not is_weight

    def _has_doubtful_layout(self, ref: TensorId) -> bool:
        return ref in self._doubts and self._doubts[ref][0] == "layout"

    def _judged(self, ref: TensorId, measured: Difference, incoming: InputError) -> Difference:
        left = self.matching.counterparts[ref]
        tolerance = self.tolerance(left, ref)
        is_output = ref in self._b.network.output_positions
        if not is_output and (strict := self._strictly(left, ref, measured)) and strict.diverges:
            self._doubts[ref] = "layout", strict
            return measured._replace(diverges=False)
        if not is_output and (rearranged := self._rearranged(left, ref, measured)):
            self._doubts[ref] = "layout", measured
            return rearranged
        if tolerance.is_elementwise or measured.rel_l2 == float("inf") or not (measured.diverges or measured.channel):
            return measured
        if tolerance.rtol and self._is_noise(ref, measured, incoming, tolerance, is_output):
            return measured._replace(diverges=False, channel=None, is_noise=True)
        beyond = measured._replace(diverges=True)
        felt = max(incoming.error, incoming.absolute_error_for(self._b.meaning(ref)))
        is_magnified = incoming.error and (measured.rel_l2 <= _GAIN * felt or self._edits.is_same(ref))
        is_magnified = is_magnified or self._is_undefined(ref)
        # In a coarse format, every deep network has channels too small to survive, and no need of them.
        is_minor = measured.channel and tolerance.is_coarse and not measured.diverges
        if incoming.diverges and not is_minor:
            return beyond
        if measured.channel or is_magnified:
            self._confirms[ref] = "channel" if measured.channel else "magnified"
        if is_output or not (is_magnified or is_minor):
            return beyond
        self._doubts[ref] = self._confirms[ref], beyond
        return measured._replace(diverges=False)

    def _strictly(self, left: TensorId, ref: TensorId, measured: Difference) -> Difference | None:
        """For an inserted or changed node that may only rearrange numbers for its reader: the difference if not."""
        matching = self.matching
        if ref in matching.inserted:
            return self.between(left, ref, "inner") if matching.inserted[ref] and measured.note else measured
        is_rearranged = measured.note and not matching.across_formats and self._b.is_view(ref)
        is_alike = is_rearranged and self._a.meaning(left) == self._b.meaning(ref) and self._edits.is_edited(ref)
        return self.between(left, ref, "inner") if is_alike else None

    def _rearranged(self, left: TensorId, ref: TensorId, measured: Difference) -> Difference | None:
        """The difference in another layout, if they agree in it. Optimisers move Reshapes and keep names."""
        if self.matching.across_formats or measured.rel_l2 <= UNRELATED or left in self._a.network.output_positions:
            return None
        loose = self.between(left, ref, "permuted")
        return loose if loose and not loose.diverges else None

    def _is_undefined(self, ref: TensorId) -> bool:
        """Whether it is NaN or Inf cast to integers, which each runtime does in its own way."""
        source = self._b.converted_from(ref) if "int" in (self._b.type(ref)[0] or "") else None
        values = (source and self._b.meaning(ref) == "cast" and self._b.values(source)) or ()
        return any(is_real(value) and not np.isfinite(value).all() for value in values)

    def _is_noise(
        self, ref: TensorId, measured: Difference, incoming: InputError, tolerance: Tolerance, is_output: bool
    ) -> bool:
        """Whether it is a sum whose terms cancel, such as the mean of centred numbers, and no further off than they."""
        if incoming.error and not incoming.has_signal and not is_output:
            return measured.rel_l2 <= _GAIN * incoming.error
        info = self._b.network.op_info(self._b.node(ref))
        # A norm's result is small because it is scaled down, and so is the error that it was handed.
        is_sum = info.meaning in ("add", "sub") or (info.family == "summary" and "norm" not in info.meaning)
        cancels = is_sum and measured.distance.rms < incoming.rms / _GAIN
        rounding = tolerance.rounding if is_output else tolerance.rtol / 100
        inherited = 0 if is_output or incoming.diverges else 2 * incoming.rms_error
        return cancels and measured.distance.rms_error <= rounding * incoming.rms + inherited

    def _settle_doubts(self) -> None:
        """Against the flow, from each divergence to the doubtful tensors that lead straight to it."""
        confirmed: dict[TensorId, set[Doubt]] = {}
        for output in self.outputs:
            if output.measured.diverges and self.matching.counterparts.get(output.ref) != output.left:
                confirmed[output.ref] = {"magnified", "layout"}
        for ref in (ref for node in reversed(self._b.flow.nodes) for ref in node.refs) if self._doubts else ():
            settled = confirmed.get(ref, set())
            if ref in self._doubts and self._doubts[ref][0] in settled:
                self.differences[ref] = self._doubts[ref][1]
            elif self._has_doubtful_layout(ref) and ref in self.matching.inserted:
                del self.differences[ref]  # It is not meant to equal anything in a.
                continue
            if ref in self.differences:
                settled = {"layout", self._confirms.get(ref, "layout")} if self.differences[ref].diverges else set()
                settled |= {"magnified"} if "channel" in settled else set()
            for source in self._b.flow.sources(ref) if settled else ():
                confirmed.setdefault(source, set()).update(settled)

    def _outputs(self) -> Iterator[Output]:
        """The models' own. A node that only one side has may lie between them and any pair."""
        mapped = output_map(self.matching)
        for at, to in mapped:
            if at is not None and to is not None:
                yield from self._output(at, to)
        # With no counterpart, as when an optimiser merged equal outputs, only agreement in place shows anything.
        for at in {at for at, to in mapped if to is None} & {to for at, to in mapped if at is None}:
            assert at is not None
            yield from (output for output in self._output(at, at) if not output.measured.diverges)

    def _output(self, at: int, to: int) -> Iterator[Output]:
        left, right = self._a.network.main.outputs[at].source, self._b.network.main.outputs[to].source
        if not (left and right):
            return
        if self.matching.counterparts.get(right) == left and right in self.differences:
            measured: Difference | None = self.differences[right]
        elif self.has_namesake(0, left) or self.has_namesake(1, right):
            return  # One model is a part of the other.
        elif measured := self.between(left, right):
            measured = measured._replace(diverges=measured.diverges or bool(measured.channel))
        if measured:
            yield Output(at, to, left, right, measured)
