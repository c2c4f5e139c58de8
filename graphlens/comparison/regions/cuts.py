"""The places at which a computation can pass from one model to the other."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ...graph.records import Quantization, TensorId
from ...graph.types import Value, is_array_type, numpy_dtype, shapes_fit
from ...values.quantization import dequantize, quantize
from ..compared_model import ComparedModel
from ..matching.by_name import Pair
from ..matching.by_origin import is_export
from ..matching.matching import Matching
from ..numerics.layouts import Layout, aligned

A, B = SIDES = 0, 1
"""Where each model stands in a pair."""

_FOLDED = ("relu", "clip")  # A quantiser drops these, as its range does their work.


@dataclass(eq=False)
class Cut:
    """A tensor of a and one of b that stand for the same numbers. Its value is those, as reals in a's layout."""

    refs: Pair
    dtypes: tuple[str | None, str | None]
    quantizations: tuple[Quantization | None, Quantization | None] = (None, None)
    layout: Layout = field(default_factory=Layout)
    rounds: Cut | None = None
    """If b gets it by quantising and dequantising another cut: that one. The two may share a's tensor."""
    copies: list[TensorId] = field(default_factory=list)
    """Other tensors of b that hold the value, in a's dtype."""

    @property
    def converts(self) -> bool:
        return self.dtypes[A] != self.dtypes[B] or self.quantizations[A] != self.quantizations[B]

    def taken(self, side: int, stored: Value) -> Value:
        """The value, from what one model's tensor holds."""
        value = dequantize(stored, self.quantizations[side])
        return self.in_layout_of_a(value) if side == B else value

    def in_layout_of_a(self, value: Value) -> Value:
        with suppress(ValueError):  # A value of the wrong shape stays wrong.
            return self.layout.to_a(value)
        return value

    def given(self, side: int, ref: TensorId, value: Value) -> Value:
        """The value, as one of the cut's tensors holds it."""
        with suppress(ValueError):
            value = self.layout.to_b(value) if side == B else value
        like = side if ref == self.refs[side] else A
        if not (isinstance(value, np.ndarray) and (name := self.dtypes[like])):
            return value
        if quantization := self.quantizations[like]:
            return quantize(value, quantization, numpy_dtype(name))
        with np.errstate(all="ignore"):
            return value.astype(numpy_dtype(name), copy=False)


def cuts_of(matching: Matching, *, needs_values: bool, any_size: bool) -> list[Cut]:
    """The cuts among the matched tensors that depend on the inputs, in b's order.

    With `needs_values`, a pair counts only if both runs have its values, or lack them for a failure or in a subgraph.
    With `any_size`, cuts must serve samples of other shapes too, so none has a layout that reshapes.
    """
    finder, (a, b) = _Finder(matching, needs_values, any_size), (matching.a, matching.b)
    for right in (ref for node in b.nodes for ref in node.refs):
        if (left := matching.partners[B].get(right)) and not (a.is_fixed(left) or b.is_fixed(right)):
            finder.add_pair(left, right)
    return finder.cuts


def cut_between(matching: Matching, left: TensorId, right: TensorId) -> Cut:
    """The cut of two tensors that must serve as one, such as two outputs, however they differ."""
    a, b = sides = matching.a, matching.b
    known = [each if each and each.scale else None for each in (a.quantization(left), b.quantization(right))]
    cut = Cut((left, right), (a.type(left)[0], b.type(right)[0]), (known[A], known[B]))
    if not all(map(is_array_type, cut.dtypes)):
        cut.dtypes = None, None
    elif all(side.has(ref) for side, ref in zip(sides, cut.refs, strict=True)):
        cut.layout = _layout(matching, left, right) or cut.layout
    return cut


def _layout(matching: Matching, left: TensorId, right: TensorId) -> Layout | None:
    """The one that the values bear out. Within a format, and at the same shape in an export, it must be a's own."""
    a, b = matching.a, matching.b
    if is_export(a, b) and a.shape(left) == b.shape(right):
        return Layout()
    mine, theirs = a.values(left) or a.stored(left), b.values(right) or b.stored(right)
    view = aligned(mine[0], theirs[0], matching.layout_changes(left, right)) if mine and theirs else None
    is_port = a.is_given(left) or left in a.network.output_positions
    return view.layout if view and (matching.across_formats or is_port or not view.note) else None


