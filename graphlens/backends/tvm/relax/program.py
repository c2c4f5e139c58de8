"""What the worker is given for a Relax module."""

from __future__ import annotations

from typing import NamedTuple

from ....execution.protocol import TensorId


class Probe(NamedTuple):
    """A tensor to report, and the indices that lead to it in a tuple."""

    tensor: TensorId
    path: tuple[int, ...]
    dtype: str | None


class Block(NamedTuple):
    """One graph: a function's body, or a branch."""

    is_called: bool
    """False for a branch, and for the main graph."""
    probes: dict[tuple[str, int | None], list[Probe]]
    """By the part and the binding of their site, as formats/relax/read.py has them."""
    bodies: dict[int, tuple[int, ...]]
    """By binding, the graphs of an If's branches or of a local function."""


class Program(NamedTuple):
    module: str | bytes
    """The JSON's path or content."""
    release: str
    """The release of TVM that saved it, such as "0.27"."""
    entry: str
    functions: dict[str, int]
    """The graph of each function that `entry` calls."""
    blocks: list[Block]
    inputs: list[TensorId]
    """The entry's parameters, with tuples spread out. Those without a feed are weights that the module holds."""
