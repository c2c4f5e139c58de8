"""What the card of a folded group says, and how it uses the room that a picture has."""

from __future__ import annotations

from collections import Counter

from ..graph.text import counted, percent, shortened
from ..hierarchy.costs import Costs
from ..hierarchy.group import Group
from ..hierarchy.nesting import UNREAD, bare_op
from ..hierarchy.tree import GroupTree
from . import labels
from .cards import Card, Row
from .colouring import share_step
from .overlay import MARK_SIGNS, Overlay, counted_marks
from .view import View

_MAX_PARTS = 8
_LEAST_PARAMETERS = 100
_LEAST_HARM = 0.01
_ROWS_ON_A_SCREEN = 7
_LINES_PER_ROW = 4
"""Parts say so much that they may make a picture two rows taller than a small screen."""
_FEW_ABREAST = 3


def group_card(tree: GroupTree, group: Group, within: Group | None, costs: Costs | None) -> Card:
    """Return a group's card, without its cells. Without `costs`, nothing that takes long is worked out."""
    title = shortened(group.label, labels.NAME_WIDTH + 8)
    card = Card(f"g{group.id}", "group", title, "", within, group=group, is_flat=group.kind == "bundle")
    card.tooltip = f"Open {'/'.join(group.scope) if group.kind == 'scope' else group.label}"
    if group.kind == "bundle":
        card.category = "source"
        noun = "output" if group.positions else "constant" if group.label == UNREAD else "input"
        card.size = counted(len(group.positions or group.span), noun)
        return card
    ops = tree.contents(group).ops
    card.size = counted(ops.total(), "op")
    card.subtitle = tree.class_of(group) or _commonest(tree, group)
    card.figures = labels.cost_labels(costs, tree, group) if costs else []
    repeat = group if group.members else group.children[0] if len(group.children) == 1 else None
    if isinstance(repeat, Group) and repeat.members:
        card.category = "repeat"
        if repeat is not group:
            name, times, count = repeat.label.rpartition(" \u00d7 ")
            card.subtitle = shortened(tree.class_of(repeat) or name, labels.NAME_WIDTH) + times + count
        if odd := tree.differing(repeat, exact=costs is not None):
            several = "each differs" if len(odd) == len(repeat.members) - 1 else f"{len(odd):,} differ"
            card.remark = f"{shortened(odd[0].label, 16)} differs" if len(odd) == 1 else several
            hows = (f"{member.label} has {tree.difference(repeat, member)}" for member in odd[:3] if costs)
            card.tooltip = ". ".join([card.tooltip, *hows])
    elif costs and not card.figures:
        card.category = "source"
    return card


def fit_groups(view: View, overlay: Overlay, rows: list[list[Card]]) -> None:
    """Flatten the folded groups of a tall picture. In a short one, use the spare room to list their parts."""
    groups = {card: card.group for row in rows for card in row if card.group and card.group.kind != "bundle"}
    for row in rows:
        if len(abreast := [card for card in row if card in groups]) == 1:
            abreast[0].is_alone = True
    spare = _ROWS_ON_A_SCREEN - len(rows) - len(view.opened) // 2
    if any(len(row) > _FEW_ABREAST for row in rows if not groups.keys().isdisjoint(row)):
        return
    if spare < 0:
        # A flat card with several cells is very wide, so a picture that has one stays as it is if it nearly fits.
        for card in groups if spare < -2 or all(len(card.cells) < 2 for card in groups) else ():
            card.is_flat = card.is_alone and not card.rows and len(card.cells) < 2
    elif not (overlay.measure or overlay.data):
        parts = {card: _part_rows(view.tree, group, overlay) for card, group in groups.items()}
        if sum(map(len, parts.values())) <= (spare + 2) * _LINES_PER_ROW:
            for card, lines in parts.items():
                card.rows += lines


def _part_rows(tree: GroupTree, group: Group, overlay: Overlay) -> list[Row]:
    if overlay.harm or overlay.marks:
        return _telling_rows(tree, group, overlay)
    return _cost_rows(tree, group, overlay.costs) if overlay.costs else []


def _telling_rows(tree: GroupTree, group: Group, overlay: Overlay) -> list[Row]:
    """Return a row for each of the parts of a group that have most harm or most changes, in the order of the flow."""

    def row(part: Group) -> tuple[float, Row]:
        title, nodes = shortened(part.label, 24), tree.nodes(part)
        if overlay.harm:
            share = overlay.harm.of(nodes)
            return share * (share >= _LEAST_HARM), Row(
                "part", title, percent(share), group=part, tint=share_step(share)
            )
        counts = counted_marks(mark for node in nodes for mark in overlay.marks.get(node, ()))
        detail = ", ".join(f"{counts[mark]:,} {mark}" for mark in MARK_SIGNS if counts[mark])
        return counts.total(), Row("part", title, detail, group=part)

    while True:
        found = {part: each for part in group.children if isinstance(part, Group) and (each := row(part))[0]}
        if len(found) != 1 or not next(iter(found)).members:
            break
        [group] = found
    most = sorted(found, key=lambda part: -found[part][0])[:_MAX_PARTS]
    more = [Row("note", f"and {len(found) - _MAX_PARTS:,} more")] * (len(found) > _MAX_PARTS)
    return [found[part][1] for part in found if part in most] + more


def _cost_rows(tree: GroupTree, group: Group, costs: Costs) -> list[Row]:
    """Return a row for each of the main parts of a group, or of one member of a repeat, in the order of the flow."""
    heading: list[Row] = []
    while True:
        heading += [Row("note", "in each:")] * bool(group.members)
        parts = list(group.members[-1:]) or [child for child in group.children if isinstance(child, Group)]
        main = [part for part in parts if len(part.span) > 0.9 * len(group.span) and not part.members]
        if not (group.members or main):
            break
        group = (main or parts)[0]
    sizes = {part: costs.of_group("parameters", tree, part) or 0 for part in parts}
    largest = sorted((part for part in parts if sizes[part] >= _LEAST_PARAMETERS), key=lambda part: -sizes[part])
    rows = [
        Row("part", shortened(part.label, 24), labels.SEPARATOR.join(figures), group=part)
        for part in parts
        if part in largest[:_MAX_PARTS] and (figures := labels.cost_labels(costs, tree, part))
    ]
    more = [Row("note", f"and {len(largest) - _MAX_PARTS:,} more")] * (len(largest) > _MAX_PARTS)
    return heading[:1] + rows + more if len(rows) > 1 else []


def _commonest(tree: GroupTree, group: Group) -> str:
    """Describe a group that has no class by its layers or, if it has none, by its commonest operators."""
    ops = tree.contents(group).ops
    ops = Counter({op: count for op, count in ops.items() if tree.network.ops[op].family == "layer"}) or ops
    return shortened(", ".join(f"{count:,} {labels.op_label(bare_op(op))}" for op, count in ops.most_common(2)), 32)
