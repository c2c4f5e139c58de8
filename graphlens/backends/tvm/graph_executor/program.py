"""What the TVM worker is given."""

from __future__ import annotations

from typing import NamedTuple

from ....execution.protocol import TensorId


class Program(NamedTuple):
    graph: str
    """The graph's JSON, with the tensors to keep as its outputs."""
    library: str
    params: str | None
    feeds: list[tuple[int, TensorId]]
    """Each input that gets a value, after its position."""
    outputs: list[tuple[TensorId, str | None]]
    """The tensor and dtype of each output of `graph`."""
