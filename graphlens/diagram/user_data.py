"""A user's own figures for the parts of a model, read from a pandas Series."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..errors import AmbiguousName, GraphLensError, UnknownName
from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.reach import reached
from ..graph.records import TensorId
from ..graph.text import counted, listed, shortened
from ..hierarchy.table import GroupTable
from ..hierarchy.tree import GroupTree

_TENSOR_INDEXES = ("key", "tensor")


class Subject(NamedTuple):
    """What a key of the series stands for: one tensor, or else some nodes."""

    ref: TensorId | None = None
    nodes: frozenset[int] = frozenset()


@dataclass(frozen=True, eq=False)
class Datum:
    """One value of the series: a number, or the text of a category. `label` is its key."""

    label: str
    subject: Subject
    value: float | str


@dataclass(frozen=True, eq=False)
class UserData:
    """The values of a series, each with its tensor, node or group. Missing values are left out."""

    name: str
    data: list[Datum]
    categories: list[str]
    """In the legend's order. It is empty for numbers."""
    unknown: list[str]
    """The keys that stand for nothing in the model."""
    _by_drawn_node: dict[GroupTree, dict[int, list[Datum]]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, series: pd.Series, network: Network, table: GroupTable) -> UserData:
        """Resolve the series' keys, and warn of unknown ones.

        Raises AmbiguousName for a key with several meanings, UnknownName if no key is known, and GraphLensError if
        two keys mean one tensor or there is no value.
        """
        resolver, values = _Resolver(network, table, series.index.name), _values(series.dropna())
        data, unknown = list[Datum](), list[str]()
        seen: dict[Hashable, str] = {}
        for key, value in zip(series.dropna().index, values, strict=True):
            if (found := resolver.resolve(key)) is None:
                unknown.append(str(key))
                continue
            if (identity := found[0]) in seen:
                raise GraphLensError(
                    f"{network.label}: color has two values for one tensor or group, under {seen[identity]!r} and "
                    f"{str(key)!r}. Combine them first, as with series.groupby(level=0).sum()."
                )
            seen[identity] = str(key)
            data.append(Datum(str(key), found[1], value))
        if not values:
            raise GraphLensError(f"{network.label}: the series given as color has no values.")
        name = "color" if series.name is None else shortened(str(series.name), 40)
        result = cls(name + " (s)" * (series.dtype.kind == "m"), data, _categories(series, data), unknown)
        if not data:
            raise UnknownName(f"{network.label}: {result.complaint} See model.tensors and model.groups.")
        if unknown:
            warnings.warn(f"{network.label}: {result.complaint}", stacklevel=4)
        return result

    @property
    def complaint(self) -> str:
        """A sentence that names the unknown keys, or nothing if there are none."""
        if not self.unknown:
            return ""
        keys = listed((repr(shortened(key, 60)) for key in self.unknown), 5)
        return f"No tensor or group answers to {counted(len(self.unknown), 'key')} of {self.name}: {keys}."

    @cached_property
    def by_tensor(self) -> dict[TensorId, Datum]:
        return {datum.subject.ref: datum for datum in self.data if datum.subject.ref}

    @cached_property
    def by_node(self) -> dict[int, list[Datum]]:
        """The values of the groups that hold each node, and of the node itself, outermost first."""
        largest_first = sorted(self.data, key=lambda datum: -len(datum.subject.nodes))
        pairs = grouped(((node, datum) for datum in largest_first for node in datum.subject.nodes), lambda it: it[0])
        return {node: [datum for _, datum in held] for node, held in pairs.items()}

    @cached_property
    def totals(self) -> set[Datum]:
        """The values of groups in which a smaller part has a value too."""
        return {
            outer
            for held in self.by_node.values()
            for outer in held
            if len(outer.subject.nodes) > len(held[-1].subject.nodes)
        }

    def by_drawn_node(self, tree: GroupTree) -> dict[int, list[Datum]]:
        """Return the tensors' values by the nodes that have a card in the tree's pictures.

        A weight has none, and counts for each node that reads it. Hidden shape arithmetic counts for its first reader.
        """
        network, inlined = tree.network, tree.inlined

        def readers(node: int) -> list[int]:
            found = [reader for ref in network.nodes[node].refs for reader in network.consumers(ref)]
            return [] if node not in inlined else found[:1] if inlined[node] == "shape" else found

        if tree not in self._by_drawn_node:
            filed = defaultdict(list)
            for (node, _), datum in self.by_tensor.items():
                for drawn in (each for each in reached([node], readers) if each not in inlined):
                    filed[drawn].append(datum)
            self._by_drawn_node[tree] = filed
        return self._by_drawn_node[tree]

    def at(self, ref: TensorId) -> Datum | None:
        """Return the tensor's own value, or else that of its node or innermost group, unless that is a total."""
        held = self.by_node.get(ref[0])
        return self.by_tensor.get(ref) or (held[-1] if held and held[-1] not in self.totals else None)

    def carried_over(self, network: Network, successor: Callable[[TensorId], TensorId | None]) -> UserData:
        """Return the same values for an edited copy of `network`. `successor` gives each tensor's id in it, if any."""

        def moved(subject: Subject) -> Subject:
            refs = map(successor, network.first_refs(subject.nodes))
            return Subject(subject.ref and successor(subject.ref), frozenset(ref[0] for ref in refs if ref))

        data = (replace(datum, subject=moved(datum.subject)) for datum in self.data)
        return replace(self, data=[datum for datum in data if any(datum.subject)])


