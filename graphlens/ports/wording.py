"""What a pairing of ports says, in sentences."""

from __future__ import annotations

from collections.abc import Iterator

from ..graph.records import SIDES, Side
from ..graph.text import counted, listed
from .interface import Port
from .pairing import Pairing, PortPair

_LISTED = 4
_EVIDENCE = {
    "input": {"structure": "The weights that they meet show it.", "value": "Fed crosswise, b gives a's outputs."},
    "output": {"structure": "The weights that they come from show it.", "value": "Their values show it."},
}


def swaps(pairing: Pairing) -> Iterator[str]:
    """A line for each side on which a's names lead to other ports in b."""
    for side in SIDES:
        if rows := [row for row in pairing.rows[side] if row.status == "swapped"]:
            names = listed((repr(row.misleading[0][0]) for row in rows), 2 * _LISTED)
            yield f"Swapped {side} name{'s' * (len(rows) > 1)}: {names}. {explanation(pairing, rows)}"


def explanation(pairing: Pairing, rows: list[PortPair]) -> str:
    """Where the names of some swapped ports of one side lead in b, and what shows that."""
    leads = "; ".join([_lead(pairing, row) for row in rows[:_LISTED]] + ["and so on"] * (len(rows) > _LISTED))
    shown = (_EVIDENCE[row.side].get(row.evidence or "", "") for row in rows)
    return " ".join([f"In b, {leads}.", *filter(None, dict.fromkeys(shown))])


def _lead(pairing: Pairing, row: PortPair) -> str:
    name, answer = row.misleading[0]
    owner = next((other.a for other in pairing.rows[row.side] if other.b and other.b[0] == answer.position), None)
    verb = "feeds" if row.side == "input" else "gives"
    meant = f"a's {_spoken(owner, row.side)}" if owner else f"{row.side} {answer.position}, which a lacks"
    # Where b has several lookups, the others may be right.
    is_partial = any(other.position != answer.position for other in pairing.b.answers[row.side][name])
    return f"{name!r} {verb} {meant}{f' ({answer.lookup})' * is_partial}"


def remarks(pairing: Pairing) -> Iterator[str]:
    """What else a caller of b must know: new positions and names, and what could not be told."""
    for side in SIDES:
        rows = [row for row in pairing.rows[side] if not pairing.is_weight(row)]
        places = [[None if port is None else port.position for port in (row.a, row.b)] for row in rows]
        if moves := listed(" -> ".join("none" if at is None else str(at) for at in p) for p in places if p[0] != p[1]):
            yield f"{side.capitalize()} positions differ, from a to b: {moves}."
        renamed = [(row.a, row.b) for row in rows if row.status == "renamed" and row.a and row.b and row.a.names]
        if names := listed((f"{a.names[0]!r} -> {(*b.names, b.label)[0]!r}" for a, b in renamed), _LISTED):
            yield f"{side.capitalize()}s renamed, from a to b: {names}."
    if pairing.weights:
        yield f"One model takes {counted(len(pairing.weights), 'weight')} of the other as inputs."
    yield from doubts(pairing)


def doubts(pairing: Pairing) -> Iterator[str]:
    """The ports that the evidence cannot tell apart."""
    for side, rows in pairing.rows.items():
        alike = {row.a.ref: row.a for row in rows if row.a and row.evidence == "interchangeable"}
        if len(alike) > 1:
            ports = listed(_spoken(port, side) for port in alike.values())
            yield f"Cannot tell a's {side}s {ports} apart in b: they are interchangeable on all that was tried."
        if guessed := [_spoken(row.a, side) for row in rows if row.a and row.evidence == "position"]:
            yield f"Cannot tell which {side} of b is a's {listed(guessed)}. Only their positions pair them."


def _spoken(port: Port, side: Side) -> str:
    return repr(port.names[0]) if port.names else f"{side} {port.position}"
