"""What the kernel hands to the torch worker."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...execution.protocol import TensorId
from ...formats.pytorch.calls import Alias, Call, Layout, Weight


class Step(NamedTuple):
    node: int
    title: str
    op: str
    call: Call
    reads: list[TensorId]
    """By input slot."""
    slots: list[int]
    """The places, among the operator's flattened results, that are tensors of the network."""
    written: list[int]
    """The input slots that it changes in place."""
    unreturned: dict[int, int]
    """For each of `slots` that is no result, but a changed operand: that operand's input slot."""
    layout_needs: tuple[TensorId, ...]


class Block(NamedTuple):
    """One graph."""

    inputs: list[TensorId]
    steps: list[Step]
    outputs: list[TensorId]
    signature: tuple[list[Any], list[Any]]
    """A subgraph's arguments and results. Each is a constant, or an Operand that numbers one of the above."""


class Sharing(NamedTuple):
    """How the tensors that in-place writes connect lie in memory, for a run in which they do not really share any."""

    aliases: dict[TensorId, Alias]
    views: dict[int, Step]
    """The nodes that make those which are views."""
    owners: dict[TensorId, tuple[str, Layout]]
    """The dtype and layout of those which own their memory, unless the layout depends on the inputs."""
    entangled: set[int]
    """The nodes that change an operand in place, and whose subgraph can read that through another operand."""


class Axis(NamedTuple):
    """A symbolic axis of an input, and the sizes for which the program holds."""

    tensor: TensorId
    number: int
    symbol: str
    least: int
    most: int | None


class Program(NamedTuple):
    archives: list[str | bytes]
    """The path or content of each .pt2 file, from which only `weights` are read."""
    weights: dict[TensorId, Weight | str]
    """Where each one lies, or why it cannot be read."""
    blocks: list[Block]
    numbers: set[TensorId]
    axes: list[Axis]
    keep: frozenset[TensorId]
    notes: list[str]
    layouts: dict[TensorId, Layout]
    """Of the tensors that are fed."""
    is_region: bool
    imports: tuple[str, ...]
    """The modules that define a live module's custom operators."""
    sizes: list[dict[TensorId, tuple[int, ...]]]
    """If there are any: the only sets of input shapes that it may be run with."""
    shapes: dict[TensorId, Any]
    """Of a trace's tensors. Python may have read any of them, so the trace holds for no others."""
    sharing: Sharing | None
    """Set if writes are to go to copies. A value that is fed in place of a view shares no memory with its base."""
