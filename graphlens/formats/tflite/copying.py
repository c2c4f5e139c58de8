"""Copies a flatbuffer table with all that it refers to.

A flatbuffer does not say which of its fields are offsets, so each kind of table that is copied has a Layout here.
"""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from flatbuffers import Builder

from .dialects import Dialect
from .flatbuffer import OFFSET_SIZE, Table

Layout = tuple[Any, ...]
"""For each field: a scalar's width, a Vector, a table's Layout, a list holding the Layout of a vector's tables, or
a union's Layouts by tag."""


class Vector(NamedTuple):
    """In a Layout, a vector of scalars of this many bytes each."""

    width: int


class UnknownFieldError(Exception):
    """A table has a field that its Layout lacks. It might be an offset, so the table cannot be copied safely."""


_STRING = object()
_INTS = Vector(4)
_SPARSE_INDICES = {1: (_INTS,), 2: (Vector(2),), 3: (Vector(1),)}
_SPARSITY = (_INTS, _INTS, [(1, 4, 1, _SPARSE_INDICES, 1, _SPARSE_INDICES)])
_BLOCKWISE = (4, 4, 4, _INTS)
_DETAILS = {b"TFL3": {1: (Vector(1),), 2: _BLOCKWISE}, b"CIR0": {1: (Vector(1),), 2: (4,), 3: _BLOCKWISE}}

KEY: Layout = (_STRING, 4)
SIGNATURE: Layout = ([KEY], [KEY], _STRING, _STRING, 4)


def tensor_layout(dialect: Dialect) -> Layout:
    """The Layout of the Tensor table in this dialect's schema."""
    quantization = (Vector(4), Vector(4), Vector(4), Vector(8), 1, _DETAILS[dialect.identifier], 4)
    storage = struct.calcsize(dialect.storage_code)
    return _INTS, 1, 4, _STRING, quantization, 1, _SPARSITY, _INTS, 1, [(_INTS, 1, 1)], storage


def renamed_copy(table: Table, layout: Layout, field: int, name: bytes) -> bytes:
    """A flatbuffer whose root is a copy of `table`, with `name` in the string field `field`."""
    builder = Builder()
    builder.Finish(_copy(builder, table, layout, {field: builder.CreateString(name)}))
    return bytes(builder.Output())


def _copy(builder: Builder, table: Table, layout: Layout | None, given: dict[int, int]) -> int:
    """Write the table and return the builder's offset of it. `given` has the offsets of fields that are replaced."""
    if layout is None or any(table.fields[len(layout) :]):
        raise UnknownFieldError
    present = {field: kind for field, kind in enumerate(layout) if table.address(field) and field not in given}
    parts = {field: _part(builder, table, field, kind) for field, kind in present.items() if not isinstance(kind, int)}
    builder.StartObject(len(layout))
    for field, part in (parts | given).items():
        builder.PrependUOffsetTRelativeSlot(field, part, 0)
    for field in sorted(present.keys() - parts.keys()):
        if present[field] == 1:
            builder.PrependUint8Slot(field, table.number(field, "B"), None)
        else:
            builder.PrependUint32Slot(field, table.number(field, "I"), None)
    return builder.EndObject()


def _part(builder: Builder, table: Table, field: int, kind: Any) -> int:
    """Write what an offset field leads to, and return the builder's offset of it."""
    if kind is _STRING:
        return builder.CreateString(table.string(field))
    if isinstance(kind, Vector):
        data = table.reader.read(*table.extent(field, kind.width))
        builder.StartVector(kind.width, len(data) // kind.width, kind.width)
        for byte in reversed(data):
            builder.PrependUint8(byte)
        return builder.EndVector()
    if isinstance(kind, list):
        items = [_copy(builder, item, kind[0], {}) for item in table.tables(field)]
        builder.StartVector(OFFSET_SIZE, len(items), OFFSET_SIZE)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    layout = kind.get(table.number(field - 1, "B")) if isinstance(kind, dict) else kind
    return _copy(builder, Table(table.reader, table.address(field)), layout, {})
