"""What the kernel hands to the torch worker."""

from __future__ import annotations

from typing import NamedTuple

from ...execution.protocol import TensorId
from ...formats.pytorch.calls import Call, Weight


class Step(NamedTuple):
    node: int
    title: str
    op: str
    call: Call
    reads: list[TensorId]
    """By input slot."""
    slots: list[int]
    """The places, among the operator's flattened results, that are tensors of the network."""


class Block(NamedTuple):
    """One graph."""

    inputs: list[TensorId]
    steps: list[Step]
    outputs: list[TensorId]


class Axis(NamedTuple):
    """A symbolic axis of an input, and the sizes for which the program holds."""

    tensor: TensorId
    number: int
    symbol: str
    least: int
    most: int | None


class Program(NamedTuple):
    archive: str | bytes
    """The .pt2 file's path or content, from which only `weights` are read."""
    weights: dict[TensorId, Weight | str]
    """Where each one lies, or why it cannot be read."""
    blocks: list[Block]
    numbers: set[TensorId]
    axes: list[Axis]
    keep: frozenset[TensorId]
    notes: list[str]
