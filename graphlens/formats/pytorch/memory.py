"""Following which tensors of a program share memory, and what has been written to it, while its nodes are read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ...graph.records import TensorId
from .calls import Alias


class Write(NamedTuple):
    """A node has changed its input in slot `operand`."""

    node: int
    operand: int


@dataclass(eq=False)
class _Storage:
    writes: list[Write] = field(default_factory=list)


class Memory:
    """Tensors that may share memory count as sharing it: whether `reshape` copies is known only when it runs."""

    def __init__(self) -> None:
        self.aliases: dict[TensorId, Alias] = {}
        """For each tensor that has no memory of its own, the tensor that it got its memory from."""
        self._storages: dict[TensorId, _Storage] = {}
        self._seen: dict[TensorId, int] = {}
        """How many of the writes to its storage a tensor's value includes."""

    def allocate(self, ref: TensorId) -> None:
        self._storages[ref], self._seen[ref] = _Storage(), 0

    def share(self, ref: TensorId, alias: Alias) -> None:
        """Add a tensor that lies in another's memory, and has every write so far."""
        storage = self._storages[ref] = self._storages[alias.source]
        self.aliases[ref], self._seen[ref] = alias, len(storage.writes)

    def share_as_of(self, ref: TensorId, source: TensorId, write: Write) -> None:
        """Add the tensor that `source` became by `write`, which may no longer be the last."""
        self.share(ref, Alias(source, "same"))
        self._seen[ref] = self._storages[ref].writes.index(write) + 1

    def write(self, ref: TensorId, write: Write) -> None:
        self._storages[ref].writes.append(write)

    def missed(self, ref: TensorId) -> list[Write]:
        """The writes to a tensor's memory since its value was taken."""
        return self._storages[ref].writes[self._seen[ref] :]

    def is_shared(self, first: TensorId, second: TensorId) -> bool:
        return self._storages[first] is self._storages[second]

    @contextmanager
    def subgraph(self, operands: dict[int, TensorId], written: set[int]) -> Iterator[None]:
        """Read a subgraph. Its writes to the owner's `operands` are then forgotten, and noted in `written`."""
        before = {slot: len(self._storages[ref].writes) for slot, ref in operands.items()}
        yield
        written.update(slot for slot, ref in operands.items() if len(self._storages[ref].writes) > before[slot])
        for slot, ref in operands.items():
            del self._storages[ref].writes[before[slot] :]

    def path(self, ref: TensorId) -> list[TensorId]:
        """The tensor, the one that it got its memory from, and so on, up to the one that owns the memory."""
        path = [ref]
        while path[-1] in self.aliases:
            path.append(self.aliases[path[-1]].source)
        return path
