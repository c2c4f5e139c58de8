"""Reading a flatbuffer from a stream, trusting none of its offsets and counts.

The classes that flatc generates need the whole file in memory or mapped, and check nothing.
"""

from __future__ import annotations

import struct
from typing import Any, BinaryIO, NamedTuple

OFFSET_SIZE = 4
_READS_PER_BYTE = 8
_EXTRA_READ_BYTES = 1 << 20


class Extent(NamedTuple):
    """A range of bytes in the file."""

    offset: int
    length: int


class Reader:
    """Reads little-endian numbers and bytes at file offsets.

    It raises ValueError for a range outside the file, and once it has read several times as much as the file holds.
    """

    def __init__(self, stream: BinaryIO, size: int) -> None:
        self._stream, self._size = stream, size
        # Parts may be shared, so a small file can describe an enormous tree.
        self._budget = _READS_PER_BYTE * size + _EXTRA_READ_BYTES
        self._vtables: dict[int, tuple[int, ...]] = {}
        self.parsed_end = 0
        """The end of the furthest part that has been seen."""

    def require(self, offset: int, length: int) -> Extent:
        """Check that a range lies in the file, without reading it."""
        if offset < 0 or length < 0 or offset + length > self._size:
            raise ValueError(f"it has {self._size:,} bytes, but refers to {length:,} at byte {offset:,}")
        self.parsed_end = max(self.parsed_end, offset + length)
        return Extent(offset, length)

    def read(self, offset: int, length: int) -> bytes:
        self.require(offset, length)
        self._budget -= length
        if self._budget < 0:
            raise ValueError("its parts refer to far more than it holds")
        self._stream.seek(offset)
        return self._stream.read(length)

    def numbers(self, code: str, offset: int, count: int) -> tuple[Any, ...]:
        return struct.unpack(f"<{count}{code}", self.read(offset, count * struct.calcsize(code)))

    def number(self, code: str, offset: int) -> Any:
        return self.numbers(code, offset, 1)[0]

    def follow(self, pointer: int) -> int:
        """The file offset to which the relative offset stored at `pointer` leads."""
        return pointer + self.number("I", pointer)

    def vtable(self, offset: int) -> tuple[int, ...]:
        """Each field's distance from the start of its table, or 0 for an absent field."""
        if offset not in self._vtables:
            self._vtables[offset] = self.numbers("H", offset + 4, self.number("H", offset) // 2 - 2)
        return self._vtables[offset]


class Table:
    """The table that the offset at `pointer` leads to. Fields go by their number in the schema."""

    def __init__(self, reader: Reader, pointer: int) -> None:
        self.reader, self.pointer = reader, pointer
        self.position = reader.follow(pointer)
        self.fields = reader.vtable(self.position - reader.number("i", self.position))

    def address(self, field: int) -> int:
        """Where the field is in the file, or 0 if it is absent."""
        return self.position + self.fields[field] if field < len(self.fields) and self.fields[field] else 0

    def number(self, field: int, code: str, default: int = 0) -> int:
        """A scalar field, read with the struct code `code`."""
        address = self.address(field)
        return self.reader.number(code, address) if address else default

    def extent(self, field: int, width: int = 1) -> Extent:
        """Where a vector's items are, without reading them."""
        if not (address := self.address(field)):
            return Extent(0, 0)
        start = self.reader.follow(address)
        return self.reader.require(start + OFFSET_SIZE, self.reader.number("I", start) * width)

    def string(self, field: int) -> bytes:
        return self.reader.read(*self.extent(field))

    def numbers(self, field: int, code: str) -> tuple[Any, ...]:
        """A vector of scalars, read with the struct code `code`. An absent vector is empty."""
        width = struct.calcsize(code)
        offset, length = self.extent(field, width)
        return self.reader.numbers(code, offset, length // width)

    def table(self, field: int) -> Table | None:
        address = self.address(field)
        return Table(self.reader, address) if address else None

    def tables(self, field: int) -> list[Table]:
        offset, length = self.extent(field, OFFSET_SIZE)
        return [Table(self.reader, pointer) for pointer in range(offset, offset + length, OFFSET_SIZE)]


def text(raw: bytes) -> str:
    """A stored string as text. Bytes that are not UTF-8 become backslash escapes."""
    return raw.decode(errors="backslashreplace")
