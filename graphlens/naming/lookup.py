"""What a target would answer when asked for a name."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from ..errors import Advice, GraphLensError
from ..graph.network import Network
from ..graph.records import SIDES, Side, Tensor
from ..graph.text import listed
from .collisions import describe_effect
from .findings import Finding
from .lineage import Lineage
from .targets import Entry, NameTable, Target


@dataclass(frozen=True)
class Lookup:
    """A target's answer to a name. `index` is the position that it finds: -1 if none, and None if it raises."""

    index: int | None
    tensor: Tensor | None
    shadowed: list[Tensor]
    """The other tensors of that name, which the target hides."""
    explanation: str


def lookup(network: Network, findings: Iterable[Finding], name: str, target: Target, side: Side) -> Lookup:
    """Predict the target's answer. If one of `findings` makes it refuse the model, that is the answer."""
    if not isinstance(name, str):
        raise TypeError(f"The name to look up is a string, not {type(name).__name__}.")
    if side not in SIDES:
        raise GraphLensError(f"{network.label}: side is 'input' or 'output', not {side!r}.")
    if not (name_tables := target.lookups(side)):
        raise GraphLensError(
            f"{network.label}: {target.name} has no lookup of {side}s by name.",
            Advice(
                f"Use model.check({target.name!r}) to see whether the names survive it.",
                f"Use graphlens check -t {target.name} to see whether the names survive it.",
                "The problems listed here show whether the names survive it.",
            ),
        )
    if refusal := next((finding for finding in findings if target.name in finding.refused_by), None):
        return Lookup(None, None, [], f"{target.name} does not load this model. {refusal.message}")
    for name_table in name_tables:
        if entries := name_table.table(network).get((0, name_table.reads(network, name))):
            return _answer(network, name_table, entries, f"{target.name}'s {name_table.call}({name!r})")
    name_table = name_tables[0]
    known = (
        listed(dict.fromkeys(repr(entry.key) for table in name_tables for entry in table.entries(network))) or "none"
    )
    outcome = "raises" if name_table.raises_if_unknown else "gives -1"
    text = f"{target.name}'s {name_table.call}({name!r}) {outcome}. The {side} names that it knows are: {known}."
    return Lookup(None if name_table.raises_if_unknown else -1, None, [], text)


def redirections(before: Network, after: Network, targets: Iterable[Target], lineage: Lineage) -> list[str]:
    """Describe each name that a target answered before an edit, and answers with another input or output after it.

    A program that asks for such a name goes on working, and silently gets another tensor.
    """
    moves: dict[tuple[str, Side, int | None, int | None], dict[str, None]] = {}
    for target, side in product(targets, SIDES):
        for name_table in target.lookups(side):
            later = name_table.table(after)
            for key, entries in name_table.table(before).items():
                old, new = (_winner(name_table, rows) for rows in (entries, later.get(key, [])))
                is_moved = old and new and old.position != new.position and lineage.successor(old.ref) != new.ref
                if old and new and is_moved and None not in (old.position, new.position):
                    moves.setdefault((key[1], side, old.position, new.position), {})[target.name] = None
    return [
        f"The name {name!r} gave {side} {old} in {listed(names)}, and now gives {side} {new}."
        for (name, side, old, new), names in moves.items()
    ]


def _winner(name_table: NameTable, entries: list[Entry]) -> Entry | None:
    """The row with which the target answers, of those that have one key. None if there is none, or if it raises."""
    if not entries:
        return None
    return name_table.winner(entries) or (entries[0] if len(entries) == 1 or name_table.repeat == "merges" else None)


def _answer(network: Network, name_table: NameTable, entries: list[Entry], asked: str) -> Lookup:
    side = name_table.side
    winner = _winner(name_table, entries)
    if winner is None:
        return Lookup(None, None, [], f"{asked} raises, since {len(entries)} {side}s have that name.")
    tensor = network.tensor(winner.ref)
    if winner.position is None:
        return Lookup(-1, tensor, [], f"{asked} gives {tensor.key!r}, which is no {side} of the model.")
    hidden = list(dict.fromkeys(entry.ref for entry in entries if entry.ref != winner.ref))
    text = f"{asked} gives {side} {winner.position}, which is slot {tensor.slot} of {network.nodes[tensor.node].title}."
    if hidden:
        text += f" It {describe_effect(network, name_table, entries)}."
    return Lookup(winner.position, tensor, list(map(network.tensor, hidden)), text)
