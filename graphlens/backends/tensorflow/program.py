"""What the TensorFlow worker is given: a private copy of the graph, with its function calls inlined."""

from __future__ import annotations

from typing import NamedTuple

from ...execution.protocol import TensorId


class PlannedOperation(NamedTuple):
    """An operation of the copy. Its inputs name other operations by their key in `Program.operations`."""

    proto: bytes
    """A NodeDef without name and inputs."""
    inputs: list[tuple[int, int]]
    control_inputs: list[int]
    ops: set[str]
    """Its own op, and those in the functions that it calls."""
    overwrites: bool
    """One of those changes a tensor in place."""
    node: int
    name: str
    title: str
    context: str


class Fetch(NamedTuple):
    operation: int
    slot: int
    tensor: TensorId


class Unfetched(NamedTuple):
    tensor: TensorId
    reason: str
    is_computed: bool
    """TensorFlow computes the tensor there all the same, so its other occurrences are not all that it held."""


class Program(NamedTuple):
    shell: bytes
    """A GraphDef with the versions and the functions, and no nodes."""
    operations: dict[int, PlannedOperation]
    files: dict[str, str]
    """A SavedModel's files: the path of each, by its name in the folder."""
    setup: list[int]
    """The operations that restore variables and tables."""
    paths: dict[int, str]
    """The operations that are fed a file's name."""
    feeds: dict[int, TensorId]
    fetches: list[Fetch]
    unfetched: list[Unfetched]
    functions: list[int]
