"""A target is data: what it keys, how it spells each key, and who wins on a repeat."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.records import Side, TensorId
from .findings import Rule


class Entry(NamedTuple):
    """One row of a target's name table: a key, its tensor, and its position if the table is of inputs or outputs."""

    key: str
    ref: TensorId
    position: int | None = None
    generated: bool = False
    """The target made the key up, so renaming this tensor would not free it."""


Entries = Callable[[Network], Iterable[Entry]]

HIDES = "answers {key} with {winner}, and hides {hidden}"
"""The usual effect of a repeat."""


@dataclass(frozen=True)
class NameTable:
    """One of the tables in which a target files tensors by name. Each graph has a table of its own.

    `entries` lists its rows for a network, and `repeat` says what the target does when two rows have one key.
    """

    entries: Entries
    repeat: Literal["last", "first", "raises", "merges"]
    effect: str
    """What follows from a repeat, after the target's name. `{key}`, `{winner}` and `{hidden}` are filled in."""
    side: Side | None = None
    """The graph's list that it keys, if it keys one."""
    call: str = ""
    """The target's function that looks a name up in this table, if there is one."""
    raises_if_unknown: bool = False
    reserved: tuple[str, ...] = ()
    """Keys that the target needs for itself, or refuses."""
    reads: Callable[[Network, str], str] = lambda _, name: name
    """The key that the target makes of a name that it is asked for."""

    def table(self, network: Network) -> dict[tuple[int, str], list[Entry]]:
        """The rows, grouped by graph and key. A group with several tensors is a collision."""
        return grouped(self.entries(network), lambda entry: (network.nodes[entry.ref[0]].graph, entry.key))

    def winner(self, entries: list[Entry]) -> Entry | None:
        """The row that the target keeps of several with one key, or None if it raises or merges them."""
        return entries[-1] if self.repeat == "last" else entries[0] if self.repeat == "first" else None


@dataclass(frozen=True)
class Target:
    """A runtime or converter, described by the name tables that it builds and the rules that it adds."""

    name: str
    summary: str
    evidence: Literal["tested", "source", "convention"]
    """Tested against the real thing, derived from its source, or a convention that many tools share."""
    name_tables: tuple[NameTable, ...]
    rules: tuple[Rule, ...] = ()
    """What it asks of a network besides distinct keys."""

    def lookups(self, side: Side) -> list[NameTable]:
        """The tables in which it can be asked for a name, in the order in which it tries them."""
        return [name_table for name_table in self.name_tables if name_table.call and name_table.side == side]


def ports(side: Side, spell: Callable[[str], str] = str) -> Entries:
    """The main graph's inputs or outputs, by the names in that list."""
    return lambda network: (
        Entry(spell(use.name), ref, position)
        for position, use in enumerate(network.main.ports(side))
        for ref in use.possible_sources
    )


def tensors(spell: Callable[[list[str]], Iterable[str]]) -> Entries:
    """Every named tensor. `spell` gets the names of one graph in order, as a spelling may depend on earlier ones."""

    def entries(network: Network) -> Iterable[Entry]:
        for graph in network.graphs:
            refs = [ref for ref in network.refs(graph) if network.slot(ref).name]
            yield from map(Entry, spell([network.slot(ref).name for ref in refs]), refs)

    return entries


def each(spell: Callable[[str], str]) -> Callable[[list[str]], Iterable[str]]:
    """Turn the spelling of one name into the spelling of a list that `tensors` takes."""
    return lambda names: map(spell, names)
