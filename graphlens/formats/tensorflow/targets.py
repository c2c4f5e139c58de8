"""How TensorFlow finds a tensor by name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from ...graph.network import Network, positions
from ...graph.records import Side
from ...naming.targets import Entry, NameTable, Target

_REFUSES = "refuses the model"


def _by_name(side: Side, network: Network) -> Iterator[Entry]:
    """Any tensor of the main graph can be fed or fetched, not only those on this side."""
    held = positions(network.main.ports(side))
    for ref in dict.fromkeys([*held, *network.refs(network.main)]):
        yield Entry(network.slot(ref).name, ref, held[ref][0] if ref in held else None)


def _by_signature_key(side: Side, network: Network) -> Iterator[Entry]:
    for position, use in enumerate(network.main.ports(side)):
        if use.signature_key and use.source:
            yield Entry(use.signature_key, use.source, position)


def _as_python_reads(network: Network, name: str) -> str:
    """The slot goes through int() and indexes a list, so `split:01` and `split:-1` are found too."""
    node_name, _, slot = name.partition(":")
    for node in network.nodes_of(network.main):
        if node.name == node_name:
            with suppress(ValueError, IndexError):
                return list(node.outputs.values())[int(slot)].name
    return name


def _keyings(side: Side) -> tuple[NameTable, NameTable]:
    names, keys = partial(_by_name, side), partial(_by_signature_key, side)
    return (
        NameTable(names, "first", _REFUSES, side, "get_tensor_by_name", raises_if_unknown=True, reads=_as_python_reads),
        NameTable(keys, "first", _REFUSES, side, f"signature.{side}s.get"),
    )


TARGET = Target(
    "tensorflow",
    "TensorFlow: finds a tensor by `node:slot` or by signature key, and refuses repeated node names.",
    "tested",
    (*_keyings("input"), *_keyings("output")),
)
