"""A scene as DOT. Every identifier is generated, and text from the model enters only through `_text`."""

from __future__ import annotations

import html
from collections import defaultdict

import graphviz

from ..graph.records import TensorId
from ..graph.text import element_text, printable, shortened
from ..hierarchy.tree import Group
from . import palette
from .cards import Card, Cell, Legend, Link, Row, Scene
from .labels import SEPARATOR
from .overlay import MARK_SIGNS

SceneItem = Card | Cell | Row | Link | Group

# Every system has Arial or a font with its metrics, so Graphviz and the browser agree on widths.
FONT = "Arial"
_ROW_COLOURS = {"weight": palette.MUTED, "note": palette.MUTED, "stub": palette.STUB, "fault": palette.ALERT}
_LINK_LOOK = {
    "data": {},
    "undecided": {"style": "dashed", "color": palette.ALERT},
    "captured": {"arrowhead": "onormal"},
    "control": {"style": "dotted", "arrowhead": "onormal"},
}
_MAX_SHARED_WIDTH = 560
_QUICK = {"nslimit": "1", "nslimit1": "1", "mclimit": "0.1", "splines": "line"}


class Dot:
    """The DOT for a scene. `graph` is the Graphviz graph, and `parts` maps each id in it to its scene item.

    With `quick`, Graphviz is told to spend less effort on the layout.
    """

    def __init__(self, scene: Scene, *, quick: bool = False) -> None:
        self._narrow, self._is_sideways = scene.narrow, scene.direction == "LR"
        widths = [card.width for card in scene.cards if card.is_alone and len(card.cells) < 2]
        self._width = min(_MAX_SHARED_WIDTH, max(widths, default=0))
        self.parts: dict[str, SceneItem] = {}
        # Operators need room for edges to find their ports, which folded groups do not have.
        gap = "0.32" if any(card.operands for card in scene.cards) else "0.22"
        look = {"pad": "0.1", "ranksep": gap, "nodesep": "0.22", "fontname": FONT, "newrank": "true"}
        if self._is_sideways:
            look |= {"rankdir": "LR", "ranksep": "0.4", "nodesep": "0.16"}
        self.graph = graphviz.Digraph(
            graph_attr=look | (_QUICK if quick else {}),
            node_attr={"shape": "plain", "fontname": FONT, "fontsize": "10"},
            edge_attr={"color": palette.EDGE, "penwidth": "1.1", "arrowsize": "0.6"},
        )
        self._members: dict[Group, list[Card | Group]] = defaultdict(list)
        for card in scene.cards:
            item: Card | Group = card
            group = card.within if card.within and scene.root in card.within.path else scene.root
            while item not in self._members[group]:
                self._members[group].append(item)
                if group is not scene.root and group.parent:
                    item, group = group, group.parent
        self._fill(self.graph, scene.root, 0)
        for link in scene.links:
            self._edge(link)
        if scene.legend:
            self.graph.attr(label=_legend(scene.legend), labelloc="t")

    def _id(self, part: SceneItem) -> str:
        self.parts[name := f"p{len(self.parts)}"] = part
        return name

    def _fill(self, graph: graphviz.Digraph, group: Group, depth: int) -> None:
        for item in self._members[group]:
            if isinstance(item, Card):
                graph.node(item.id, self._card(item), id=self._id(item))
                continue
            look = {"style": "rounded,filled", "fillcolor": palette.CLUSTER_FILLS[depth % 2], "margin": "7"}
            label = f"<{_text(f'[-] {shortened(item.label, 40)}', palette.MUTED, 10, bold=True)}>"
            look |= {"color": palette.CLUSTER_BORDER, "label": label, "labeljust": "l", "labelloc": "t"}
            cluster = graphviz.Digraph(f"cluster_{item.id}", graph_attr=look | {"id": self._id(item)})
            self._fill(cluster, item, depth + 1)
            graph.subgraph(cluster)

    def _card(self, card: Card) -> str:
        text_colour, border, fill = palette.CATEGORIES[card.category]
        fill = fill if card.tint is None else palette.TINTS[card.tint]
        text_colour = palette.TEXT if card.tint else text_colour  # A category's colour is hard to read on red.
        if card.marks:
            border = palette.MARKS["added" if list(card.marks) == ["added"] else "changed"]
        rows = []
        if card.operands and not self._is_sideways:
            ports = "".join(
                f'<td port="i{n}" height="14" valign="bottom">{_text(str(n), palette.MUTED, 8)}</td>'
                for n in card.operands
            )
            rows.append(_line(_table(f"<tr>{ports}</tr>")))
        rows += self._heading(card, text_colour)
        if card.marks:
            marks = (_text(f"{MARK_SIGNS[m]} {text}", palette.MARKS[m], 9, bold=True) for m, text in card.marks.items())
            rows.append(_pair(_gap(3).join(marks), ""))
        if card.flagged:
            rows.append(_pair(_text(f"! {card.flagged:,} with a name problem", palette.ALERT, 9, bold=True), ""))
        if card.heat is not None:
            worst = _text(f"worst inside: {element_text(card.heat, 3)} {card.hottest}".strip(), palette.TEXT, 9)
            rows.append(_pair(worst, "", attributes=f'bgcolor="{palette.HEAT[card.heat_step]}"'))
        rows += [self._row(row, text_colour, fill) for row in card.rows]
        rows += [] if card.is_flat else self._footing(card, text_colour)
        if card.operands and self._is_sideways:
            numbers = (
                f'<tr><td port="i{n}" width="13">{_text(str(n), palette.MUTED, 8)}</td></tr>' for n in card.operands
            )
            rows = [f"<tr><td>{_table(''.join(numbers))}</td><td>{_table(''.join(rows))}</td></tr>"]
        look = f'style="rounded" color="{border}" bgcolor="{fill}"'
        thickness = 2 if card.category == "repeat" or card.marks else 1
        return f"<{_table(''.join(rows), look, border=thickness, spacing=0 if card.group or card.is_flat else 1)}>"

    def _heading(self, card: Card, text_colour: str) -> list[str]:
        """Return the rows above a card's own rows. A flat card has everything else in this one line."""
        title = _text(card.title or "(no name)", text_colour, 12 if card.category != "source" else 11, bold=True)
        subtitle = _text(card.subtitle, palette.MUTED, 9)
        size = _text(f"{card.size} [+]", palette.MUTED, 9) if card.group else ""
        if card.is_flat:
            left, right = (_gap(3).join(filter(None, texts)) for texts in ([title, subtitle], [_figures(card), size]))
            return [self._beside(card, left, right, text_colour)]
        if self._is_sideways or (self._narrow and (card.group or not card.cells)):
            return [_pair(text, "", 2) for text in (title, subtitle, size) if text]
        if card.group:
            heading = _table(_pair(title + _gap(3) + subtitle, size, 2))
            return [f'<tr><td width="{self._width if card.is_alone else 1}">{heading}</td></tr>']
        return [_pair(title, subtitle, 3)]

    def _footing(self, card: Card, text_colour: str) -> list[str]:
        """Return the rows with a card's costs and cells, which a folded group has side by side."""
        figures = _figures(card)
        if card.group and not self._narrow:
            return [self._beside(card, figures, "", text_colour)] if figures or card.cells else []
        cells = self._cells(card, text_colour)
        lines = [figures] * bool(figures)
        if self._narrow:
            lines = [_text(text, palette.TEXT, 10) for text in card.figures] + [
                _text(card.remark, palette.STUB, 9, True)
            ]
        return [_pair(line, "") for line in lines if line] + [_line(cells)] * bool(cells)

    def _beside(self, card: Card, left: str, right: str, text_colour: str) -> str:
        """Return a row with two texts and then the card's cells. The texts take up the width that is to spare."""
        cells, width = self._cells(card, text_colour), (self._width - card.cells_width) * card.is_alone
        texts = _table(_pair(left, right, 2 if cells else 3))
        return _line(_table(f'<tr><td width="{max(width, 1)}">{texts}</td>{cells and f"<td>{cells}</td>"}</tr>'))

    def _cells(self, card: Card, text_colour: str) -> str:
        stacked = self._narrow or len(card.cells) > 1
        cells = [f"<td>{self._cell(cell, text_colour, stacked)}</td>" for cell in card.cells]
        # Each cell must touch the side of the card from which edges leave.
        lines = ("</tr><tr>" if self._is_sideways else "").join(cells)
        return lines and _table(f"<tr>{lines}</tr>", spacing=2)

    def _row(self, row: Row, text_colour: str, fill: str) -> str:
        if row.tint:
            text_colour, fill = palette.TEXT, palette.TINTS[row.tint]
        colour = palette.ALERT if row.flagged else _ROW_COLOURS.get(row.kind, text_colour)
        text = _text(f"! {row.text}" if row.flagged else row.text, colour, 9, bold=row.group is not None)
        text = _gap(3) * (row.kind == "part") + text
        # Without a fill of its own, a click between the row's texts would reach the card behind it.
        link = f'id="{self._id(row)}" href="#" bgcolor="{fill}"' if row.ref or row.group else ""
        return _pair(
            text,
            _text(row.detail, palette.MUTED if row.kind == "part" and not row.tint else colour, 9),
            attributes=link,
        )

    def _cell(self, cell: Cell, text_colour: str, stacked: bool) -> str:
        fill = palette.TINTS[cell.tint]
        look = (
            f'id="{self._id(cell)}" href="#" port="{"more" if cell.more else _port(cell.ref)}" style="rounded" '
            f'bgcolor="{fill}" color="{palette.ALERT if cell.flagged else palette.CELL_BORDER}"'
        )
        head = [_text("!", palette.ALERT, 10, bold=True)] if cell.flagged else []
        if cell.more:
            head.append(_text(f"{cell.more:,} more", text_colour, 10))
        else:
            head += [_text(cell.number, text_colour, 10, bold=True), _text(cell.name, palette.TEXT, 10)]
        head = list(filter(None, head))
        tail = [_text(cell.type, palette.MUTED, 9)] if cell.type else []
        tail += [_text(cell.figure, palette.TEXT, 9, bold=True)] if cell.figure.strip() else []
        tail += [_text(note, palette.STUB, 9) for note in cell.notes]
        lines = [head, tail] if head and tail and (stacked or len(tail) > 1) else [head + tail]
        inner = "".join(_line(_gap(1) + _gap(3).join(line) + _gap(2)) for line in lines)
        return _table(inner, look, border=1, spacing=2 if cell.number else 0, padding=1 if cell.number else 2)

    def _edge(self, link: Link) -> None:
        tail, head = link.tail.id, link.head.id
        # An edge from the middle of a card is straighter, and is clear enough unless it has to tell cells apart.
        is_whole = link.tail.is_flat or (link.tail.group and (link.head.group or len(link.tail.cells) < 2))
        if link.ref and not is_whole:
            shown = any(cell.ref == link.ref and not cell.more for cell in link.tail.cells)
            tail += f":{_port(link.ref) if shown else 'more'}:{'e' if self._is_sideways else 's'}"
        if link.operand in link.head.operands:
            head += f":i{link.operand}:{'w' if self._is_sideways else 'n'}"
        self.graph.edge(tail, head, id=self._id(link), **_LINK_LOOK[link.style])


