"""MXNet's file of arrays, in every layout that it has had."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from typing import BinaryIO, NamedTuple

import numpy as np

from ...files.content import Content, Span
from ...graph.types import numpy_dtype
from ..params import Cursor, DenseArray, packed_names

DTYPES = dict(enumerate((
    "float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool", "int16", "uint16", "uint32", "uint64",
    "bfloat16",
)))  # fmt: skip
MAX_DENSIFIED_BYTES = 2 << 30

_MAGIC = 0x112
_DENSE_ONLY, _WITH_STORAGE, _NUMPY_MODE = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_STORAGES = ("default", "row_sparse", "csr")
"""Each has as many index arrays as its number."""
_MAX_RANK = 32


class StoredArray(NamedTuple):
    """One dense or sparse array of a params file, which is read only when asked for."""

    shape: tuple[int, ...]
    storage: str
    blocks: tuple[DenseArray, ...]
    """The values, then the indices of a sparse array. An array that was never initialised has none."""
    record: Span
    """All of it, with its header."""

    @property
    def dtype(self) -> str:
        return self.blocks[0].dtype

    def array(self) -> np.ndarray:
        values, *indices = (block.array() for block in self.blocks)
        if not indices:
            return values
        if math.prod(self.shape) * values.itemsize > MAX_DENSIFIED_BYTES:
            raise ValueError(f"it is sparse, and would take more than {MAX_DENSIFIED_BYTES >> 30} GiB as an array")
        if any(index.dtype.kind != "i" or index.ndim != 1 or (index < 0).any() for index in indices):
            raise ValueError("its sparse indices are damaged")
        dense = np.zeros(self.shape, values.dtype)
        if values.size and self.storage == "row_sparse":
            dense[indices[0]] = values.reshape(len(indices[0]), *self.shape[1:])
        elif values.size:
            starts, columns = indices
            dense[np.searchsorted(starts, np.arange(len(values)), "right") - 1, columns] = values
        return dense


def read_params(content: Content) -> tuple[list[str], list[StoredArray]]:
    """Returns the names and the arrays of a params file without reading their data. Damage raises ValueError.

    A file that was saved from a list has no names.
    """
    with content.open() as stream:
        cursor = Cursor(stream, content.size)
        if cursor.unpack("QQ")[0] != _MAGIC:
            raise ValueError("it does not start like an MXNet params file")
        arrays = [_read_array(content, stream, cursor) for _ in range(cursor.count())]
        names = cursor.names()
    if names and len(names) != len(arrays):
        raise ValueError("it has more or fewer names than arrays")
    return names, arrays


def write_params(arrays: Mapping[str, StoredArray]) -> Iterator[bytes]:
    """Yields the bytes of a params file that holds these arrays."""
    yield struct.pack("<QQQ", _MAGIC, 0, len(arrays))
    for stored in arrays.values():
        yield from stored.record.chunks()
    yield from packed_names(arrays)


def _read_array(content: Content, stream: BinaryIO, cursor: Cursor) -> StoredArray:
    def read_shape(rank: int, code: str = "q") -> tuple[int, ...]:
        if rank > _MAX_RANK or min(dims := cursor.numbers(code, max(rank, 0)), default=0) < 0:
            raise ValueError(f"there is no shape at byte {stream.tell():,}")
        return dims

    def read_dtype() -> str:
        if (code := cursor.number("i")) not in DTYPES:
            raise ValueError(f"there is no dtype number {code}")
        return DTYPES[code]

    def block(dtype: str, shape: tuple[int, ...]) -> DenseArray:
        length = math.prod(shape) * numpy_dtype(dtype).itemsize
        return DenseArray(dtype, shape, Span(content, cursor.skip(length), length))

    start, layout = stream.tell(), cursor.number("I")
    storage = cursor.number("i") if layout in (_WITH_STORAGE, _NUMPY_MODE) else 0
    if not 0 <= storage < len(_STORAGES):
        raise ValueError(f"there is no storage type {storage}")
    packed_shape = read_shape(cursor.number("i")) if storage else None
    if layout in (_DENSE_ONLY, _WITH_STORAGE, _NUMPY_MODE):
        shape = read_shape(rank := cursor.number("i"))
    else:  # The oldest layout starts with its rank.
        shape = read_shape(rank := layout, "I")
    blocks: tuple[DenseArray, ...] = ()
    if rank > 0 or (rank == 0 and layout == _NUMPY_MODE):
        cursor.unpack("ii")  # The device.
        types = [(read_dtype(), shape if packed_shape is None else packed_shape)]
        types += [(read_dtype(), read_shape(cursor.number("i"))) for _ in range(storage)]
        blocks = tuple(block(*parts) for parts in types)
    return StoredArray(shape, _STORAGES[storage], blocks, Span(content, start, stream.tell() - start))
