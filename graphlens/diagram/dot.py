"""A scene as DOT. Every identifier is generated, and text from the model enters only through `_text`."""

from __future__ import annotations

import html
import math
from collections import defaultdict

import graphviz

from ..graph.records import TensorId
from ..graph.text import element_text, printable, shortened
from ..hierarchy.tree import Group
from . import palette
from .cards import Card, Cell, Link, Row, Scene
from .overlay import Heat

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
_QUICK = {"nslimit": "1", "nslimit1": "1", "mclimit": "0.1", "splines": "line"}


class Dot:
    """The DOT for a scene. `graph` is the Graphviz graph, and `parts` maps each id in it to its scene item.

    With `quick`, Graphviz is told to spend less effort on the layout.
    """

    def __init__(self, scene: Scene, *, quick: bool = False) -> None:
        self._heat, self._narrow = scene.heat, scene.narrow
        self.parts: dict[str, SceneItem] = {}
        look = {"pad": "0.2", "ranksep": "0.32", "nodesep": "0.28", "fontname": FONT, "newrank": "true"}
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
        if scene.heat:
            self.graph.attr(label=_legend(scene.heat), labelloc="t")

    def _id(self, part: SceneItem) -> str:
        self.parts[name := f"p{len(self.parts)}"] = part
        return name

    def _fill(self, graph: graphviz.Digraph, group: Group, depth: int) -> None:
        for item in self._members[group]:
            if isinstance(item, Card):
                graph.node(item.id, self._card(item), id=self._id(item))
                continue
            look = {"style": "rounded,filled", "fillcolor": palette.CLUSTER_FILLS[depth % 2], "margin": "10"}
            label = f"<{_text(f'[-] {shortened(item.label, 40)}', palette.MUTED, 10, bold=True)}>"
            look |= {"color": palette.CLUSTER_BORDER, "label": label, "labeljust": "l", "labelloc": "t"}
            cluster = graphviz.Digraph(f"cluster_{item.id}", graph_attr=look | {"id": self._id(item)})
            self._fill(cluster, item, depth + 1)
            graph.subgraph(cluster)

    def _card(self, card: Card) -> str:
        text_colour, border, fill = palette.CATEGORIES[card.category]
        rows = []
        if card.operands:
            ports = "".join(
                f'<td port="i{n}" height="14" valign="bottom">{_text(str(n), palette.MUTED, 8)}</td>'
                for n in card.operands
            )
            rows.append(_line(_table(f"<tr>{ports}</tr>")))
        title, subtitle = (
            _text(card.title or "(no name)", text_colour, 12, bold=True),
            _text(card.subtitle, palette.MUTED, 9),
        )
        if self._narrow and not card.cells:
            rows += [_pair(title, "", 2), _pair(subtitle, "", 2)]
        else:
            rows.append(_pair(title, subtitle, 3))
        if card.flagged:
            rows.append(_pair(_text(f"! {card.flagged:,} with a name problem", palette.ALERT, 9, bold=True), ""))
        if card.heat is not None and self._heat:
            worst = _text(f"worst inside: {element_text(card.heat, 3)}", palette.TEXT, 9)
            rows.append(_pair(worst, "", attributes=f'bgcolor="{palette.HEAT[self._heat.step(card.heat)]}"'))
        rows += [self._row(row, text_colour, fill) for row in card.rows]
        if card.cells:
            stacked = self._narrow or len(card.cells) > 1
            cells = "".join(f"<td>{self._cell(cell, text_colour, stacked)}</td>" for cell in card.cells)
            rows.append(_line(_table(f"<tr>{cells}</tr>", spacing=2)))
        look = f'style="rounded" color="{border}" bgcolor="{fill}"'
        return f"<{_table(''.join(rows), look, border=2 if card.group else 1, spacing=1)}>"

    def _row(self, row: Row, text_colour: str, fill: str) -> str:
        colour = palette.ALERT if row.flagged else _ROW_COLOURS.get(row.kind, text_colour)
        text = _text(f"! {row.text}" if row.flagged else row.text, colour, 9, bold=row.kind == "body")
        # Without a fill of its own, a click between the row's texts would reach the card behind it.
        link = f'id="{self._id(row)}" href="#" bgcolor="{fill}"' if row.ref or row.group else ""
        return _pair(text, _text(row.detail, colour, 9), attributes=link)

    def _cell(self, cell: Cell, text_colour: str, stacked: bool) -> str:
        fill = palette.HEAT[self._heat.step(cell.heat)] if self._heat and cell.heat is not None else palette.CELL
        look = (
            f'id="{self._id(cell)}" href="#" port="{"more" if cell.more else _port(cell.ref)}" style="rounded" '
            f'bgcolor="{fill}" color="{palette.ALERT if cell.flagged else palette.CELL_BORDER}"'
        )
        head = [_text("!", palette.ALERT, 10, bold=True)] if cell.flagged else []
        if cell.more:
            head.append(_text(f"{cell.more:,} more", text_colour, 10))
        else:
            head += [_text(cell.number, text_colour, 10, bold=True), _text(cell.name, palette.TEXT, 10)]
        tail = [_text(cell.type, palette.MUTED, 9)] if cell.type else []
        tail += [_text(element_text(cell.heat, 3), palette.TEXT, 9, bold=True)] if cell.heat is not None else []
        tail += [_text(note, palette.STUB, 9) for note in cell.notes]
        lines = [head, tail] if tail and (stacked or len(tail) > 1) else [head + tail]
        inner = "".join(_line(_gap(1) + _gap(3).join(line) + _gap(2)) for line in lines)
        return _table(inner, look, border=1, spacing=2, padding=1)

    def _edge(self, link: Link) -> None:
        tail, head = link.tail.id, link.head.id
        if link.ref:
            shown = any(cell.ref == link.ref and not cell.more for cell in link.tail.cells)
            tail += f":{_port(link.ref) if shown else 'more'}:s"
        if link.operand in link.head.operands:
            head += f":i{link.operand}:n"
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


def _legend(heat: Heat) -> str:
    steps = [(0, f"below {element_text(heat.bounds[0], 2)}" if heat.bounds[0] < math.inf else "0")]
    steps += [(heat.step(bound), f"from {element_text(bound, 2)}") for bound in heat.bounds]
    cells = "".join(f'<td bgcolor="{palette.HEAT[step]}">{_text(text, palette.TEXT, 9)}</td>' for step, text in steps)
    title = f"<td>{_text(heat.title, palette.TEXT, 10, bold=True)}</td>"
    return f"<{_table(f'<tr>{title}{cells}</tr>', spacing=2, padding=3)}>"