def _port(ref: TensorId) -> str:
    return f"o{ref[0]}_{ref[1]}"


def _text(text: str, colour: str, size: int, bold: bool = False) -> str:
    """Return model text as an escaped HTML label, or nothing if it is blank.

    Graphviz expands backslashes even in HTML labels, and refuses an element that holds no text.
    """
    if not text.strip():
        return ""
    safe = html.escape(printable(text), quote=False).replace("\\", "\\\\").replace("]]", "]&#93;")
    return f'<font color="{colour}" point-size="{size}">{f"<b>{safe}</b>" if bold else safe}</font>'


def _table(rows: str, attributes: str = "", *, border: int = 0, spacing: int = 0, padding: int = 0) -> str:
    sizes = f'border="{border}" cellborder="0" cellspacing="{spacing}" cellpadding="{padding}"'
    return f"<table {sizes} {attributes}>{rows}</table>"


def _gap(spaces: int) -> str:
    return '<font point-size="9">' + "\u00a0" * spaces + "</font>"


def _line(content: str) -> str:
    return f"<tr><td>{content}</td></tr>"


def _pair(left: str, right: str, padding: int = 1, attributes: str = "") -> str:
    """A row with one text at each end."""
    gap = _gap(2)
    ends = f'<td align="left">{gap}{left}{gap}</td><td align="right">{right}{gap}</td>'
    return _line(_table(f"<tr>{ends}</tr>", attributes, padding=padding))


def _figures(card: Card) -> str:
    texts = _text(SEPARATOR.join(card.figures), palette.TEXT, 10), _text(card.remark, palette.STUB, 9, bold=True)
    return _gap(3).join(filter(None, texts))


def _legend(legend: Legend) -> str:
    steps = ((palette.TINTS[step], _text(text, palette.TEXT, 9)) for step, text in legend.steps)
    cells = "".join(f'<td bgcolor="{fill}">{text}</td>' for fill, text in steps)
    title = f"<td>{_text(legend.title, palette.TEXT, 10, bold=True)}</td>"
    rows = [_table(f"<tr>{title}{cells}</tr>", spacing=2, padding=3)] * bool(cells)
    rows += [_text(shortened(legend.note, 100), palette.STUB, 10)] * bool(legend.note)
    return f"<{_table(''.join(map(_line, rows)))}>"
