"""A model as its callers see it: inputs and outputs, their types, and the names that lead to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ..graph.grouping import grouped
from ..graph.records import SIDES, Shape, Side, TensorId, Type, Use
from ..graph.types import shapes_fit
from ..model import LoadedModel
from ..naming.targets import Entry


class Port(NamedTuple):
    """One entry in a model's list of inputs or outputs."""

    position: int
    ref: TensorId | None
    """None if the file does not say for certain which tensor it is."""
    label: str
    """What to call it in a table or a message."""
    names: tuple[str, ...]
    """What callers can ask for to get this port, the most usual first. A module's unnamed results have none."""
    has_default: bool
    """Whether it is a weight that the format lists among the inputs."""


class Answer(NamedTuple):
    """Where one of a runtime's lookups takes a name."""

    position: int
    lookup: str


class Interface:
    """The ports of one model. Names are taken from the tables that `Model.lookup` reads."""

    def __init__(self, model: LoadedModel) -> None:
        self.model, self.network = model, model.network
        self.answers: dict[Side, dict[str, list[Answer]]] = {side: defaultdict(list) for side in SIDES}
        """For each name, where the lookups take it. Where they differ, the runtime's preferred one comes first."""
        self.holders: dict[Side, dict[str, set[int]]] = {side: defaultdict(set) for side in SIDES}
        """For each name, the ports that have it, including those that a lookup hides."""
        self.ports: dict[Side, list[Port]] = {side: self._read(side) for side in SIDES}

    def type(self, port: Port) -> Type:
        return self.network.slot(port.ref).type if port.ref else (None, None)

    @cached_property
    def required(self) -> list[Port]:
        """The inputs that a run needs a value for, each once."""
        places = self.network.input_positions
        return [self.ports["input"][places[ref][0]] for ref in self.network.required_inputs]

    @cached_property
    def used(self) -> list[Port]:
        """The required inputs that anything reads."""
        network = self.network
        read = {*network.output_positions, *network.possible_readers}
        return [port for port in self.required if port.ref and (network.consumers(port.ref) or port.ref in read)]

    def _read(self, side: Side) -> list[Port]:
        uses, names = self.network.main.ports(side), defaultdict[int, list[str]](list)
        for lookup, name, entries, winner in self._lookups(side):
            for entry in entries:
                assert entry.position is not None
                self.holders[side][name].add(entry.position)
                if winner in (entry, None):
                    self.answers[side][name].append(Answer(entry.position, lookup))
                if all(other.ref == entry.ref for other in entries):
                    names[entry.position].append(name)

        def port(position: int, use: Use) -> Port:
            own = sorted(dict.fromkeys(names[position]), key=lambda name: name != use.signature_key)
            has_default = side == "input" and use.source not in required
            label = (given and given[side][position]) or use.name
            return Port(position, use.source, label, tuple(own), has_default)

        given = self.network.caller_names
        required = set(self.network.required_inputs)
        return [port(position, use) for position, use in enumerate(uses)]

    def _lookups(self, side: Side) -> Iterator[tuple[str, str, list[Entry], Entry | None]]:
        """Each lookup with each of its names, the ports that have that name, and the one that it answers with."""
        network = self.network
        tables = [table for target in self.model.format.targets for table in target.lookups(side)]
        if tables and network.caller_names is None:
            for table in tables:
                for (_, name), entries in table.table(network).items():
                    if name and (ports := [entry for entry in entries if entry.position is not None]):
                        yield table.call, name, ports, table.winner(ports)
            return
        uses = [(at, use, use.source) for at, use in enumerate(network.main.ports(side)) if use.source]
        if network.caller_names is None:
            keys = [Entry(use.signature_key or "", ref, at) for at, use, ref in uses]
            names = [Entry(use.name, ref, at) for at, use, ref in uses if ref not in network.numbered]
        else:
            keys, names = [], [Entry(network.caller_names[side][at] or "", ref, at) for at, _, ref in uses]
        for lookup, entries in {"signature key": keys, "name": names}.items():
            for name, ports in grouped((entry for entry in entries if entry.key), lambda entry: entry.key).items():
                yield lookup, name, ports, None


def can_stand_for(a: Type, b: Type) -> bool:
    """Whether a converter may have made a port of one type into one of the other."""
    kinds = {_kind(a[0]), _kind(b[0])} - {None}
    return len(kinds) < 2 and any(shapes_fit(shape, b[1]) for shape in layouts(a[1]))


def layouts(shape: Shape | None) -> list[Shape | None]:
    """A shape as it is, with its channels moved last, and with them moved first."""
    if shape is None or len(shape) < 3:
        return [shape]
    batch, *rest = shape
    return [shape, (batch, *rest[1:], rest[0]), (batch, rest[-1], *rest[:-1])]


def _kind(dtype: str | None) -> str | None:
    if dtype is None or dtype in ("int8", "uint8", "int16"):  # These may be quantised.
        return None
    return "real" if "float" in dtype else "index" if "int" in dtype or dtype == "bool" else dtype
