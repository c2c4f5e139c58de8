"""Tensors' values for a page that has no kernel."""

from __future__ import annotations

import math

from ...errors import GraphLensError
from ...graph.records import TensorId
from ...graph.types import spread
from ...values.quantization import dequantize
from ...values.statistics import histogram, is_real, statistics
from ..base.assets import render
from ..state import ExplorerState
from .controls import axis_names
from .layout import layout_at, long_axes
from .markup import FEW_ELEMENTS, described, figures, numbers
from .picture import FULL_WIDTH, MOST_COMPARED_TILES, MOST_TILES, draw
from .position import Position
from .shown import ShownValue, quantization_of

_CELLS = 2_000_000
"""About how many cells all pictures of a report have together."""
_NARROWEST = 16


class OfflineValues:
    """Renders the values of one report. Pictures and single elements stay out unless `elements`."""

    def __init__(self, state: ExplorerState, elements: bool) -> None:
        self._state, self._elements = state, elements
        count = sum(not state.awaits_run(ref) for ref in state.network.refs())
        self._width = min(max(math.isqrt(_CELLS // max(count, 1)), _NARROWEST), FULL_WIDTH)

    def html(self, ref: TensorId, is_private: bool) -> str:
        """Return the HTML of a tensor's value. A private one, such as a weight, gets no statistics either."""
        state = self._state
        try:
            held = state.run.occurrences(ref) if state.run else [state.model.constant(ref)]
        except GraphLensError as error:
            return render("tensor/no_value", reason=state.reason(error), can_run=False, has_form=False)
        quantization = quantization_of(state, ref)
        arrays = list(filter(is_real, spread(dequantize(value, quantization) for value in held)))
        summary = statistics(arrays) if arrays and not is_private else None
        notes = [f"Statistics are over {len(held):,} occurrences."] * (len(held) > 1)
        notes += filter(None, [state.values.note(ref) if state.values else ""])
        if quantization:
            notes.append("Dequantised values." if quantization.scale else "Raw values, which are quantised.")
        return "<hr>" + render(
            "tensor/offline",
            notes=notes,
            counterpart=state.counterpart(ref),
            figures=figures(summary),
            counts=histogram(arrays, summary) if summary else [],
            elements=self._elements_html(ShownValue(state, ref, 0, 0, True)) if self._elements else "",
        )

    def _elements_html(self, shown: ShownValue) -> str:
        """Return the picture that the explorer would start with, and the numbers around its cursor."""
        shape = shown.layers[0].shape if shown.layers else ()
        at = Position().carried_to(shape, shown.start if shape else ())
        width = FULL_WIDTH if math.prod(shape) <= 2 * self._width**2 else self._width  # Small ones cost little whole.
        most_tiles = MOST_COMPARED_TILES if shown.is_compared else min(max(width**2 // 200, 4), MOST_TILES)
        layout = layout_at(at, most_tiles, shown.is_compared, shown.is_weight) if shown.drawn else None
        return render(
            "tensor/offline_elements",
            shown=shown,
            at=at,
            picture=layout and draw(shown.drawn, layout, at.index, width=width),
            names=axis_names(self._state.network.slot(shown.ref), shape),
            sliced=[axis for axis in long_axes(shape) if layout and axis not in layout.axes],
            grids=numbers(shown, layout, at.index),
            size=math.prod(shape),
            few=FEW_ELEMENTS,
            other=described(shown.value),
        )
