"""Colouring cards by their cost or their harm, and the legends of colours."""

from __future__ import annotations

import math

from ..graph.text import element_text, percent
from ..hierarchy.costs import Costs, Measure
from . import labels
from .cards import Card, Legend
from .overlay import Harm, Heat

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
            card.tint = share_step(value / known)
            card.figures = [labels.cost_label(measure, value), percent(value / known)]
        else:
            card.tint, card.figures = 0, []
    title = (
        f"{labels.MEASURE_TITLES[measure]}, share of {'what is known' if None in values.values() else 'this picture'}"
    )
    return _share_legend(title)._replace(note="" if measure == "parameters" else costs.basis)


def colour_by_harm(harm: Harm, nodes: dict[Card, list[int]]) -> Legend:
    """Tint each card by the harm that its nodes do, and have it say so. Returns the legend."""
    for card, members in nodes.items():
        share = harm.of(members)
        card.tint = 0 if any(row.tint for row in card.rows) else share_step(share)  # Its parts say more.
        card.figures = [f"{'part of ' * harm.is_shared(members)}{percent(share)} of the harm"] * (share > 0)
    return _share_legend("harm done")


def heat_legend(heat: Heat) -> Legend:
    steps = [(heat.step(bound), f"from {element_text(bound, 2)}") for bound in heat.bounds]
    if heat.agreeing is not None:
        return Legend(heat.title, [(0, "agrees"), *steps * (len(heat.agreeing) < len(heat.values))], heat.note)
    return Legend(
        heat.title, [(0, f"below {element_text(heat.bounds[0], 2)}" if heat.bounds[0] < math.inf else "0"), *steps]
    )


def share_step(share: float) -> int:
    """Return the colour step of a share of a whole."""
    return sum(share >= bound for bound in _SHARES)


def _share_legend(title: str) -> Legend:
    steps = [(step, f"from {share:.0%}") for step, share in enumerate(_SHARES, 1)]
    return Legend(title, [(0, f"below {_SHARES[0]:.0%}"), *steps])
