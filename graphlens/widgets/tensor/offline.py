"""Tensors' values for a page that has no kernel."""

from __future__ import annotations

import numpy as np

from ...errors import GraphLensError
from ...graph.records import TensorId
from ...graph.types import spread
from ...values.quantization import dequantize
from ...values.statistics import histogram, is_real, statistics
from ..assets import render
from ..state import ExplorerState
from .grid import grid

_LIVE_ONLY = dict.fromkeys(("sliders", "array", "quantization", "pair", "other", "code"), ())


class OfflineValues:
    """Renders the values of one report. Single elements stay out unless `elements`."""

    def __init__(self, state: ExplorerState, elements: bool) -> None:
        self._state, self._network, self._elements = state, state.network, elements

    def html(self, ref: TensorId, is_private: bool) -> str:
        """Return the HTML of a tensor's value. A private one, such as a weight, gets no statistics either."""
        state = self._state
        try:
            held = state.run.occurrences(ref) if state.run else [state.model.constant(ref)]
        except GraphLensError as error:
            return render("tensor/no_value", reason=state.reason(error), can_run=False)
        quantization = self._network.slot(ref).quantization
        held = [dequantize(value, quantization) for value in held]
        arrays = list(filter(is_real, spread(held)))
        summary = statistics(arrays) if arrays and not is_private else None
        notes = [f"Over {len(held):,} occurrences."] * (len(held) > 1)
        if quantization:
            notes.append("Dequantised values." if quantization.scale else "Raw values, which are quantised.")
        window = None
        if self._elements and len(held) == 1 and isinstance(held[0], np.ndarray):
            window = grid(held[0], {}, summary.largest if summary else 0)._replace(sliders=[])
        return "<hr>" + render(
            "tensor/value",
            notes=notes,
            counterpart=state.counterpart(ref),
            summary=summary,
            counts=histogram(arrays, summary) if summary else [],
            grid=window,
            **_LIVE_ONLY,
        )
