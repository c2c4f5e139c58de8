"""One tensor's value: statistics, a histogram and a window of its elements. The array stays in the kernel."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...api.facade import unwrap
from ...errors import GraphLensError
from ...graph.records import Quantization, TensorId
from ...graph.text import shortened
from ...graph.types import Value, spread
from ...values.quantization import dequantize
from ...values.statistics import Statistics, histogram, is_real, statistics
from ..assets import module, stylesheet
from ..code import Code, literal
from ..panel import Panel
from ..state import ExplorerState
from .grid import Grid, Slider, grid

_COMPARED_ROWS, _COMPARED_COLUMNS = 3, 5  # Three grids, and differences have long digits.


@dataclass
class _ShownValue:
    """The one of a tensor's values that the sliders pick, and the Python that gives it."""

    value: Value
    code: str
    occurrence: int = 0
    item: int | None = None
    is_dequantized: bool = False
    sliders: list[Slider] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class ValueView(Panel):
    """Shows one tensor's value, with sliders for its occurrence, sequence item and axes, and the code for it."""

    _css = stylesheet()
    _esm = module("renderValue", "panel.js", "tensor.js")

    def __init__(self, state: ExplorerState) -> None:
        super().__init__("value", slide=self._slide, dequantize=self._toggle_dequantized)
        self.load(state)

    def load(self, state: ExplorerState) -> None:
        """Switch to another model or run, with no tensor shown."""
        self._state = state
        self._ref: TensorId | None = None
        self._at: dict[str, int] = {}
        self._summaries: dict[tuple[Any, ...], tuple[Statistics, list[int]]] = {}
        self._last: tuple[TensorId | None, int, Value] = (None, 0, None)
        self._dequantized = False
        self.show(None)

    def show(self, ref: TensorId | None, position: dict[str, int] | None = None) -> None:
        """Show a tensor, or nothing. `position` is one that was read while this tensor was shown."""
        if ref != self._ref or position is not None:
            self._ref, self._at = ref, dict(position or {})
        self._refresh()

    @property
    def position(self) -> dict[str, int]:
        """Where in the tensor the view is."""
        return dict(self._at)

    def show_nonfinite(self, ref: TensorId, occurrence: int) -> None:
        """Show one occurrence of a tensor, with the sliders at its first NaN or, if it has none, its first Inf."""
        self._ref, self._at = ref, {"occurrence": occurrence} | _nonfinite_position(self._state.value(ref, occurrence))
        self._refresh()

    @property
    def value(self) -> Value:
        """The raw value of the tensor shown. In a loop or a function, it is the chosen occurrence."""
        return None if self._ref is None else self._state.value(self._ref, self._at.get("occurrence", 0))

    def _slide(self, setting: str) -> None:
        name, _, place = setting.partition("=")
        self._at[name] = max(int(place), 0)
        self._refresh()

    def _toggle_dequantized(self, _: str) -> None:
        self._dequantized = not self._dequantized
        self._refresh()

    def _refresh(self) -> None:
        if self._ref is None:
            self.html = ""
        elif self._state.awaits_run(self._ref):
            self.fill("tensor/no_value", reason=None, can_run="run" in self.actions)
        else:
            try:
                self._fill_in(self._ref, self._choice(self._ref))
            except GraphLensError as error:
                self.fill("tensor/no_value", reason=self._state.reason(error), can_run=False)

    def _choice(self, ref: TensorId) -> _ShownValue:
        state, code = self._state, Code()
        choice = self._occurrence(ref, code)
        if isinstance(items := choice.value, list) and items:
            choice.item = item = min(self._at.get("item", 0), len(items) - 1)
            choice.sliders.append(Slider("item", "item", item, len(items) - 1, f"{item} of {len(items):,}"))
            choice.value, choice.code = items[item], f"{choice.code}[{item}]"
        choice.notes += filter(None, [state.values.note(ref)] if state.values else [])
        quantization = state.network.slot(ref).quantization
        if quantization and not quantization.scale:
            choice.notes.append("Raw values: it is not quantised by one scale per tensor or per channel.")
        elif quantization and (self._dequantized or state.comparison):
            choice.value, choice.is_dequantized = dequantize(choice.value, quantization), True
            choice.notes.append("Dequantised here. The explorer's .value stays raw.")
            if state.run and not choice.sliders:
                choice.code = f"{code.expression(state.run)}.dequantized({literal(state.network.key(ref))})"
            else:
                choice.code = _dequantizing_code(choice.code, quantization)
        choice.code = code.text(choice.code)
        return choice

    def _occurrence(self, ref: TensorId, code: Code) -> _ShownValue:
        run, values, key = self._state.run, self._state.values, literal(self._state.network.key(ref))
        recorded = values.store.values.get(ref, []) if values else []
        at = min(self._at.get("occurrence", 0), max(len(recorded) - 1, 0))
        if self._last[:2] != (ref, at):
            self._last = (ref, at, self._state.value(ref, at))
        value, missing = self._last[2], values.store.reasons.get(ref) if values and recorded else None
        source = code.expression(run or self._state.model)
        if len(recorded) < 2 and not missing:
            return _ShownValue(value, f"{source}[{key}]" if run else f"{source}.constant({key})")
        slider = Slider("occurrence", "occurrence", at, len(recorded) - 1, f"{at} of {len(recorded):,}")
        notes = filter(None, [recorded[at].context, missing and f"Another time it has no value: {missing}."])
        return _ShownValue(value, f"{source}.occurrences({key})[{at}]", at, sliders=[slider], notes=list(notes))

    def _fill_in(self, ref: TensorId, choice: _ShownValue) -> None:
        value, quantization = choice.value, self._state.network.slot(ref).quantization
        array = value if isinstance(value, np.ndarray) else None
        summary, counts = self._summary(ref, choice) if is_real(value) else (None, [])
        largest = summary.largest if summary else 0
        self.fill(
            "tensor/value",
            sliders=choice.sliders,
            notes=choice.notes,
            array=array,
            quantization=quantization if quantization and quantization.scale else None,
            dequantized=choice.is_dequantized,
            counterpart=self._state.counterpart(ref),
            summary=summary,
            counts=counts,
            pair=self._side_by_side(ref, choice, largest),
            grid=None if array is None else grid(array, self._at, largest),
            other=_described(value) if array is None else "",
            code=choice.code,
        )

    def _side_by_side(self, ref: TensorId, choice: _ShownValue, largest: float) -> dict[str, Grid]:
        """Return the same window of this value, of the other model's and of their difference, or no grids."""
        comparison, counterpart, value = self._state.comparison, self._state.counterpart(ref), choice.value
        is_placed = not (choice.occurrence and choice.item is not None)  # Earlier sequences may have any length.
        if not (comparison and counterpart and counterpart.measured and is_placed and is_real(value)):
            return {}
        other = unwrap(comparison).matching.value_in_a(ref, choice.item or choice.occurrence, like=value)
        if not is_real(other):
            return {}
        window = partial(grid, at=self._at, rows=_COMPARED_ROWS, columns=_COMPARED_COLUMNS)
        return {
            "b": window(value, largest=largest),
            "a": window(other, largest=largest),
            "b - a": window(value, largest=counterpart.measured.max_abs, minus=other),
        }

    def _summary(self, ref: TensorId, choice: _ShownValue) -> tuple[Statistics, list[int]]:
        if (identity := (ref, choice.occurrence, choice.item, choice.is_dequantized)) not in self._summaries:
            summary = statistics(choice.value)
            self._summaries[identity] = summary, histogram(choice.value, summary)
        return self._summaries[identity]


def _nonfinite_position(value: Value) -> dict[str, int]:
    """Return the slider positions that bring the first NaN into view, or else the first +inf or -inf."""
    for matches in (np.isnan, lambda array: array == np.inf, np.isinf):
        for item, array in enumerate(spread([value])):
            if is_real(array) and (found := matches(array)).any():
                index = np.unravel_index(found.argmax(), array.shape)
                return {"item": item} | {str(axis): int(at) for axis, at in enumerate(index)}
    return {}


def _dequantizing_code(raw: str, quantization: Quantization) -> str:
    """Wrap the code for a raw value in the formula. Scales per channel are too many to spell out, so it says so."""
    if len(quantization.scale) > 1:
        return f"{raw}  # raw integers, before each channel's scale"
    zero_point = int(next(iter(quantization.zero_point), 0))
    return f'(({raw}.astype("float64") - {zero_point}) * {float(quantization.scale[0])!r}).astype("float32")'


def _described(value: list | dict | None) -> str:
    if isinstance(value, dict):
        return shortened(repr(value), 600)
    return "An empty optional." if value is None else "An empty sequence."
