"""Choosing sizes for the symbolic axes of a model's inputs, so that they fit each other.

Most symbols are free. Some are sums: a model with a key-value cache joins the past to the new tokens, and its mask
must be as long as both together.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..graph.network import Network
from ..graph.records import Node, TensorId

_FREE_AXIS = 16


class Sum(NamedTuple):
    total: str
    terms: tuple[str | int, ...]


def default_size(axis: int, rank: int) -> int:
    """The first of several axes is taken for the batch."""
    return 1 if axis == 0 and rank > 1 else _FREE_AXIS


def input_symbols(network: Network) -> dict[str, int]:
    """Each symbol of the inputs' shapes, with the size that suits the first axis that has it."""
    symbols: dict[str, int] = {}
    for tensor in (*network.required_inputs, *network.input_positions):
        shape = network.slot(tensor).shape or ()
        for axis, dim in enumerate(shape):
            if isinstance(dim, str):
                symbols.setdefault(dim, within_bounds(dim, default_size(axis, len(shape))))
    return symbols


def within_bounds(symbol: str, size: int) -> int:
    """A symbol such as `1..8` or `32..` spells the sizes that its axis may have."""
    if bounds := re.fullmatch(r"([0-9]{0,18})\.\.([0-9]{0,18})", symbol):
        return max(int(bounds[1] or 0), min(size, int(bounds[2] or size)))
    return size


def resolved_sizes(network: Network, known: Mapping[str, int]) -> dict[str, int]:
    """A size for every symbol of the inputs. Those that are `known` stay as they are."""
    defaults, sizes = input_symbols(network), dict(known)
    for total, terms in sums(network):
        unknown = [term for term in terms if isinstance(term, str) and term not in sizes]
        if total in sizes and unknown:  # Its terms share what the known ones leave of it.
            left = max(sizes[total] - sum(t if isinstance(t, int) else sizes.get(t, 0) for t in terms), 0)
            sizes.update(dict.fromkeys(unknown, left // len(unknown)))
            sizes[unknown[-1]] += left % len(unknown)
        sizes.setdefault(total, sum(t if isinstance(t, int) else sizes.setdefault(t, defaults[t]) for t in terms))
    return defaults | sizes


def sums(network: Network) -> list[Sum]:
    """The symbols of the inputs that stand for a sum of others."""
    symbols = input_symbols(network)
    return list({each.total: each for each in (*_spelled_sums(symbols), *_joined_sums(network, symbols))}.values())


def _spelled_sums(symbols: Mapping[str, int]) -> Iterator[Sum]:
    """Exporters name some axes by their formula, such as `past_sequence_length + 1`."""
    for symbol in symbols:
        terms = [term.strip() for term in symbol.split("+")]
        if len(terms) > 1 and all(term in symbols or (term.isdecimal() and len(term) < 9) for term in terms):
            yield Sum(symbol, tuple(int(term) if term.isdecimal() else term for term in terms))


def _joined_sums(network: Network, symbols: Mapping[str, int]) -> Iterator[Sum]:
    """The symbols that stand for the length of an input and of what a node appends to it."""
    seen: set[str] = set()
    for past in network.required_inputs:
        for node in (network.nodes[reader] for reader in network.consumers(past)):
            if (found := _appended(network, node, past, symbols)) and found[0] not in seen:
                old, new, joined, axis = found
                seen.add(old)
                totals = _lengths_of(network, joined, axis) - {old, new, *(network.slot(past).shape or ())}
                yield from (Sum(total, (old, new)) for total in sorted(totals) if total in symbols)


def _appended(
    network: Network, node: Node, past: TensorId, symbols: Mapping[str, int]
) -> tuple[str, str | int, TensorId, int] | None:
    """If the node extends the input `past` along a symbolic axis: its length, the length added, the result, the axis.

    The axis counts from the end. Attention operators that keep a cache have it second to last.
    """
    shape, meaning = network.slot(past).shape or (), network.op_info(node).meaning
    joins, attends = meaning == "concat", meaning == "attention"
    others = [use.source for use in node.inputs.values() if use.source and use.source != past]
    axis = node.attrs().get("axis") if joins else -2 if attends and len(shape) > 3 else None
    if not (isinstance(axis, int) and -len(shape) <= axis < len(shape) and others and node.outputs):
        return None
    axis = axis % len(shape) - len(shape)
    if not isinstance(old := shape[axis], str):
        return None
    declared = network.slot(others[0]).shape if joins else None
    new = declared[axis] if declared and len(declared) == len(shape) else None
    if not (isinstance(new, int) or new in symbols):  # Inference lost it, so it is the length of what feeds the node.
        feeding = network.ancestors([others[0][0]])
        shapes = (network.slot(tensor).shape or () for tensor in network.required_inputs if tensor[0] in feeding)
        new = next((dim for each in shapes for dim in each[1:] if isinstance(dim, str) and dim not in shape), 1)
    assert new is not None
    return old, new, node.refs[-1 if attends else 0], axis


def _lengths_of(network: Network, joined: TensorId, axis: int) -> set[str]:
    """The symbols that must be as long as this axis: its own, those of inputs that it meets, and a lone mask's."""
    shapes = {tensor: network.slot(tensor).shape or () for tensor in network.required_inputs}
    met = [tensor for reader in network.consumers(joined) for tensor in network.needs(network.nodes[reader])]
    aligned = [network.slot(joined).shape or (), *(shapes[tensor] for tensor in met if tensor in shapes)]
    masks = {tensor for tensor in shapes if "mask" in network.slot(tensor).name.lower()}
    # The mask of an encoder has the length of the encoder's states, which are another input.
    elsewhere = {dim for tensor, shape in shapes.items() if tensor not in masks for dim in shape}
    found = {shape[axis] for shape in aligned if len(shape) >= -axis}
    found |= {dim for tensor in masks for dim in shapes[tensor][-1:]} - elsewhere
    return {dim for dim in found if isinstance(dim, str)}
