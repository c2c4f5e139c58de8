"""The messages between the kernel and a worker. They travel as pickles over the worker's standard streams.

The kernel sends one `Task` per run. The worker answers with any number of reports, and then with one ending.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Tuple, Union

if TYPE_CHECKING:
    from ..graph.records import Type
    from ..values.tensor_file import TensorLocation

TensorId = Tuple[int, int]

Candidate = Union[str, bytes]
"""A model to try loading: the path of its file, or its bytes."""

GREETING = b"graphlens worker\n"
"""Ends whatever the interpreter printed while it started. Only pickles follow."""


class Task(NamedTuple):
    """One run of a program. The `Procedure` that it was made from has the types of the program and the options."""

    function: str
    """The worker's function to call, as `module:name`."""
    slot: int | None
    """Where the worker keeps the program for later runs, if it is to."""
    other_slots: list[int]
    """Those whose programs are still wanted."""
    program: object
    """What the backend's `prepare` made, or None to use the program that is in the slot."""
    options: object
    feeds: dict[TensorId, TensorLocation]
    """The values of the inputs and of the overridden tensors."""
    seed: int
    folder: str
    """Holds the run's tensor file. Anything else that the worker writes there is deleted after the run."""
    disk: int
    """The size in bytes that the tensor file may reach."""
    loop_disk: int
    """How many of those bytes the iterations of loops may take."""


class Computed(NamedTuple):
    """One value of a tensor. `context` tells its occurrences apart, like "iteration 2"."""

    tensor: TensorId
    location: TensorLocation
    context: str


class Unavailable(NamedTuple):
    tensor: TensorId
    reason: str


class Skipped(NamedTuple):
    """The reason for all tensors of a graph, and of those nested in it, that get no report of their own."""

    graph: int
    reason: str


class Failed(NamedTuple):
    node: int
    message: str


class Note(NamedTuple):
    """Something to know before trusting the values: of one tensor or, with none, of the run."""

    text: str
    tensor: TensorId | None


class Identified(NamedTuple):
    """The runtime's name and version."""

    runtime: str


class Finished(NamedTuple):
    """The run is over. `answer` is whatever the backend's worker returned."""

    answer: object


class Profile(NamedTuple):
    """The answer of a profiler's worker."""

    seconds: dict[int, float]
    """By node of the main graph. A node that was fused into another has no entry."""
    types: dict[TensorId, Type]
    """The dtype and shape of each tensor that it saw."""
    runtime: str = ""
    is_on_generated_inputs: bool = False


class Refused(NamedTuple):
    """The runtime will not run the model at all."""

    message: str


class NotInstalled(NamedTuple):
    message: str


class DiskLimitReached(NamedTuple):
    limit: int


class DiskFull(NamedTuple):
    message: str


Report = Union[Computed, Unavailable, Skipped, Failed, Note, Identified]
Ending = Union[Finished, Refused, NotInstalled, DiskLimitReached, DiskFull]
ENDINGS = (Finished, Refused, NotInstalled, DiskLimitReached, DiskFull)
