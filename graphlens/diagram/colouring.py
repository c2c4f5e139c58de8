"""Colouring cards by their cost, and the legends of colours."""

from __future__ import annotations

import math

from ..graph.text import element_text
from ..hierarchy.costs import Costs, Measure
from . import labels
from .cards import Card, Legend
from .overlay import Heat

_SHARES = (0.02, 0.05, 0.15, 0.3)
"""Where each colour step after the first begins."""


def colour_by(measure: Measure, costs: Costs, nodes: dict[Card, list[int]]) -> Legend:
    """Tint each card by its share of what all these cards cost, and have it say so. Returns the legend."""
    values = {card: costs.total(measure, members) for card, members in nodes.items()}
    known = sum(value for value in values.values() if value)
    for card, value in values.items():
        if value is None:
            card.figures = [f"{labels.MEASURE_TITLES[measure]} unknown"]
        elif value:
            card.tint = sum(value / known >= share for share in _SHARES)
            share = f"{value / known:.0%}" if value / known >= 0.01 else "< 1%"
            card.figures = [labels.cost_label(measure, value), share]
        else:
            card.tint, card.figures = 0, []
    title = (
        f"{labels.MEASURE_TITLES[measure]}, share of {'what is known' if None in values.values() else 'this picture'}"
    )
    steps = [(step, f"from {share:.0%}") for step, share in enumerate(_SHARES, 1)]
    return Legend(title, [(0, f"below {_SHARES[0]:.0%}"), *steps])


def heat_legend(heat: Heat) -> Legend:
    steps = [(0, f"below {element_text(heat.bounds[0], 2)}" if heat.bounds[0] < math.inf else "0")]
    return Legend(heat.title, steps + [(heat.step(bound), f"from {element_text(bound, 2)}") for bound in heat.bounds])
