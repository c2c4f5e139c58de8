"""TVM's file of named arrays, which holds weights and debug dumps alike."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

from ...files.content import Content, Span
from ..params import Cursor, DenseArray, packed_names

MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_ARRAY_MAGIC = 0xDD5E40F096B4A13F
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_FLOAT8 = {10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}


class StoredArray(NamedTuple):
    """One array of a params file, which is read only when asked for."""

    block: DenseArray
    record: Span
    """The data with its header."""


def numpy_spelling(dtype: str) -> str:
    return "bool" if dtype in ("uint1", "bool8") else dtype


def read_params(content: Content) -> tuple[list[str], list[StoredArray]]:
    """Returns the names and the arrays of a params file without reading their data. Damage raises ValueError."""
    with content.open() as stream:
        cursor = Cursor(stream, content.size)
        if cursor.unpack("8sQ")[0] != MAGIC:
            raise ValueError("it does not start like a TVM params file")
        names = cursor.names()
        if cursor.count() != len(names):
            raise ValueError("it has more or fewer names than arrays")
        return names, [_next_array(content, stream) for _ in names]


def read_array(content: Content) -> DenseArray:
    """One array with its header, as a Relax module holds a constant. Damage raises ValueError."""
    with content.open() as stream:
        return _next_array(content, stream).block


def _next_array(content: Content, stream: BinaryIO) -> StoredArray:
    cursor, start = Cursor(stream, content.size), stream.tell()
    magic, _, _, _, rank, kind, bits, lanes = cursor.unpack("QQiiiBBH")
    if magic != _ARRAY_MAGIC:
        raise ValueError(f"there is no array at byte {start:,}")
    dtype = _FLOAT8.get(kind) or f"{_KINDS.get(kind, 'custom')}{bits}"
    shape, length = cursor.numbers("q", rank), cursor.number("q")
    data = Span(content, cursor.skip(length), length)
    block = DenseArray(numpy_spelling(dtype + (f"x{lanes}" if lanes != 1 else "")), shape, data)
    return StoredArray(block, Span(content, start, stream.tell() - start))


def write_params(arrays: Mapping[str, StoredArray]) -> Iterator[bytes]:
    """Yields the bytes of a params file that holds these arrays."""
    yield MAGIC + bytes(8)
    yield from packed_names(arrays)
    yield struct.pack("<Q", len(arrays))
    for stored in arrays.values():
        yield from stored.record.chunks()
