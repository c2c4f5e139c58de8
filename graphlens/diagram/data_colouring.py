"""Colouring cards by a user's own figures."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from ..graph.text import ending
from ..hierarchy.tree import GroupTree
from . import palette
from .cards import Card, Legend
from .labels import SEPARATOR
from .overlay import HEAT_STEPS
from .user_data import Datum, UserData, value_text

_WIDEST_LINEAR_RATIO = 100
"""Positive numbers that lie further apart get steps that are equal in ratio."""


def colour_by_data(data: UserData, tree: GroupTree, nodes: dict[Card, list[int]]) -> Legend:
    """Write each value on its slot, weight or group, sum up those that are folded away, and tint the cards.

    `nodes` has the nodes that each card stands for. Returns the legend.
    """
    found = {card: _data_in(data, tree, members) for card, members in nodes.items()}
    # Totals and their parts differ so much that one scale for both would leave most pictures in one colour.
    scaled = [datum for held in found.values() for datum in held] if data.totals else data.data
    scale = _Categories(data.categories) if data.categories else _Numbers([float(it.value) for it in scaled])
    for card, held in found.items():
        written = set()
        for cell in card.cells:
            if not cell.more and (datum := data.by_tensor.get(cell.ref)):
                cell.figure, cell.tint = value_text(datum.value), scale.tint([datum])
                written.add(datum)
        for row in card.rows:
            if row.kind == "weight" and row.ref and (datum := data.by_tensor.get(row.ref)):
                row.detail, row.tint = f"{row.detail}{SEPARATOR}{value_text(datum.value)}", scale.tint([datum])
                written.add(datum)
        own = [] if card.group else [datum for datum in held if datum.subject.ref in [cell.ref for cell in card.cells]]
        card.tint, card.figures = scale.tint(own or held) if held else 0, []
        if not written.issuperset(held):
            card.figures = scale.summary(held) if len(held) > 1 else [_placed(held[0], nodes[card])]
    return Legend(data.name, [*scale.steps, (0, "no value")], data.complaint)


def _placed(datum: Datum, nodes: list[int]) -> str:
    """Return a value's text for the card of these nodes, with what it is of unless that is just the card."""
    text, name = value_text(datum.value), ending(datum.label.rpartition("/")[2], 24) or "the model"
    if not datum.subject.nodes.issuperset(nodes):
        return f"{text} in {name}"
    is_own = len(datum.subject.nodes) == len(nodes) or isinstance(datum.value, str)
    return text if is_own else f"{text} for all of {name}"


def _data_in(data: UserData, tree: GroupTree, nodes: list[int]) -> list[Datum]:
    """Return the values of the outermost groups and tensors among these nodes, or else that of a group around them."""
    hits = Counter(datum for node in nodes for datum in data.by_node.get(node, ()))
    by_reader, found = data.by_drawn_node(tree), list[Datum]()
    for node in nodes:
        within = (datum for datum in data.by_node.get(node, ()) if hits[datum] == len(datum.subject.nodes))
        found += [outermost] if (outermost := next(within, None)) else by_reader.get(node, ())
    return list(dict.fromkeys(found or (datum for datum in hits if datum not in data.totals)))


class _Numbers:
    """A scale from the least to the greatest finite number. Several numbers get the colour of the greatest."""

    def __init__(self, values: Sequence[float]) -> None:
        finite = [value for value in values if math.isfinite(value)] or [0.0]
        low, high = min(finite), max(finite)
        least = min((value for value in finite if value > 0), default=high)
        if low >= 0 and high > _WIDEST_LINEAR_RATIO * least:
            bounds = np.geomspace(max(least, high / 1e6), high, HEAT_STEPS)
        else:
            bounds = 2 * np.linspace(low / 2, high / 2, HEAT_STEPS)  # Halved, since the full span may overflow.
        # Rounded as the legend spells them, so that a number beside a bound has the colour that the legend gives it.
        inner = {float(value_text(bound).replace(",", "")) for bound in bounds[1:-1].tolist()}
        self._bounds = sorted(bound for bound in inner if low < bound <= high)
        self._top = HEAT_STEPS - 1
        first = self._top - len(self._bounds)
        self.steps = [(step, f"from {value_text(bound)}") for step, bound in enumerate([low, *self._bounds], first)]

    def tint(self, data: Collection[Datum]) -> int:
        greatest = max(float(datum.value) for datum in data)
        return self._top - len(self._bounds) + bisect_right(self._bounds, greatest)

    def summary(self, data: Collection[Datum]) -> list[str]:
        """Timings add up and ratios do not, and a series does not say which it holds."""
        values = [float(datum.value) for datum in data]
        figures = {"max": max(values), "mean": sum(values) / len(values), "sum": sum(values)}
        return [f"{name} {value_text(figure)}" for name, figure in figures.items()]


class _Categories:
    """A colour for each category, the last of which serves all that are left. Several get that of the commonest."""

    def __init__(self, categories: list[str]) -> None:
        tints = palette.CATEGORY_TINTS
        named = categories if len(categories) <= len(tints) else categories[: len(tints) - 1]
        self._tints = dict(zip(named, tints, strict=False))
        self.steps = [(tint, value_text(category)) for category, tint in self._tints.items()]
        self.steps += [(tints[-1], f"{len(categories) - len(named):,} others")] * (named is not categories)

    def tint(self, data: Collection[Datum]) -> int:
        commonest = Counter(str(datum.value) for datum in data).most_common(1)[0][0]
        return self._tints.get(commonest, palette.CATEGORY_TINTS[-1])

    def summary(self, data: Collection[Datum]) -> list[str]:
        counts = Counter(datum.value for datum in data)
        figures = [f"{count:,} \u00d7 {value_text(category)}" for category, count in counts.most_common(3)]
        return figures + [f"{len(counts) - 3:,} more"] * (len(counts) > 3)
