"""What the MXNet worker is given: one flat list of nodes, since MXNet cannot run a saved partition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Tuple

if TYPE_CHECKING:
    from ...execution.protocol import TensorId
    from ...values.tensor_file import TensorLocation

NodeEntry = Tuple[int, int]
"""A place in the flat list, and a slot."""


class Program(NamedTuple):
    nodes: list[dict[str, Any]]
    """As the symbol's JSON has them, producers first."""
    origins: list[tuple[int, str]]
    """The id and title of the node that each one stands for."""
    attrs: dict[str, Any]
    numpy_shapes: bool
    wanted: list[tuple[TensorId, NodeEntry]]
    random: list[int]
    """The places of the nodes that draw random numbers."""
    skipped: list[tuple[int, str]]
    """The subgraphs that stay closed, and why."""
    feeds: dict[int, TensorId]
    weights_file: str
    weights: dict[int, tuple[TensorLocation, str]]
    """By place: where a weight is in that file, and its storage type."""
