"""One tensor's value: statistics, a histogram and a window of its elements. The array stays in the kernel."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import GraphLensError, ValueUnavailable
from ..graph.records import Ref
from ..graph.text import shortened
from ..graph.types import Value
from ..values.run import Run, dequantize
from ..values.statistics import Statistics, histogram, is_real, statistics
from .assets import literal
from .grid import Slider, grid
from .panel import Panel

if TYPE_CHECKING:
    from ..comparison.result import Comparison
    from ..model import Model

_COMPARED_ROWS, _COMPARED_COLUMNS = 3, 5  # Three grids, and differences have long digits.


class ValueView(Panel):
    def __init__(self, model: Model, run: Run | None = None, run_name: str = "run", model_name: str = "model") -> None:
        super().__init__("value", slide=self._slide, dequantize=self._toggle_dequantized)
        self.comparison: Comparison | None = None
        self.load(model, run, run_name, model_name)

    def load(self, model: Model, run: Run | None, run_name: str, model_name: str) -> None:
        """The names are those by which the user's own code reaches the run and the model."""
        self._model, self._run, self._names = model, run, (run_name, model_name)
        self._summaries: dict[tuple[Any, ...], tuple[Statistics, list[int]]] = {}
        self._last: tuple[Ref | None, int, Value] = (None, 0, None)
        self._dequantized = False
        self.show(None)

    def show(self, ref: Ref | None) -> None:
        self._ref = ref
        self._at: dict[str, int] = {}
        self._refresh()

    @property
    def value(self) -> Value:
        """The value on show: in a loop or a function, the chosen occurrence."""
        return None if self._ref is None else self._read(self._ref, self._at.get("occurrence", 0))

    def _read(self, ref: Ref, occurrence: int) -> Value:
        network = self._model._network
        if self._run:
            return self._run._occurrence(ref, min(occurrence, self._run._count(ref) - 1))
        if network.nodes[ref[0]].kind != "constant":
            raise ValueUnavailable(f"{network.label}: {network.key(ref)!r} has no value yet. Press Run, or pass a run.")
        return self._model.constant(ref)

    def _slide(self, setting: str) -> None:
        name, _, place = setting.partition("=")
        self._at[name] = max(int(place), 0)
        self._refresh()

    def _toggle_dequantized(self, _: str) -> None:
        self._dequantized = not self._dequantized
        self._refresh()

    def _refresh(self) -> None:
        network, ref = self._model._network, self._ref
        if ref is None:
            self.html = ""
        elif self._run is None and network.nodes[ref[0]].kind != "constant":
            self.fill("no_value", reason=None, can_run="run" in self.actions)
        else:
            try:
                self.fill("value", **self._contents(ref))
            except GraphLensError as error:
                self.fill("no_value", reason=str(error).removeprefix(f"{network.label}: "), can_run=False)

    def _contents(self, ref: Ref) -> dict[str, Any]:
        network, (run_name, model_name) = self._model._network, self._names
        key, quantization = literal(network.key(ref)), network.slot(ref).quantization
        recorded = self._run._store.values.get(ref, []) if self._run else []
        occurrence = min(self._at.get("occurrence", 0), max(len(recorded) - 1, 0))
        if self._last[:2] != (ref, occurrence):
            self._last = (ref, occurrence, self._read(ref, occurrence))
        value, sliders, notes = self._last[2], [], []
        code = f"{run_name}[{key}]" if self._run else f"{model_name}.constant({key})"
        lapse = self._run._store.reasons.get(ref) if self._run and recorded else None
        if len(recorded) > 1 or lapse:
            code = f"{run_name}.occurrences({key})[{occurrence}]"
            reading = f"{occurrence} of {len(recorded):,}"
            sliders.append(Slider("occurrence", "occurrence", occurrence, len(recorded) - 1, reading))
            notes += [recorded[occurrence].context, f"Another time it has no value: {lapse}." if lapse else ""]
        item = None
        if isinstance(value, list) and value:
            item = min(self._at.get("item", 0), len(value) - 1)
            sliders.append(Slider("item", "item", item, len(value) - 1, f"{item} of {len(value):,}"))
            value, code = value[item], f"{code}[{item}]"
        if quantization and not quantization.scale:
            notes.append("Raw values: it is not quantised by one scale per tensor or per channel.")
            quantization = None
        if real := bool(quantization) and (self._dequantized or self.comparison is not None):
            value = dequantize(value, quantization)
            code = f"{run_name}.dequantized({key})" if self._run and len(recorded) < 2 else f"{code}  # before scaling"
        summary, counts = self._summary(value, (ref, occurrence, item, real)) if is_real(value) else (None, [])
        largest = max(abs(summary.min), abs(summary.max)) if summary else 0
        return {
            "compared": self._compared(ref, value, occurrence, item, largest),
            "array": value if isinstance(value, np.ndarray) else None,
            "other": "An empty optional."
            if value is None
            else "An empty sequence."
            if isinstance(value, list)
            else shortened(repr(value), 600)
            if isinstance(value, dict)
            else "",
            "summary": summary,
            "counts": counts,
            "sliders": sliders,
            "grid": grid(value, self._at, largest) if isinstance(value, np.ndarray) else None,
            "notes": list(filter(None, notes)),
            "quantization": quantization,
            "dequantized": real,
            "code": code,
        }

    def _compared(
        self, ref: Ref, value: Value, occurrence: int, item: int | None, largest: float
    ) -> dict[str, Any] | None:
        """The other model's value and the difference, in the same window."""
        if (
            self.comparison is None
            or self.comparison._blame is None
            or not is_real(value)
            or (occurrence and item is not None)
        ):
            return None
        key, other = self.comparison._counterpart(ref, value, item or occurrence)
        measured, grids = self.comparison._blame.differences.get(ref), {}
        if other is not None and is_real(other) and measured:
            window = partial(grid, at=self._at, rows=_COMPARED_ROWS, columns=_COMPARED_COLUMNS)
            grids = {"b": window(value, largest=largest), "a": window(other, largest=largest)}
            grids["b - a"] = window(value, largest=measured.max_abs, minus=other)
        return {"key": key, "measured": measured, "grids": grids}

    def _summary(self, value: np.ndarray, identity: tuple[Any, ...]) -> tuple[Statistics, list[int]]:
        if identity not in self._summaries:
            summary = statistics(value)
            self._summaries[identity] = summary, histogram(value, summary)
        return self._summaries[identity]
