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
    table_at: int
    """Its offset in the file."""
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
    operators_at: int
    outputs_at: int
    """The offsets in the file of the two lists' first items, or 0 for a list that is absent."""
    tensors: dict[int, tuple[TensorId, str | None]]
    """The tensor and dtype at each index that can be read."""
    variables: list[int]
    is_replayable: bool
    """Calling it again must give the same values."""


class Program(NamedTuple):
    model: str
    operator_codes: list[tuple[int, str, int, int]]
    """Each one's offset in the file, name, number and version."""
    graphs: list[Subgraph]
    feeds: dict[int, TensorId]
    keep: frozenset[TensorId]
    unreliable: dict[TensorId, str]
    """The tensors whose memory will not hold their value after a run, each with the reason."""
