"""The picture of the Names tab: a's ports beside b's, and the lines between them."""

from __future__ import annotations

from typing import NamedTuple

from ..graph.records import Side
from ..ports.interface import Port
from ..ports.pairing import Pairing, PortPair

_ALL_SHOWN = 12
"""Among more ports than this, those with nothing to tell are only counted."""
_MOST_SHOWN = 300


class Line(NamedTuple):
    """From a row on the left to one on the right. `kind` is "same", "guess" or, for where a name leads, "name"."""

    left: int
    right: int
    kind: str


class PortPicture(NamedTuple):
    """One side's ports. Each column lists pairs, in the order of its own model's positions."""

    side: Side
    left: list[PortPair]
    right: list[PortPair]
    lines: list[Line]
    unchanged: int
    """How many ports are left out that have the same name and position in both."""
    others: int
    """How many more are left out, for lack of room."""

    @property
    def height(self) -> int:
        return max(len(self.left), len(self.right))


def port_picture(pairing: Pairing, side: Side) -> PortPicture:
    """A swap crosses either the lines between equal tensors or those that names follow, so both kinds are drawn."""
    rows = [row for row in pairing.rows[side] if not pairing.is_weight(row)]
    misled = {answer.position for row in rows for _, answer in row.misleading}
    telling = [row for row in rows if row.status != "same" or (row.b and row.b.position in misled)]
    kept = telling if len(rows) > _ALL_SHOWN else rows
    shown = sorted(kept, key=lambda row: row.status != "swapped")[:_MOST_SHOWN]
    left = sorted((row for row in shown if row.a), key=lambda row: _position(row.a))
    right = sorted((row for row in shown if row.b), key=lambda row: _position(row.b))
    places = {_position(row.b): place for place, row in enumerate(right)}
    lines = []
    for place, row in enumerate(left):
        if row.b:
            lines.append(Line(place, places[row.b.position], "guess" if row.evidence == "position" else "same"))
        wrong = dict.fromkeys(answer.position for _, answer in row.misleading)
        lines += [Line(place, places[position], "name") for position in wrong if position in places]
    lines.sort(key=lambda line: line.kind == "name")
    return PortPicture(side, left, right, lines, len(rows) - len(kept), len(kept) - len(shown))


def _position(port: Port | None) -> int:
    assert port
    return port.position
