"""Reading little-endian records from a stream that may lie about its counts."""

from __future__ import annotations

import struct
from typing import Any, BinaryIO


class Cursor:
    """Every read is checked against the bytes that are left, so a count in a header never sizes an allocation."""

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

    def text(self) -> str:
        return self._take(self.count()).decode()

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
