"""Protobuf's wire format, for the few jobs that must not parse a whole message. Workers use it too."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_BLOCK = 1 << 14


class Field(NamedTuple):
    number: int
    delimited: bool
    start: int
    payload: int
    end: int


def fields(stream: BinaryIO, start: int, end: int, skip_up_to: int = 0) -> Iterator[Field]:
    """The fields of the message between two offsets. The last one may claim to reach beyond `end`.

    It passes quickly over most delimited fields of at most `skip_up_to` bytes, of which a large graph has very many.
    """
    while start < end:
        stream.seek(start)
        head = stream.read(min(_BLOCK, end - start) if skip_up_to else 20)
        if skip_up_to and (skipped := _short_fields(head, skip_up_to, end - start)):
            start += skipped
            continue
        tag, at = read_varint(head, 0)
        kind = tag & 7
        if kind == _DELIMITED:
            length, at = read_varint(head, at)
        elif kind == _VARINT:
            length = read_varint(head, at)[1] - at
        elif kind in (_FIXED32, _FIXED64):
            length = 4 if kind == _FIXED32 else 8
        else:
            raise ValueError(f"there is no protobuf field at byte {start:,}")
        yield Field(tag >> 3, kind == _DELIMITED, start, start + at, start + at + length)
        start += at + length


def _short_fields(data: bytes, longest: int, room: int) -> int:
    """How far the short delimited fields reach that start in `data`, and end within `room` bytes."""
    at, last = 0, len(data) - 2
    while at < last and data[at] & 0x87 == _DELIMITED:  # A tag of one byte, and then a length of one or two.
        length = data[at + 1]
        if length < 128:
            after = at + 2 + length
        else:
            length += (data[at + 2] - 1) << 7
            after = at + 3 + length
        if length > longest or length >= 1 << 14 or after > room:
            break
        at = after
    return at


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


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that starts at `at`, and where it ends."""
    value = shift = 0
    for byte in data[at : at + 10]:
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, at
        shift += 7
    raise ValueError("it ends in the middle of a number")
