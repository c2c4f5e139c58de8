"""The one of a tensor's values that is on screen, and the Python that gives it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...comparison.numerics.difference import Element
from ...graph.records import Quantization, TensorId
from ...graph.types import Value
from ...values.quantization import dequantize
from ...values.statistics import Statistics, histogram, is_real, statistics
from ..base.code import Code, literal
from ..state import ExplorerState
from .layers import Layer, difference, find, magnitude
from .position import Index


def contexts_of(state: ExplorerState, ref: TensorId) -> list[str]:
    """Return what tells each of a tensor's occurrences from the others."""
    return [each.context for each in state.values.store.values.get(ref, [])] if state.values else []


def quantization_of(state: ExplorerState, ref: TensorId) -> Quantization | None:
    """Return how a tensor is quantised. A run also knows the scales that are computed."""
    return state.values.quantization(ref) if state.values else state.network.slot(ref).quantization


def aligned_a(state: ExplorerState, ref: TensorId, number: int, like: np.ndarray) -> Value:
    """Return model a's value that was compared with b's `number`th, in the layout of `like`, or None."""
    counterpart = state.counterpart(ref)
    if not (state.comparison and counterpart and counterpart.measured):
        return None
    return state.comparison.matching.value_in_a(ref, number, like=like)


def nonfinite_item(value: Value) -> int:
    """Return which item of a sequence has the first NaN, or else +inf, or else -inf."""
    summaries = [statistics(item) for item in value] if isinstance(value, list) else []
    kinds = [
        (each.nan > 0, each.inf > each.negative_inf and not each.nan, each.inf > 0 and not each.nan)
        for each in summaries
    ]
    return kinds.index(max(kinds)) if kinds else 0


class ShownValue:
    """One occurrence of a tensor or, in a sequence, one item of it. What is costly is computed once, when needed."""

    def __init__(self, state: ExplorerState, ref: TensorId, occurrence: int, item: int, dequantized: bool) -> None:
        """Raises ValueUnavailable if there is no value. In a comparison, values are always dequantised."""
        self._state, self.ref, self.occurrence = state, ref, occurrence
        self.request = occurrence, item, dequantized
        self.contexts = contexts_of(state, ref)
        self.value = state.value(ref, occurrence)
        self.item_count = len(self.value) if isinstance(self.value, list) else 0
        self.item = min(item, self.item_count - 1) if self.item_count else None
        if self.item is not None:
            self.value = self.value[self.item]
        quantization = quantization_of(state, ref)
        self._is_raw = bool(quantization and not quantization.scale)
        self.quantization = quantization if quantization and quantization.scale else None
        self.is_dequantized = bool(self.quantization and (dequantized or state.comparison))
        if self.is_dequantized:
            self.value = dequantize(self.value, quantization)
        self.array = self.value if isinstance(self.value, np.ndarray) else None
        self._missing = state.values.store.reasons.get(ref) if state.values and self.contexts else None
        self._found: dict[str, Index | None] = {}

    @property
    def context(self) -> str:
        return self.contexts[self.occurrence] if self.contexts else ""

    @property
    def is_weight(self) -> bool:
        """Whether the tensor is a constant, or is computed from constants alone, as a dequantised weight is."""
        inlined = self._state.loaded.drawing.tree(False).inlined
        return self._state.network.nodes[self.ref[0]].kind == "constant" or self.ref[0] in inlined

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the value."""
        values = self._state.values
        notes = [
            self._missing and f"Another time it has no value: {self._missing}.",
            values and values.note(self.ref),
            self._is_raw and "Raw values: it is not quantised by one scale per tensor or per channel.",
            self.is_dequantized and "Dequantised here. The explorer's .value stays raw.",
        ]
        return [note for note in notes if isinstance(note, str) and note]

    @cached_property
    def layers(self) -> list[Layer]:
        """The elements: the array's own or, in a comparison, a's, b's and their difference. Empty if there are none."""
        if self.array is None or not self.array.size:
            return []
        is_placed = not (self.occurrence and self.item is not None)  # Earlier sequences may have any length.
        if is_placed and not self._is_raw and is_real(self.array):
            a = aligned_a(self._state, self.ref, self.item or self.occurrence, self.array)
            if is_real(a):
                return [Layer("a", (a,)), Layer("b", (self.array,)), difference(a, self.array)]
        return [Layer("", (self.array,))]

    @cached_property
    def drawn(self) -> list[Layer]:
        """The layers as real numbers. Empty for strings."""
        if self.array is None or not self.layers or is_real(self.array):
            return self.layers
        return [magnitude(self.array)] if self.array.dtype.kind == "c" else []

    @property
    def is_compared(self) -> bool:
        return len(self.layers) > 1

    @cached_property
    def summary(self) -> Statistics | None:
        if not is_real(self.value):
            return None
        if (run := self._state.values) and self.contexts and self.item is None and not self.is_dequantized:
            return run.summary(self.ref, self.occurrence)  # The run keeps it for the next visit.
        return statistics(self.value)

    @cached_property
    def histogram(self) -> list[int]:
        return histogram(self.value, self.summary) if self.summary else []

    @cached_property
    def worst(self) -> Element | None:
        """The element that the comparison found to differ most, in any occurrence or item. It leaves masks out."""
        counterpart = self._state.counterpart(self.ref)
        if not (self.is_compared and counterpart and counterpart.measured):
            return None
        return None if self.item_count and len(self.contexts) > 1 else counterpart.measured.worst

    def find(self, target: str) -> Index | None:
        """Return the index of "max", "min", the first "nonfinite" element, or the "largest" difference from a."""
        if target == "largest" and self.worst and self.worst.item == (self.item or self.occurrence):
            return self.worst.position
        if target not in self._found:
            layer = (2 if target == "largest" else 1) if self.is_compared else 0
            self._found[target] = find(self.drawn[layer], target) if self.drawn else None
        return self._found[target]

    @cached_property
    def start(self) -> Index:
        """The element to look at first: the one that differs most from a's, or else the first NaN."""
        target = "largest" if self.is_compared else "nonfinite" if self.summary and self.summary.nan else None
        return (target and self.find(target)) or (0,) * (0 if self.array is None else self.array.ndim)

    def code(self) -> str:
        """Return the Python that gives `value`, by the notebook's variables as they are now."""
        state, code = self._state, Code()
        source, key = code.expression(state.run or state.model), literal(state.network.key(self.ref))
        is_one_of_several = len(self.contexts) > 1 or self._missing
        if self.is_dequantized and state.run and not is_one_of_several and self.item is None:
            return code.text(f"{source}.dequantized({key})")
        text = f"{source}[{key}]" if state.run else f"{source}.constant({key})"
        if is_one_of_several:
            text = f"{source}.occurrences({key})[{self.occurrence}]"
        if self.item is not None:
            text += f"[{self.item}]"
        return code.text(_dequantizing(text, self.quantization) if self.quantization and self.is_dequantized else text)


def _dequantizing(raw: str, quantization: Quantization) -> str:
    """Wrap the code for a raw value in the formula. Scales per channel are too many to spell out, so it says so."""
    if len(quantization.scale) > 1:
        return f"{raw}  # raw integers, before each channel's scale"
    zero_point = int(next(iter(quantization.zero_point), 0))
    return f'(({raw}.astype("float64") - {zero_point}) * {float(quantization.scale[0])!r}).astype("float32")'
