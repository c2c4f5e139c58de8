"""What the card of a folded group says, and how costs colour a picture."""

from __future__ import annotations

from collections import Counter

from ..graph.text import counted, shortened
from ..hierarchy.costs import Costs, Measure
from ..hierarchy.group import Group
from ..hierarchy.tree import GroupTree
from . import labels
from .cards import Card, Legend, Row

_MAX_PARTS = 8
_LEAST_PARAMETERS = 100
_SHARES = (0.02, 0.05, 0.15, 0.3)
"""Where each colour step after the first begins."""


def group_card(tree: GroupTree, group: Group, within: Group | None, costs: Costs | None) -> Card:
    """Return a group's card, without its cells. Without `costs`, nothing that takes long is worked out."""
    title = shortened(group.label, labels.NAME_WIDTH + 8)
    card = Card(f"g{group.id}", "group", title, "", within, group=group, is_flat=group.kind == "bundle")
    card.tooltip = f"Open {'/'.join(group.scope) if group.kind == 'scope' else group.label}"
    if group.kind == "bundle":
        card.category = "source"
        card.size = counted(len(group.positions or group.span), "output" if group.positions else "input")
        return card
    ops = tree.contents(group).ops
    card.size = counted(ops.total(), "op")
    card.subtitle = tree.class_of(group) or _commonest(tree, group)
    card.figures = labels.cost_labels(costs, tree.nodes(group)) if costs else []
    repeat = group if group.members else group.children[0] if len(group.children) == 1 else None
    if isinstance(repeat, Group) and repeat.members:
        card.category = "repeat"
        if repeat is not group:
            name, times, count = repeat.label.rpartition(" \u00d7 ")
            card.subtitle = shortened(tree.class_of(repeat) or name, labels.NAME_WIDTH) + times + count
        if odd := tree.differing(repeat, exact=costs is not None):
            card.remark = f"{shortened(odd[0].label, 16)} differs" if len(odd) == 1 else f"{len(odd):,} differ"
            hows = (f"{member.label} has {tree.difference(repeat, member)}" for member in odd[:3] if costs)
            card.tooltip = ". ".join([card.tooltip, *hows])
    elif costs and not card.figures:
        card.category = "source"
    return card


def part_rows(tree: GroupTree, group: Group, costs: Costs) -> list[Row]:
    """Return a row for each of the main parts of a group, or of one member of a repeat, in the order of the flow."""
    heading: list[Row] = []
    while True:
        heading += [Row("note", "in each:")] * bool(group.members)
        parts = list(group.members[-1:]) or [child for child in group.children if isinstance(child, Group)]
        main = [part for part in parts if len(part.span) > 0.9 * len(group.span) and not part.members]
        if not (group.members or main):
            break
        group = (main or parts)[0]
    sizes = {part: costs.weights(tree.nodes(part)).parameters for part in parts}
    largest = sorted((part for part in parts if sizes[part] >= _LEAST_PARAMETERS), key=lambda part: -sizes[part])
    rows = [
        Row("part", shortened(part.label, 24), labels.SEPARATOR.join(figures), group=part)
        for part in parts
        if part in largest[:_MAX_PARTS] and (figures := labels.cost_labels(costs, tree.nodes(part)))
    ]
    more = [Row("note", f"and {len(largest) - _MAX_PARTS:,} more")] * (len(largest) > _MAX_PARTS)
    return heading[:1] + rows + more if len(rows) > 1 else []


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


def _commonest(tree: GroupTree, group: Group) -> str:
    """Describe a group that has no class by its layers or, if it has none, by its commonest operators."""
    network = tree.network
    nodes = (network.nodes[node] for node in tree.nodes(group))
    ops = Counter(node.op for node in nodes if network.op_info(node).family == "layer") or tree.contents(group).ops
    return shortened(", ".join(f"{count:,} {labels.op_label(op)}" for op, count in ops.most_common(2)), 32)
