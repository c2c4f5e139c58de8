"""How LiteRT's callers find inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator

from ...graph.network import Network
from ...graph.records import Side
from ...naming.targets import HIDES, Entry, NameTable, Target, ports
from .network import TFLiteNetwork


def _by_key(side: Side) -> NameTable:
    """The table of a signature runner, which holds the main graph's signature keys."""

    def entries(network: Network) -> Iterator[Entry]:
        assert isinstance(network, TFLiteNetwork)
        if bound := network.active_signatures.get(0):
            yield from (Entry(key.name, ref, position) for key, ref, position in bound.keys[side])

    return NameTable(entries, "last", HIDES, side, "signature runner", raises_if_unknown=True)


def _by_name(side: Side) -> NameTable:
    """The table that a caller makes from `get_input_details` or `get_output_details`."""

    def entries(network: Network) -> Iterator[Entry]:
        return (entry for entry in ports(side)(network) if entry.key)

    return NameTable(entries, "last", HIDES, side, f"get_{side}_details by name", raises_if_unknown=True)


LITERT = Target(
    "litert",
    "LiteRT: a signature runner goes by signature key, else a dict of `get_output_details` by name. The last wins.",
    "tested",
    (_by_key("input"), _by_key("output"), _by_name("input"), _by_name("output")),
)
