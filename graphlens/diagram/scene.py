"""From a view to cards and links. Whatever is folded or outside the view is mentioned on a card that it touches."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from ..graph.network import positions
from ..graph.records import Graph, Node, TensorId, Use
from ..graph.text import counted, listed, shortened
from ..graph.types import Value
from ..hierarchy.tree import Group
from . import labels
from .cards import Card, Cell, Link, LinkStyle, Row, Scene
from .overlay import Overlay
from .stubs import split_long_links, widest_rank
from .view import Box, View

_MAX_SLOTS = 16
_MAX_GROUP_SLOTS = 3
_MAX_ROWS = 8
_MAX_OUTPUT_BOXES = 24
_MAX_OPERAND_PORTS = 16
_SIDE_BY_SIDE = 5


class SceneBuilder:
    """Builds the scene of one view. Use each builder once."""

    def __init__(self, view: View, constant: Callable[[TensorId], Value], overlay: Overlay) -> None:
        self._view, self._constant, self._overlay = view, constant, overlay
        self._tree, self._network = view.tree, view.tree.network
        self._positions = cache(lambda graph: positions(self._network.graphs[graph].outputs))
        self._cards: dict[Box, Card] = {}
        self._results: list[Card] = []
        self._links: list[Link] = []
        self._outputs: dict[str, dict[TensorId, None]] = {}

    def build(self) -> Scene:
        """Make a card for each box of the view, link the cards, and replace long links by stubs."""
        for box, within in self._view.boxes():
            self._cards[box] = self._group_card(box, within) if isinstance(box, Group) else self._node_card(box, within)
        for box, card in self._cards.items():
            if isinstance(box, Group):
                for use in self._tree.contents(box).inputs:
                    self._connect(use, card, None)
            else:
                self._wire_node(self._network.nodes[box], card)
        shown = (box if isinstance(box, Group) else self._network.nodes[box] for box in self._cards)
        for graph in dict.fromkeys(item.graph for item in shown):
            self._add_results(self._network.graphs[graph])
        cards = [*self._cards.values(), *self._results]
        self._links, long = split_long_links(cards, self._links)
        for link in long:
            self._stub(link.ref, link.head, link.operand)
        for card in self._cards.values():
            self._finish(card)
        narrow = widest_rank(cards, self._links) > _SIDE_BY_SIDE
        return Scene(self._view.root, cards, self._links, self._overlay.heat, narrow)

    def _node_card(self, number: int, within: Group | None) -> Card:
        network, node = self._network, self._network.nodes[number]
        card = Card(f"n{number}", "source", labels.op_label(node.op), "", within, node.title)
        card.ref = next(iter(node.refs), None)
        if node.kind == "op":
            card.category = "control" if node.bodies else self._network.op_info(node).family
            name = labels.name_label(node.name, self._scope(card))
            says_more = node.name and name != card.title and not (card.ref and network.slot(card.ref).name == node.name)
            card.subtitle = name if says_more else ""
        elif held := positions(network.graphs[node.graph].inputs).get((number, 0)):
            card.title = f"{'Argument' if node.graph else 'Input'} {listed(held, 3)}"
        if card.ref and network.key(card.ref) == f"{node.name}#{number}:{card.ref[1]}":
            card.subtitle = f"{card.subtitle} #{number}".strip()
        self._outputs[card.id] = dict.fromkeys(node.refs)
        return card

    def _group_card(self, group: Group, within: Group | None) -> Card:
        contents, overlay = self._tree.contents(group), self._overlay
        title = shortened(group.label, labels.NAME_WIDTH + 8)
        card = Card(f"g{group.id}", "group", title, f"{counted(contents.ops.total(), 'op')} [+]", within, group=group)
        card.tooltip = f"Open {'/'.join(group.scope) if group.kind == 'scope' else group.label}"
        common = ", ".join(f"{count:,} {labels.op_label(op)}" for op, count in contents.ops.most_common(3))
        card.rows.append(Row("note", shortened(common, 48)))
        card.flagged = sum(self._inside(group, ref) for ref in overlay.flagged)
        if overlay.heat:
            inside = (value for ref, value in overlay.heat.values.items() if self._inside(group, ref))
            card.heat = max(inside, key=abs, default=None)
        self._outputs[card.id] = dict.fromkeys(contents.outputs)
        return card

    def _inside(self, group: Group, ref: TensorId) -> bool:
        nodes = self._network.consumers(ref) if ref[0] in self._tree.inlined else ref[:1]
        return any(self._tree.holds(group, node) for node in nodes)

    def _wire_node(self, node: Node, card: Card) -> None:
        numbered = len(node.inputs) > 1 and not self._network.op_info(node).commutative
        for slot, use in node.inputs.items():
            self._connect(use, card, slot if numbered else None)
        bodies = [self._tree.graphs[body] for body in node.bodies]
        closed = [body for body in bodies if self._view.near or body not in self._view.opened]
        for body in bodies:
            detail = f"{counted(self._tree.contents(body).ops.total(), 'op')} [{'+' if body in closed else '-'}]"
            row = Row("body", shortened(body.label, labels.NAME_WIDTH), detail, group=body)
            row.flagged = body in closed and any(self._inside(body, ref) for ref in self._overlay.flagged)
            card.rows.append(row)
        captured = (use for body in closed for use in self._tree.contents(body).inputs)
        for ref in sorted({ref for use in captured for ref in use.possible_sources}):
            self._link(ref, card, None, "captured")
        self._wire_control_inputs(node, card)

    def _wire_control_inputs(self, node: Node, card: Card) -> None:
        drawn = [earlier for earlier in node.control_inputs if earlier not in self._tree.inlined]
        for tail in dict.fromkeys(filter(None, map(self._card_of, drawn))):
            self._links.append(Link(tail, card, None, style="control"))
        for earlier in drawn:
            if not self._card_of(earlier):
                card.rows.append(Row("stub", f"after {labels.name_label(self._network.nodes[earlier].name, ())}"))
        if reads := len(node.control_inputs) - len(drawn):
            card.rows.append(Row("note", f"after {counted(reads, 'variable read')}"))

    def _connect(self, use: Use, card: Card, operand: int | None) -> None:
        """Show one use of a tensor by a card: as a weight row, as an undefined name, or as links."""
        if use.source and use.source[0] in self._tree.inlined:
            card.rows.append(self._weight_row(use.source, card, operand))
        elif not use.possible_sources:
            card.rows.append(Row("fault", f"{_numbered(operand)}{labels.name_label(use.name, ())}", "not defined"))
        else:
            for ref in use.possible_sources:
                self._link(ref, card, operand, "data" if use.source else "undecided")

    def _link(self, ref: TensorId, head: Card, operand: int | None, style: LinkStyle) -> None:
        if (tail := self._card_of(ref[0])) is None:
            self._stub(ref, head, operand, "maybe from" if style == "undecided" else "from")
        elif tail is not head:
            self._outputs[tail.id][ref] = None
            self._links.append(Link(tail, head, ref, operand, style))

    def _stub(self, ref: TensorId | None, card: Card, operand: int | None, word: str = "from") -> None:
        assert ref
        name = labels.name_label(self._network.key(ref), self._scope(card))
        card.rows.append(Row("stub", f"{_numbered(operand)}{word} {name}", ref=ref))

    def _weight_row(self, ref: TensorId, card: Card, operand: int | None) -> Row:
        network, kind = self._network, self._tree.inlined[ref[0]]
        name = labels.name_label(network.slot(ref).name, self._scope(card))
        detail = self._type(ref)
        if value := labels.value_label(network, self._constant, ref):
            name, detail = name if len(name) <= 16 else "constant", f"= {value}"
        elif kind != "constant":
            name = "shape arithmetic" if kind == "shape" else f"via {labels.op_label(network.nodes[ref[0]].op)}"
        if held := network.input_positions.get(ref):
            name, detail = f"{name} (input {held[0]})", f"default {value}" if value else detail
        return Row("weight", f"{_numbered(operand)}{name}", detail, ref, flagged=ref in self._overlay.flagged)

    def _add_results(self, graph: Graph) -> None:
        """Add a card for each output position of the graph whose tensor is in view."""
        group = self._tree.graphs[graph.id]
        whole = not self._view.near and (group is self._view.root or group in self._view.opened)
        caller = self._cards.get(group.caller) if whole and group.caller is not None else None
        within = group if whole else None
        for position, use in enumerate(graph.outputs):
            if len(self._results) == _MAX_OUTPUT_BOXES:
                return
            in_view = group not in self._cards and any(self._card_of(node) for node, _ in use.possible_sources)
            if not (whole or in_view):
                continue
            title = f"{'Result' if graph.id else 'Output'} {position}"
            name = labels.name_label(use.signature_key or use.name, ())
            card = Card(f"r{graph.id}_{position}", "source", title, name, within, use.name, ref=use.source)
            self._results.append(card)
            self._connect(use, card, None)
            if caller:
                self._links.append(Link(card, caller, None, style="control"))

    def _finish(self, card: Card) -> None:
        """Add the cells and ports, now that the links are known, and cut what is too long."""
        pinned, refs = self._view.pinned, list(self._outputs[card.id])
        limit = _MAX_GROUP_SLOTS if card.group else _MAX_SLOTS
        start = refs.index(pinned) // limit * limit if pinned in refs else 0
        card.cells = [self._cell(ref, card) for ref in refs[start : start + limit]]
        if rest := refs[start + limit :] + refs[:start]:
            card.cells.append(Cell(rest[0], more=len(rest), flagged=any(ref in self._overlay.flagged for ref in rest)))
        operands = sorted({link.operand for link in self._links if link.head is card and link.operand is not None})
        card.operands = operands if 1 < len(operands) <= _MAX_OPERAND_PORTS else []
        if len(card.rows) > _MAX_ROWS + 1:
            rows = [row for at, row in enumerate(card.rows) if at < _MAX_ROWS or row.ref == pinned is not None]
            card.rows = [*rows, Row("note", f"and {len(card.rows) - len(rows):,} more")]

    def _cell(self, ref: TensorId, card: Card) -> Cell:
        network, overlay = self._network, self._overlay
        name = labels.name_label(network.slot(ref).name, card.group.scope if card.group else self._scope(card))
        cell = Cell(ref, str(ref[1]), name, self._type(ref), flagged=ref in overlay.flagged)
        cell.heat = overlay.heat.values.get(ref) if overlay.heat else None
        heads = {link.head.id for link in self._links if link.ref == ref}
        graph = network.graph_of(ref)
        returned = [at for at in self._positions(graph.id).get(ref, ()) if f"r{graph.id}_{at}" not in heads]
        if returned:
            cell.notes.append(f"output {listed(returned, 3)}")
        readers = (self._card_of(node) for node in network.consumers(ref) if node not in self._tree.inlined)
        if elsewhere := sum(reader is not card and (reader is None or reader.id not in heads) for reader in readers):
            cell.notes.append(f"to {elsewhere:,} {'more' if heads else 'elsewhere'}")
        return cell

    def _card_of(self, node: int) -> Card | None:
        """Return the card that shows a node or the folded group around it, or None if it is out of view."""
        if node in self._cards:
            return self._cards[node]
        group = self._tree.group_of.get(node)
        while group:
            if card := self._cards.get(group) or self._cards.get(-1 if group.caller is None else group.caller):
                return card
            group = group.parent
        return None

    def _scope(self, card: Card) -> tuple[str, ...]:
        return card.within.scope if card.within else ()

    def _type(self, ref: TensorId) -> str:
        return labels.type_label(*(self._overlay.types(ref) if self._overlay.types else self._network.slot(ref).type))


def _numbered(operand: int | None) -> str:
    return "" if operand is None else f"{operand}: "