class _Finder:
    def __init__(self, matching: Matching, needs_values: bool, any_size: bool) -> None:
        self._matching, self._needs_values, self._any_size = matching, needs_values, any_size
        self._a, self._b = matching.a, matching.b
        self.cuts: list[Cut] = []
        self._ends: tuple[dict[TensorId, Cut], dict[TensorId, Cut]] = ({}, {})

    def add_pair(self, left: TensorId, right: TensorId) -> None:
        """Add the pair's cut and, if a quantiser of b follows, one for what that makes of it."""
        a, b = self._a, self._b
        right = self._unconverted(left, right)
        if left in self._ends[A] or right in self._ends[B] or a.node(left).kind != b.node(right).kind:
            return
        rounded = self._rounded(right)
        is_folded = rounded and a.meaning(left) in _FOLDED and a.meaning(left) != b.meaning(right)
        # If b has the Relu's input too, then `right` comes from another operator in the Relu's place.
        if is_folded and (before := a.network.needs(a.node(left))[0]) not in self._ends[A]:
            cut = self._add(before, right)
        elif (cut := self._add(left, right)) and len(readers := _results_of_readers(a, left)) == 1:
            later = [result for ref in rounded for result in _results_of_readers(b, ref)]
            is_kept = a.meaning(readers[0]) in map(b.meaning, later) or self._is_replaced(readers[0], later)
            if a.meaning(readers[0]) in _FOLDED and not is_kept and left not in a.network.output_positions:
                left = readers[0]
        if cut and rounded and not self._is_rounded_in_a(cut) and (rounding := self._add(left, rounded[0])):
            rounding.rounds = cut
            self._add_copies(rounding, rounded[1:])

    def _is_replaced(self, left: TensorId, candidates: list[TensorId]) -> bool:
        """Whether one of b's tensors has taken the place of a's, whatever operator gives it."""
        partner = self._matching.partners[A].get(left)
        return bool(partner and self._b.unconverted(partner) in candidates)

    def _is_rounded_in_a(self, cut: Cut) -> bool:
        return any(self._a.meaning(ref) == "quantize" for ref in _results_of_readers(self._a, cut.refs[A]))

    def _unconverted(self, left: TensorId, right: TensorId) -> TensorId:
        """b's tensor before the casts and quantisers that a lacks."""
        a, b = self._a, self._b
        while (source := b.converted_from(right)) and b.meaning(right) != "identity":
            if b.meaning(right) == a.meaning(left) and self._matching.partners[B].get(source) != left:
                break
            if not (_is_real(a, left) and _is_real(b, source)) or b.is_fixed(source):
                break
            right = source
        return right

    def _rounded(self, ref: TensorId) -> list[TensorId]:
        """What the readers of one of b's tensors get, if they all get it quantised and dequantised alike."""
        b = self._b
        quantized = _results_of_readers(b, ref)
        if ref in b.network.output_positions or any(b.meaning(each) != "quantize" for each in quantized):
            return []
        scales = {b.quantization(each) for each in quantized}
        if scales == {None}:  # A fake quantiser gives floats.
            return quantized if len(quantized) == 1 else []
        results = [result for each in quantized for result in _results_of_readers(b, each)]
        is_alike = len(scales) == 1 and all(b.meaning(each) == "dequantize" for each in results)
        return results if is_alike and b.network.output_positions.keys().isdisjoint(quantized) else []

    def _add(self, left: TensorId, right: TensorId) -> Cut | None:
        """None unless either tensor can be made from the other."""
        ends = (a, _), (b, _) = (self._a, left), (self._b, right)
        dtypes, scales = (a.type(left)[0], b.type(right)[0]), (a.quantization(left), b.quantization(right))
        if any(each and not each.scale for each in scales):  # The same integers may stand for other numbers.
            if a.model is not b.model:
                return None
            scales = None, None
        are_integers = not any(scales) and all("int" in str(dtype) for dtype in dtypes)
        are_alike = dtypes[A] == dtypes[B] or are_integers or all(_is_real(*end) for end in ends)
        if not (are_alike and all(map(is_array_type, dtypes))):
            return None
        if all(side.has(ref) for side, ref in ends):
            layout = _layout(self._matching, left, right)
        elif self._needs_values and not all(side.has(ref) or _was_not_reached(side, ref) for side, ref in ends):
            return None
        else:
            layout = Layout() if shapes_fit(a.shape(left), b.shape(right)) else None
        if layout is None or (layout.shapes and self._any_size):
            return None
        self.cuts.append(cut := Cut((left, right), dtypes, scales, layout))
        self._ends[A][left] = self._ends[B][right] = cut
        if cut.converts and not scales[A]:
            undone = (ref for ref in _results_of_readers(b, right) if b.converted_from(ref) == right)
            self._add_copies(cut, [ref for ref in undone if b.type(ref)[0] == dtypes[A]])
        return cut

    def _add_copies(self, cut: Cut, refs: list[TensorId]) -> None:
        cut.copies += refs
        self._ends[B].update(dict.fromkeys(refs, cut))


def _results_of_readers(side: ComparedModel, ref: TensorId) -> list[TensorId]:
    return side.network.first_refs(side.network.consumers(ref))


def _is_real(side: ComparedModel, ref: TensorId) -> bool:
    quantization = side.quantization(ref)
    return bool(quantization.scale) if quantization else "float" in (side.type(ref)[0] or "")


def _was_not_reached(side: ComparedModel, ref: TensorId) -> bool:
    return bool(side.run and (side.run.store.failures or (side.node(ref).graph and side.runtime)))
