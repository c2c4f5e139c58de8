"""Relative error along the graph, as a small inline SVG that follows the page's text colour."""

from __future__ import annotations

import math
from html import escape

from ...graph.text import counted, ending

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 720, 190, 52, 32, 34
_MAX_DECADES = 8


def error_plot(errors: list[float], marks: dict[int, tuple[str, str]]) -> str:
    """`marks` gives a label and a key for some places in `errors`. Errors of zero lie on the axis."""
    sizes = [math.log10(error) for error in errors if 0 < error < math.inf]
    high = math.ceil(max(sizes, default=0))
    low = min(max(math.floor(min(sizes, default=-1)), high - _MAX_DECADES), high - 1)
    floor = _HEIGHT - _BOTTOM

    def x(place: int) -> int:
        return _LEFT + round((place + 0.5) / len(errors) * (_WIDTH - _LEFT))

    def y(error: float) -> float:
        share = (math.log10(error) - low) / (high - low) if error else 0
        return round(floor - min(max(share, 0), 1) * (floor - _TOP), 1)

    def text(left: float, top: float, words: str, anchor: str, colour: str = "currentColor") -> str:
        return f'<text x="{left}" y="{top}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'

    worst: dict[int, float] = {}  # One bar for each column of pixels, so the size does not grow with the model.
    for place, error in enumerate(errors):
        worst[x(place)] = max(worst.get(x(place), 0), error)
    parts = []
    for decade in range(high, low - 1, -math.ceil((high - low) / 4)):
        level = y(10.0**decade)
        parts.append(f'<path d="M{_LEFT} {level}H{_WIDTH}" stroke="currentColor" opacity="0.15"/>')
        parts.append(text(_LEFT - 6, level + 4, f"1e{decade}", "end"))
    bars = "".join(f"M{column} {floor + 1}V{y(error)}" for column, error in worst.items())
    thickness = min(max(0.7 * (_WIDTH - _LEFT) / len(errors), 1), 14)
    parts.append(f'<path d="{bars}" stroke="#5b8def" stroke-width="{thickness:.1f}"/>')
    for row, (place, (label, key)) in enumerate(marks.items()):
        anchor, shift = ("start", 5) if x(place) < _WIDTH / 2 else ("end", -5)
        parts.append(f'<path d="M{x(place)} {3 + 13 * row}V{floor}" stroke="#e5484d" stroke-dasharray="3 2"/>')
        parts.append(text(x(place) + shift, 12 + 13 * row, f"{label}: {ending(key, 52)}", anchor, "#e5484d"))
    caption = f"relative error of {counted(len(errors), 'operator output')}, in execution order"
    parts.append(text((_LEFT + _WIDTH) / 2, _HEIGHT - 14, caption, "middle"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="graphlens-plot" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'style="width: {_WIDTH}px; max-width: 100%; margin-top: 8px; font: 11px sans-serif">{"".join(parts)}</svg>'
    )