def value_text(value: float | str) -> str:
    """Return a category's text, a whole number in full, or three digits of any other."""
    if isinstance(value, str):
        return shortened(value, 24)
    is_whole = abs(value) < 1e12 and (value == int(value) or abs(value) >= 1000)
    return f"{value:,.0f}" if is_whole else f"{value:.3g}"


class _Resolver:
    """Finds what keys stand for. An index named "key", "node" or "group", as in our tables, settles the kind."""

    def __init__(self, network: Network, table: GroupTable, kind: Hashable) -> None:
        self._network, self._table, self._kind = network, table, kind

    def resolve(self, key: Any) -> tuple[Hashable, Subject] | None:
        """Return something that identifies the key's tensor, node or group, and its subject. None if it is unknown."""
        network = self._network
        if isinstance(key, Integral):  # Any other integers are most likely the positions of a default index.
            is_node = self._kind == "node" and 0 <= int(key) < len(network.nodes)
            return self._node(int(key)) if is_node else None
        if not isinstance(key, str):
            try:
                return (ref := network.ref(key)), Subject(ref)
            except (UnknownName, TypeError):
                return None
        tensor = None if self._kind == "group" else self._tensor(key)
        group = None if self._kind in _TENSOR_INDEXES else self._group(key)
        if tensor and group and group[1].nodes != {network.names.find(key)[0][0]}:
            raise AmbiguousName(
                f"{network.label}: {key!r} is both a tensor and a group. Say which the series' keys are, with "
                "series.rename_axis('key') or series.rename_axis('group').",
                [network.tensor(ref) for ref in network.names.find(key)],
            )
        return tensor or group

    def _node(self, number: int) -> tuple[Hashable, Subject]:
        refs = self._network.nodes[number].refs
        return (refs[0], Subject(refs[0])) if len(refs) == 1 else (number, Subject(nodes=frozenset([number])))

    def _tensor(self, key: str) -> tuple[Hashable, Subject] | None:
        network = self._network
        if not (refs := network.names.find(key)):
            return None
        node = network.nodes[refs[0][0]]
        if (
            node.name == key
            and refs == list(node.refs)
            and all(key not in slot.names for slot in node.outputs.values())
        ):
            return self._node(node.id)  # Profilers name nodes, which may have several outputs.
        return (ref := network.names.only(key, refs)), Subject(ref)

    def _group(self, key: str) -> tuple[Hashable, Subject] | None:
        members, scope = self._table.members, self._network.module_scopes.get(key)
        spellings = (key, key.strip("/") or key, *(["/".join(scope)] if scope else []))
        names = [name for name in spellings if name in members][:1] or self._dotted.get(key, [])
        if len(names) > 1:
            message = f"{self._network.label}: the groups {listed(map(repr, names))} all answer to {key!r}."
            raise AmbiguousName(f"{message} Use the names in model.groups.", [])
        return (names[0], Subject(nodes=frozenset(members[names[0]]))) if names else None

    @cached_property
    def _dotted(self) -> Mapping[str, list[str]]:
        return grouped(self._table.members, lambda name: name.replace("/", "."))


def _values(series: pd.Series) -> Sequence[float | str]:
    """Return numbers if every value is one, and otherwise the text of each. Durations become seconds."""
    if series.dtype.kind == "m":
        return series.dt.total_seconds().tolist()
    items = series.tolist()
    is_numeric = all(isinstance(item, Real) and not isinstance(item, bool | np.bool_) for item in items)
    return list(map(float, items)) if is_numeric and series.dtype != "category" else list(map(str, items))


def _categories(series: pd.Series, data: Iterable[Datum]) -> list[str]:
    """Return the categories that occur, in the series' own order if it has one, and otherwise commonest first."""
    found = grouped((datum.value for datum in data if isinstance(datum.value, str)), str)
    if series.dtype == "category":
        return [text for text in map(str, series.cat.categories) if text in found]
    return sorted(found, key=lambda text: (-len(found[text]), text))
