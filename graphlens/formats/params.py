"""What TVM's and MXNet's files of named arrays have in common."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Collection, Iterator
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from ..errors import GraphLensError
from ..files.content import Content, Span
from ..graph.grouping import repeats
from ..graph.types import numpy_dtype
from .source import refuse_lfs_pointer

T = TypeVar("T")


class DenseArray(NamedTuple):
    """A dense array that is still in its file."""

    dtype: str
    shape: tuple[int, ...]
    data: Span

    def array(self) -> np.ndarray:
        try:
            dtype = numpy_dtype(self.dtype)
        except TypeError:
            raise ValueError(f"numpy has no type {self.dtype}") from None
        if self.data.length != math.prod(self.shape) * dtype.itemsize:
            raise ValueError(f"{self.data.length} bytes are not {self.dtype} {list(self.shape)}")
        return np.frombuffer(self.data.writable(), dtype).reshape(self.shape)


class Cursor:
    """Reads little-endian records. Each is checked against the bytes that are left, so no count sizes an allocation."""

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self._take(struct.calcsize(f"<{layout}")))

    def number(self, code: str) -> int:
        return self.unpack(code)[0]

    def numbers(self, code: str, count: int) -> tuple[int, ...]:
        self._require(count * struct.calcsize(code))
        return self.unpack(f"{count}{code}")

    def count(self) -> int:
        """A 64-bit count of items that take at least a byte each."""
        count = self.number("Q")
        self._require(count)
        return count

    def names(self) -> list[str]:
        return [self._take(self.count()).decode() for _ in range(self.count())]

    def skip(self, length: int) -> int:
        """Pass over some data, and return its offset."""
        self._require(length)
        return self._stream.seek(length, 1) - length

    def _take(self, length: int) -> bytes:
        self._require(length)
        return self._stream.read(length)

    def _require(self, length: int) -> None:
        if not 0 <= length <= self._size - self._stream.tell():
            raise ValueError(f"it ends too early, or a size near byte {self._stream.tell():,} is wrong")


def packed_names(names: Collection[str]) -> Iterator[bytes]:
    """The inverse of `Cursor.names`."""
    yield struct.pack("<Q", len(names))
    yield from (struct.pack("<Q", len(name)) + name for name in map(str.encode, names))


def read_weights(params: Content, read: Callable[[Content], tuple[list[str], list[T]]], title: str) -> dict[str, T]:
    """Returns a params file's arrays by name. Damage, or a missing or repeated name, raises GraphLensError."""
    refuse_lfs_pointer(params)
    try:
        names, arrays = read(params)
    except ValueError as error:
        raise GraphLensError(f"{params.label}: cannot be read as {title} weights: {error}.") from error
    if arrays and not names:
        raise GraphLensError(f"{params.label}: its arrays have no names. Save them as a dict, by variable name.")
    if repeated := repeats(names, str):
        raise GraphLensError(f"{params.label}: holds several arrays named {min(repeated)!r}. Save it again, with one.")
    return dict(zip(names, arrays, strict=True))
