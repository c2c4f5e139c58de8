"""A part of a model, bounded by the tensors that enter and leave it."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from .network import Network
from .reach import reached
from .records import TensorId


class Region(NamedTuple):
    """The nodes that compute `outputs` from `inputs`, with the constants that they read.

    A tensor can be both an input and an output. Its readers then get the value that is fed, and its node still computes
    the one that is reported. So the union of many regions is a region, and one run replays each on values of its own.
    """

    nodes: frozenset[int]
    inputs: tuple[TensorId, ...]
    outputs: tuple[TensorId, ...]


def region_of(network: Network, outputs: Iterable[TensorId], boundary: Container[TensorId]) -> Region:
    """All that computes `outputs`, back to the tensors in `boundary` and to the inputs of the graphs."""
    outputs, inputs = tuple(outputs), dict[TensorId, None]()

    def producers(node: int) -> Iterator[int]:
        for ref in (*network.needs(network.nodes[node]), *network.layout_needs.get(node, ())):
            if ref in boundary or network.nodes[ref[0]].kind == "input":
                inputs[ref] = None
            else:
                yield ref[0]

    return Region(frozenset(reached({node for node, _ in outputs}, producers)), tuple(sorted(inputs)), outputs)
