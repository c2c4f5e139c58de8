"""What the LiteRT and TICO workers are given. Both runtimes address a tensor by its index in its subgraph."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...execution.protocol import TensorId


class Operator(NamedTuple):
    node: int
    op: str
    title: str
    code: int
    """Its index in `Program.operator_codes`."""
    place: int
    """Its place among the file's operators of its subgraph."""
    is_stateful: bool
    is_constant: bool
    """It reads only constants, and what is computed from them."""
    inputs: Sequence[int]
    outputs: Sequence[int]
    results: list[int]
    """The outputs whose memory holds their value after a run."""
    bodies: tuple[int, ...]
    has_readable_arguments: bool


class Subgraph(NamedTuple):
    id: int
    """Its id in the network, which is its place in `Program.graphs`."""
    number: int
    """Its place in the file."""
    inputs: Sequence[int]
    outputs: Sequence[int]
    operators: list[Operator]
    tensors: dict[int, tuple[TensorId, str | None]]
    """The tensor and dtype at each index that can be read."""
    variables: list[int]
    is_replayable: bool
    """Calling it again must give the same values."""


class Program(NamedTuple):
    model: str
    operator_codes: list[tuple[str, int, int]]
    """Each one's name, number and version."""
    graphs: list[Subgraph]
    """The main graph comes first. It has the inputs, operators and outputs that are to run."""
    feeds: dict[int, TensorId]
    constants: dict[int, TensorId]
    """The constants that get another value."""
    spares: dict[int, int]
    """For each operator's output that is fed, the index of a new tensor that the operator writes instead."""
    is_edited: bool
    """Whether the main graph differs from the file's."""
    is_region: bool
    keep: frozenset[TensorId]
    unreliable: dict[TensorId, str]
    """The tensors whose memory will not hold their value after a run, each with the reason."""
