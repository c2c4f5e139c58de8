"""Decodes the data of stored tensors."""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from ...graph.types import is_array_type, numpy_dtype
from ..packing import BITS, stored_size, unpacked
from .flatbuffer import Reader, Table
from .schema import TENSOR_SPARSITY, ModelFile, StoredTensor

_INDEX_DTYPES = {1: "<i4", 2: "<u2", 3: "u1"}
_MAX_ELEMENTS_PER_STORED = 4096
_BAD_LAYOUT = "its sparse layout is damaged"


def decode(file: ModelFile, tensor: StoredTensor) -> np.ndarray:
    """The tensor as a dense array of its own, with strings as bytes objects.

    Raises ValueError, with the reason, if the data cannot be decoded exactly.
    """
    if tensor.stored_otherwise:
        raise ValueError(file.dialect.other_storage)
    if tensor.dtype is None or not is_array_type(tensor.dtype):
        raise ValueError(f"its type, {tensor.dtype or 'a new one'}, has no decoder")
    if min(tensor.shape, default=0) < 0:
        raise ValueError("its shape is not known")
    data = file.content.read(*tensor.data)
    with file.content.open() as stream:
        if sparsity := Table(Reader(stream, file.content.size), tensor.pointer).table(TENSOR_SPARSITY):
            places = _sparse_coordinates(sparsity, tensor.shape, len(data))
            values = _elements(data, tensor.dtype, len(places[0]))
            dense = np.zeros(tensor.shape, values.dtype)
            dense[places] = values
            return dense
    return _elements(data, tensor.dtype, math.prod(tensor.shape)).reshape(tensor.shape)


def _elements(data: bytes, dtype: str, count: int) -> np.ndarray:
    """A flat array of `count` elements. Types narrower than a byte are unpacked."""
    if dtype == "object":
        return _strings(data, count)
    if len(data) != (needed := stored_size(numpy_dtype(dtype), count)):
        raise ValueError(f"it has {len(data):,} bytes where its type and shape need {needed:,}")
    raw: np.ndarray = np.frombuffer(data, np.uint8)
    if dtype in BITS:
        raw = unpacked(raw, BITS[dtype], count)
    return raw != 0 if dtype == "bool" else raw.view(numpy_dtype(dtype)).copy()


def _strings(data: bytes, count: int) -> np.ndarray:
    """The strings in a buffer that holds their count, the offset of each and of the end, and then their bytes."""
    if not count:
        return np.empty(0, object)
    stored, *offsets = np.frombuffer(data, "<i4", count + 2).tolist()
    if stored != count or offsets != sorted(offsets) or offsets[0] < 4 * (count + 2) or offsets[-1] > len(data):
        raise ValueError("its table of strings is damaged")
    return np.array([data[start:end] for start, end in pairwise(offsets)], object)


def _sparse_coordinates(sparsity: Table, shape: tuple[int, ...], size: int) -> tuple[np.ndarray, ...]:
    """The coordinates of a sparse tensor's stored elements.

    They are the leaves of a tree with a level for each axis and then for each axis of a block, in traversal order.
    A level is dense, or compressed like the rows of a CSR matrix.
    """
    order, blocked_axes, levels = sparsity.numbers(0, "i"), sparsity.numbers(1, "i"), sparsity.tables(2)
    rank, limit = len(shape), (size + 256) * _MAX_ELEMENTS_PER_STORED
    if not rank or sorted(order) != list(range(rank + len(blocked_axes))) or len(levels) != len(order):
        raise ValueError(_BAD_LAYOUT)
    if math.prod(shape) > limit:
        raise ValueError("it is too sparse to be filled in")
    columns: dict[int, np.ndarray] = {}
    count = 1
    for axis, level in zip(order, levels, strict=True):
        if level.number(0, "b"):
            segments, indices = _index_vector(level, 2), _index_vector(level, 4)
            children = np.diff(segments)
            if len(children) != count or segments[0] or segments[-1] != len(indices):
                raise ValueError(_BAD_LAYOUT)
        else:
            width = level.number(1, "i")
            if not 0 < count * width <= math.prod(shape) and count:
                raise ValueError(_BAD_LAYOUT)
            children, indices = np.full(count, width), np.arange(count * width) % max(width, 1)
        columns = {outer: np.repeat(column, children) for outer, column in columns.items()} | {axis: indices}
        count = len(indices)
    for block, axis in enumerate(blocked_axes, rank):
        columns[axis] = columns[axis] * levels[order.index(block)].number(1, "i") + columns[block]
    if any(columns[axis].min(initial=0) < 0 for axis in range(rank)):
        raise ValueError(_BAD_LAYOUT)
    return tuple(columns[axis] for axis in range(rank))


def _index_vector(level: Table, tag_field: int) -> np.ndarray:
    dtype, holder = _INDEX_DTYPES.get(level.number(tag_field, "B")), level.table(tag_field + 1)
    if dtype is None or holder is None:
        raise ValueError(_BAD_LAYOUT)
    return np.frombuffer(level.reader.read(*holder.extent(0, np.dtype(dtype).itemsize)), dtype).astype(np.int64)
