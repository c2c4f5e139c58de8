"""Protobuf's wire format, for the few jobs that must not parse a whole message. Workers use it too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5


class Field(NamedTuple):
    number: int
    delimited: bool
    start: int
    payload: int
    end: int


def fields(stream: BinaryIO, start: int, end: int, skip_short: bool = False) -> Iterator[Field]:
    """The fields of the message between two offsets. The last one may claim to reach beyond `end`.

    `skip_short` passes quickly over most fields of up to 127 bytes, of which a large graph has very many.
    """
    while start < end:
        stream.seek(start)
        head = stream.read(min(4096, end - start) if skip_short else 20)
        at = 0
        while skip_short and at + 1 < len(head) and head[at] & 0x87 == _DELIMITED and head[at + 1] < 128:
            at += 2 + head[at + 1]
        if at:
            start += at
            continue
        tag, at = _read_varint(head, 0)
        kind = tag & 7
        if kind == _DELIMITED:
            length, at = _read_varint(head, at)
        elif kind == _VARINT:
            length = _read_varint(head, at)[1] - at
        elif kind in (_FIXED32, _FIXED64):
            length = 4 if kind == _FIXED32 else 8
        else:
            raise ValueError(f"there is no protobuf field at byte {start:,}")
        yield Field(tag >> 3, kind == _DELIMITED, start, start + at, start + at + length)
        start += at + length


def encode(number: int, value: int | str | bytes) -> bytes:
    """One field. Encoded fields concatenate to a message, and so do messages of one type."""
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _DELIMITED) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    data = bytearray()
    while value > 127:
        data.append(value & 127 | 128)
        value >>= 7
    data.append(value)
    return bytes(data)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    for byte in data[at : at + 10]:
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
        shift += 7
    raise ValueError("it ends in the middle of a number")
