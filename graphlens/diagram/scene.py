"""From a view to cards and links. Whatever is folded or outside the view is mentioned on a card that it touches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ..graph.grouping import grouped
from ..graph.network import positions
from ..graph.reach import reached
from ..graph.records import Graph, Node, TensorId, Use
from ..graph.text import counted, element_text, listed, shortened
from ..graph.types import Value
from ..hierarchy.group import Box, Group
from . import labels
from .cards import Card, Cell, Legend, Link, LinkStyle, Row, Scene
from .colouring import colour_by, colour_by_harm, heat_legend
from .data_colouring import colour_by_data
from .group_cards import fit_groups, group_card
from .overlay import MARK_SIGNS, Mark, Overlay, counted_marks
from .stubs import layout_rows, split_long_links
from .tensor_labels import tensor_labels
from .view import View

_MAX_SLOTS = 16
_MAX_GROUP_SLOTS = 2
_MAX_ROWS = 8
_MAX_OUTPUT_BOXES = 24
_FEW_OUTPUTS = 3
_MAX_OPERAND_PORTS = 16
_SIDE_BY_SIDE = 5
_WIDEST_GROUPS = 600
"""The points that groups side by side may take before their cards trade width for height. A notebook has about 500."""


class SceneBuilder:
    """Builds the scene of one view. Use each builder once."""

    def __init__(self, view: View, constant: Callable[[TensorId], Value], overlay: Overlay) -> None:
        self._view, self._constant, self._overlay = view, constant, overlay
        self._tree, self._network = view.tree, view.tree.network
        self._positions = cache(lambda graph, side: positions(self._network.graphs[graph].ports(side)))
        self._cards: dict[Box, Card] = {}
        self._results: list[Card] = []
        self._links: list[Link] = []
        self._outputs: dict[str, dict[TensorId, None]] = {}
        self._bundled: set[TensorId] = set()
        self._named: list[tuple[TensorId, Row | Card, str]] = []
        """The stubs and outputs that speak of a tensor, each with the words before its label."""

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
        for graph in dict.fromkeys(item.graph for item in (*shown, self._view.root)):
            self._add_results(self._network.graphs[graph])
        cards = [*self._cards.values(), *self._results]
        self._links, long = split_long_links(cards, _merged(self._links))
        for link in long:
            self._stub(link.ref, link.head, link.operand)
        for card in self._cards.values():
            self._finish(card)
        self._label(cards)
        rows = layout_rows(cards, self._links)
        direction = self._overlay.direction
        is_wide = any(sum(card.width for card in row if card.group) > _WIDEST_GROUPS for row in rows if len(row) > 2)
        if direction == "LR" or is_wide:
            for card in cards:
                card.is_flat = False
        else:
            fit_groups(self._view, self._overlay, rows)
        is_narrow = direction == "LR" or is_wide or max(map(len, rows), default=0) > _SIDE_BY_SIDE
        return Scene(self._view.root, cards, self._links, is_narrow, self._colour(), direction)

    def _colour(self) -> Legend | None:
        overlay = self._overlay
        if overlay.data:
            return colour_by_data(
                overlay.data, self._tree, {card: self._nodes(box) for box, card in self._cards.items()}
            )
        if overlay.harm:
            return colour_by_harm(overlay.harm, {card: self._nodes(box) for box, card in self._cards.items()})
        if overlay.measure and overlay.costs:
            nodes = {
                card: self._nodes(box) for box, card in self._cards.items() if card.size or card.category != "source"
            }
            return colour_by(overlay.measure, overlay.costs, nodes)
        if overlay.heat:
            return heat_legend(overlay.heat)
        has_macs = any("MACs" in figure for card in self._cards.values() for figure in card.figures)
        return (
            Legend("", [], f"MACs {overlay.costs.basis}")
            if has_macs and overlay.costs and overlay.costs.basis
            else None
        )

    def _label(self, cards: list[Card]) -> None:
        """Give each tensor its one label in this picture. A group's cell needs one only if something refers to it."""
        cells = {cell.ref: (card, cell) for card in cards for cell in card.cells if not cell.more}
        referred = {ref for ref, holder, _ in self._named if isinstance(holder, Row)}
        places: dict[TensorId, Group | None] = {ref: None for ref, _, _ in self._named}
        places |= {ref: card.group or card.within for ref, (card, _) in cells.items()}
        found = tensor_labels(self._network, places, referred)
        for ref, (card, cell) in cells.items():
            is_plain = card.group and not (cell.flagged or cell.notes or ref in referred or ref == self._view.pinned)
            cell.name = "" if is_plain else found[ref]
        for ref, holder, words in self._named:
            if isinstance(holder, Row):
                holder.text = words + found[ref]
            else:
                holder.subtitle = found[ref]

    def _node_card(self, number: int, within: Group | None) -> Card:
        network, node = self._network, self._network.nodes[number]
        card = Card(f"n{number}", "source", labels.op_label(node.op), "", within, node.title)
        card.ref = next(iter(node.refs), None)
        if node.kind == "op":
            card.category = "control" if node.bodies else self._network.op_info(node).family
            name = labels.name_label(node.name, self._scope(card))
            says_more = node.name and name != card.title and not (card.ref and network.slot(card.ref).name == node.name)
            card.subtitle = name if says_more else ""
        elif held := self._positions(node.graph, "input").get((number, 0)):
            card.is_flat = True
            card.title = f"{'Argument' if node.graph else 'Input'} {listed(held, 3)}"
        if card.ref and network.key(card.ref) == f"{node.name}#{number}:{card.ref[1]}":
            card.subtitle = f"{card.subtitle} #{number}".strip()
        self._count_marks(card, self._nodes(number), self._overlay.marks.get(number, ()))
        self._outputs[card.id] = dict.fromkeys(node.refs)
        return card

    def _group_card(self, group: Group, within: Group | None) -> Card:
        overlay, card = self._overlay, group_card(self._tree, group, within, self._overlay.costs)
        inside = set(self._tensors_in(group)) if overlay.flagged or overlay.heat else set()
        card.flagged = sum(ref in overlay.flagged for ref in inside)
        if heat := overlay.heat:
            ranks = {ref: (heat.step_of(ref), abs(heat.values[ref])) for ref in inside if ref in heat.values}
            if worst := max(ranks, key=ranks.__getitem__, default=None):
                card.heat, card.heat_step = heat.values[worst], heat.step_of(worst)
            hottest = {ref for ref in ranks if worst and ranks[ref] == ranks[worst]}
            if first := next((each for each in group.members if not hottest.isdisjoint(self._tensors_in(each))), None):
                card.hottest = f"in {shortened(first.label, 16)}"
        self._count_marks(card, self._tree.nodes(group))
        self._outputs[card.id] = {} if group.kind == "bundle" else dict.fromkeys(self._tree.contents(group).outputs)
        return card

    def _tensors_in(self, group: Group) -> Iterator[TensorId]:
        """Yield the tensors that a group's nodes make, and the inlined ones that they read."""
        for node in map(self._network.nodes.__getitem__, self._tree.nodes(group)):
            yield from node.refs
            yield from (
                use.source for use in node.inputs.values() if use.source and use.source[0] in self._tree.inlined
            )

    def _count_marks(self, card: Card, nodes: list[int], own: Sequence[Mark] = ()) -> None:
        """Count the marks of these nodes, and of the inlined ones behind them. `own` are those of the card's node."""
        if marks := self._overlay.marks:
            network, inlined = self._network, self._tree.inlined
            shown = reached(
                nodes, lambda node: (ref[0] for ref in network.needs(network.nodes[node]) if ref[0] in inlined)
            )
            found = [mark for node in shown for mark in marks.get(node, ())]
            counts = counted_marks(found)
            for mark in filter(counts.__getitem__, MARK_SIGNS):
                sides = {"in": len(nodes) > 1, "before": mark in found, "after": f"{mark} after" in found}
                where = "" if card.group else f" {' or '.join(side for side in sides if sides[side])} it"
                card.marks[mark] = mark if mark in own and mark != "removed" else f"{counts[mark]:,} {mark}{where}"

    def _nodes(self, box: Box) -> list[int]:
        """Return the nodes that a box stands for, with those of the subgraphs that are folded into it."""
        if isinstance(box, Group):
            return self._tree.nodes(box)
        bodies = (self._tree.graphs[body] for body in self._network.nodes[box].bodies)
        closed = (body for body in bodies if body.caller == box and (self._view.near or body not in self._view.opened))
        return [box, *(node for body in closed for node in self._tree.nodes(body))]

    def _wire_node(self, node: Node, card: Card) -> None:
        numbered = len(node.inputs) > 1 and not self._network.op_info(node).commutative
        for slot, use in node.inputs.items():
            self._connect(use, card, slot if numbered else None)
        bodies = [self._tree.graphs[body] for body in node.bodies]
        closed = [body for body in bodies if self._view.near or body not in self._view.opened]
        for body in bodies:
            detail = f"{counted(self._tree.contents(body).ops.total(), 'op')} [{'+' if body in closed else '-'}]"
            row = Row("body", shortened(body.label, labels.NAME_WIDTH), detail, group=body)
            row.flagged = body in closed and any(ref in self._overlay.flagged for ref in self._tensors_in(body))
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
            text = f"{_numbered(operand)}{labels.name_label(use.name, ())}"
            card.rows.append(Row("fault", text, "not defined", operand=operand))
        else:
            for ref in use.possible_sources:
                self._link(ref, card, operand, "data" if use.source else "undecided")

    def _link(self, ref: TensorId, head: Card, operand: int | None, style: LinkStyle) -> None:
        if (tail := self._card_of(ref[0])) is None:
            self._stub(ref, head, operand, "maybe from" if style == "undecided" else "from")
        elif tail is not head:
            if not (tail.group and tail.group.kind == "bundle"):
                self._outputs[tail.id][ref] = None
            self._links.append(Link(tail, head, ref, operand, style))

    def _stub(self, ref: TensorId | None, card: Card, operand: int | None, word: str = "from") -> None:
        assert ref
        card.rows.append(row := Row("stub", "", ref=ref, operand=operand))
        self._named.append((ref, row, f"{_numbered(operand)}{word} "))

    def _weight_row(self, ref: TensorId, card: Card, operand: int | None) -> Row:
        network, kind = self._network, self._tree.inlined[ref[0]]
        name = labels.name_label(network.slot(ref).name or network.nodes[ref[0]].name, self._scope(card))
        detail = self._type(ref)
        if value := labels.value_label(network, self._constant, ref):
            name, detail = name if len(name) <= 16 else "constant", f"= {value}"
        elif kind != "constant":
            name = "shape arithmetic" if kind == "shape" else f"via {labels.op_label(network.nodes[ref[0]].op)}"
        if held := network.input_positions.get(ref):
            name, detail = f"{name} (input {held[0]})", f"default {value}" if value else detail
        is_flagged = ref in self._overlay.flagged
        return Row("weight", f"{_numbered(operand)}{name}", detail, ref, flagged=is_flagged, operand=operand)

    def _add_results(self, graph: Graph) -> None:
        """Add a card for each output position of the graph whose tensor is in view."""
        group = self._tree.graphs[graph.id]
        whole = not self._view.near and (group is self._view.root or group in self._view.opened)
        caller = self._cards.get(group.caller) if whole and group.caller is not None else None
        within = group if whole else None
        bundles = self._tree.output_bundles if not (graph.id or self._view.near) else []
        if not whole:  # The view of one layer shows its own few outputs.
            sources = [use.source for use in graph.outputs]
            shown = [bool(ref and self._card_of(ref[0])) for ref in sources] if bundles else []
            bundles = [
                b for b in bundles if b is self._view.root or sum(shown[at] for at in b.positions) > _FEW_OUTPUTS
            ]
        bundle_of = {position: bundle for bundle in bundles for position in bundle.positions}
        folded: dict[Group, Card] = {}
        for position, use in enumerate(graph.outputs):
            bundle = bundle_of.get(position)
            in_view = group not in self._cards and any(self._card_of(node) for node, _ in use.possible_sources)
            if not (whole or in_view or bundle is self._view.root):
                continue
            if bundle and use.source and bundle not in (self._view.root, *self._view.opened):
                if bundle not in folded:
                    folded[bundle] = group_card(self._tree, bundle, within, None)
                self._bundled.add(use.source)
                folded[bundle].flagged += use.source in self._overlay.flagged
                if tail := self._card_of(use.source[0]):
                    self._links.append(Link(tail, folded[bundle], use.source))
            elif len(self._results) < _MAX_OUTPUT_BOXES:
                card = self._result_card(graph, position, bundle if whole and bundle else within)
                if caller:
                    self._links.append(Link(card, caller, None, style="control"))
        self._results += folded.values()

    def _result_card(self, graph: Graph, position: int, within: Group | None) -> Card:
        use, title = graph.outputs[position], f"{'Result' if graph.id else 'Output'} {position}"
        name = labels.name_label(use.signature_key or use.name, ())
        card = Card(f"r{graph.id}_{position}", "source", title, name, within, use.name, ref=use.source)
        self._results.append(card)
        self._connect(use, card, None)
        card.is_flat = not card.rows
        if use.source and not use.signature_key and use.name == self._network.slot(use.source).name:
            self._named.append((use.source, card, ""))
        return card

    def _finish(self, card: Card) -> None:
        """Add the cells and ports, now that the links are known, and cut what is too long."""
        pinned, refs = self._view.pinned, list(self._outputs[card.id])
        limit = _MAX_SLOTS
        if card.group:
            linked = {link.ref for link in self._links if link.tail is card and not link.head.id.startswith("g")}
            refs = [ref for ref in refs if ref not in self._bundled or ref in linked or ref == pinned]
            refs.sort(key=lambda ref: ref not in linked)
            limit = _MAX_GROUP_SLOTS - (len(refs) > _MAX_GROUP_SLOTS)
        start = refs.index(pinned) // limit * limit if pinned in refs else 0
        card.cells = [self._cell(ref, card) for ref in refs[start : start + limit]]
        if rest := refs[start + limit :] + refs[:start]:
            card.cells.append(Cell(rest[0], more=len(rest), flagged=any(ref in self._overlay.flagged for ref in rest)))
        operands = sorted({link.operand for link in self._links if link.head is card and link.operand is not None})
        card.operands = operands if 1 < len(operands) <= _MAX_OPERAND_PORTS else []
        card.rows.sort(key=lambda row: (row.operand is None, row.operand or 0))
        if len(card.rows) > _MAX_ROWS + 1:
            rows = [row for at, row in enumerate(card.rows) if at < _MAX_ROWS or row.ref == pinned is not None]
            card.rows = [*rows, Row("note", f"and {len(card.rows) - len(rows):,} more")]

    def _cell(self, ref: TensorId, card: Card) -> Cell:
        network, overlay = self._network, self._overlay
        cell = Cell(
            ref, "" if card.group or card.is_flat else str(ref[1]), "", self._type(ref), flagged=ref in overlay.flagged
        )
        if overlay.heat and ref in overlay.heat.values:
            cell.figure, cell.tint = element_text(overlay.heat.values[ref], 3), overlay.heat.step_of(ref)
        heads = {link.head.id for link in self._links if link.ref == ref or (card.group and link.tail is card)}
        graph = network.graph_of(ref)
        returned = [at for at in self._positions(graph.id, "output").get(ref, ()) if f"r{graph.id}_{at}" not in heads]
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


def _merged(links: list[Link]) -> list[Link]:
    """Return the links, with only one of each style into a folded group from any one card."""
    return [
        same[0] for same in grouped(links, lambda it: (it.tail, it.head, it.style) if it.head.group else it).values()
    ]


def _numbered(operand: int | None) -> str:
    return "" if operand is None else f"{operand}: "
