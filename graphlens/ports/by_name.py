"""The pairing that the names claim, before anything has tested it."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from ..graph.grouping import grouped
from ..graph.records import SIDES, Side, TensorId
from .interface import Interface, Port
from .pairing import Pairing, Partner, Partners

T = TypeVar("T")

_DECORATION = re.compile(r"^serving_default_|(:\d+|_orig|_output|\.\d+)$")
"""What TensorFlow, TVM, torch.onnx and MXNet put around a name."""


def pair_by_name(a: Interface, b: Interface) -> Pairing:
    """Pair the ports that have the same name, and then those whose names differ only as converters make them."""
    pairing = Pairing(a, b, {side: _namesakes(a, b, side) for side in SIDES})
    weights = _weights(a, b, set(pairing.positions("input").values()))
    turned = {left: right for right, left in _weights(b, a, set(pairing.partners["input"])).items()}
    return Pairing(a, b, pairing.partners, weights | turned)


def unique_pairs(left: Iterable[tuple[Hashable, T]], right: Iterable[tuple[Hashable, T]]) -> list[tuple[T, T]]:
    """The items that are alone with their label on both sides."""
    mine, theirs = (grouped(dict.fromkeys(items), lambda item: item[0]) for items in (left, right))
    alone = (label for label in mine if len(mine[label]) == len(theirs.get(label, ())) == 1)
    return [(mine[label][0][1], theirs[label][0][1]) for label in alone]


def _namesakes(a: Interface, b: Interface, side: Side) -> Partners:
    found: dict[int, int] = {}
    taken: set[int] = set()

    def add(pairs: Iterable[tuple[int, int]]) -> None:
        for left, right in pairs:
            if left not in found and right not in taken:
                found[left] = right
                taken.add(right)

    def spelled(ports: list[Port], paired: Iterable[int], spell: Callable[[str], str]) -> list[tuple[str, int]]:
        return [(spell(name), port.position) for port in ports if port.position not in paired for name in port.names]

    if side == "input":
        add(_imported(a, b) or [pair[::-1] for pair in _imported(b, a)])
    # b's most usual name for a port goes first, as its lookups may contradict each other.
    for depth in (1, None):
        rights = grouped(((name, port) for port in b.ports[side] for name in port.names[:depth]), lambda item: item[0])
        for port in a.ports[side]:
            namesakes = (other.position for name in port.names for _, other in rights.get(name, ()))
            add((port.position, position) for position in namesakes)
    for spell in (_sanitised, lambda name: _sanitised(_DECORATION.sub("", name))):
        add(unique_pairs(spelled(a.ports[side], found, spell), spelled(b.ports[side], taken, spell)))
    return {left: Partner(right, "name") for left, right in found.items()}


def _sanitised(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()


def _imported(source: Interface, result: Interface) -> list[tuple[int, int]]:
    """An importer may give one input the name of another, but keeps their order."""
    if not result.network.imported_names:
        return []
    expected = list(result.network.imported_names(port.label for port in source.required))
    if expected != [port.label for port in result.required[: len(expected)]]:
        return []
    return [(left.position, right.position) for left, right in zip(source.required, result.required, strict=False)]


def _weights(source: Interface, result: Interface, paired: set[int]) -> dict[TensorId, TensorId]:
    """For the inputs of `result` that are weights in `source`, those weights: by name, or else by shape."""
    network, spare = source.network, len(result.required) - len(source.required)
    inputs = [port.ref for port in result.required if port.ref and port.position not in paired]
    if spare <= 0 or not inputs:
        return {}
    weights = [ref for node in network.nodes_of(network.main) if node.kind == "constant" for ref in node.refs]
    given = [*network.required_inputs, *weights]
    imported = (result.network.imported_names or iter)(network.slot(ref).name for ref in given)
    spellings = [dict(zip(given, imported, strict=True)), {ref: network.slot(ref).name for ref in weights}]
    found: dict[TensorId, TensorId] = {}
    for names, spell in ((spellings[0], str), (spellings[1], str), (spellings[1], _sanitised), (spellings[1], None)):
        # Without a name, an input must not be taken for a weight while one of the source's could be meant.
        if spell is None and len(inputs) > spare:
            break
        slots = {ref: result.network.slot(ref) for ref in inputs if ref not in found}
        free = set(weights).difference(found.values())
        found |= unique_pairs(
            (((spell and spell(slot.name), slot.shape), ref) for ref, slot in slots.items()),
            (((spell and spell(names[ref]), network.slot(ref).shape), ref) for ref in free),
        )
    return found
