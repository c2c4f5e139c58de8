"""What a node of a program does, as plain data. The torch worker imports this too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Iterator, Literal, NamedTuple

MUTATED = "Mutated"
"""The operator of a node that graphlens adds: its first input, as an in-place change of shared memory has left it."""
GUARD = "Guard"
"""The operator of a node in a trace where Python read a value. It refuses a run that has another value there."""


@dataclass(frozen=True)
class Operand:
    """An argument that is the node's input in this slot."""

    slot: int


@dataclass(frozen=True)
class Subgraph:
    """An argument that is one of the network's graphs."""

    id: int


@dataclass(frozen=True)
class TorchConstant:
    """An argument that is a dtype, layout or memory format, such as `torch.float32`, or a device."""

    name: str
    is_device: bool = False


@dataclass(frozen=True)
class Unsupported:
    """An argument that only torch can rebuild, such as a pickled object."""

    kind: str


class Call(NamedTuple):
    """A node's arguments. They are plain values, the records above, and lists of those."""

    args: list[Any]
    kwargs: dict[str, Any]


class Alias(NamedTuple):
    """How a tensor comes to lie in the memory of `source`."""

    source: tuple[int, int]
    kind: Literal["same", "view", "subgraph"]
    """It has the same elements, or its node makes a view of `source`, or a subgraph lies between the two."""


class Layout(NamedTuple):
    """How a tensor lay in memory when the program was exported. `strides` and `start` count elements."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int

    @property
    def extent(self) -> int:
        """How many elements lie from its first to its last."""
        return 1 + sum(max(size - 1, 0) * stride for size, stride in zip(self.shape, self.strides))


class Weight(NamedTuple):
    """A strided view of `length` bytes at `offset` in the archive. `strides` and `start` count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start: int
    offset: int
    length: int
    archive: int = 0
    """Which of the files it lies in. Traces of one module share its weights."""


def leaves(value: Any) -> Iterator[Any]:
    """The items of nested lists and tuples, in order."""
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item)
    else:
        yield value
