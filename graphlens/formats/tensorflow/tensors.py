"""TensorFlow's dtypes, shapes and stored tensors as Python values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from ...graph.records import Shape
from ...graph.text import type_text
from ...graph.types import is_array_type, numpy_dtype

Proto = Any
"""One of TensorFlow's messages. TensorBoard ships them without type information."""

# By DataType number. The quantised types are plain integers, as their ranges travel in tensors of their own.
_DTYPES = dict(enumerate((
    "float32", "float64", "int32", "uint8", "int16", "int8", "object", "complex64", "int64", "bool", "int8", "uint8",
    "int32", "bfloat16", "int16", "uint16", "uint16", "complex128", "float16", "opaque<resource>", "opaque<variant>",
    "uint32", "uint64", "float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2fnuz",
    "int4", "uint4", "int2", "uint2", "float4_e2m1fn",
), start=1))  # fmt: skip
_REFERENCE_OFFSET = 100
# The field that lists a dtype's elements, and the dtype in which it holds their bits. Others use int_val.
_LISTS = {
    "float32": ("float_val", "float32"),
    "float64": ("double_val", "float64"),
    "float16": ("half_val", "uint16"),
    "bfloat16": ("half_val", "uint16"),
    "complex64": ("scomplex_val", "float32"),
    "complex128": ("dcomplex_val", "float64"),
    "int64": ("int64_val", "int64"),
    "uint32": ("uint32_val", "uint32"),
    "uint64": ("uint64_val", "uint64"),
    "bool": ("bool_val", "bool"),
}
_MAX_FILLED = 1 << 26
MAX_RANK = 64


def dtype_of(code: int) -> str | None:
    return _DTYPES.get(code) or _DTYPES.get(code - _REFERENCE_OFFSET)


def shape_of(shape: Proto) -> Shape | None:
    return None if shape.unknown_rank else tuple(dim.size if dim.size >= 0 else None for dim in shape.dim)


def array_of(tensor: Proto) -> np.ndarray:
    """Decodes a TensorProto into a new array. Raises ValueError if its data does not fit its type."""
    dtype, shape = dtype_of(tensor.dtype), [dim.size for dim in tensor.tensor_shape.dim]
    if dtype is None or not is_array_type(dtype) or min(shape, default=0) < 0 or len(shape) > MAX_RANK:
        raise ValueError(f"it is no array of a known type and size: {type_text(dtype, tuple(shape))}")
    count, content = math.prod(shape), tensor.tensor_content
    if content:
        flat = _unpacked_strings(content, count) if dtype == "object" else np.frombuffer(content, numpy_dtype(dtype))
        return flat.reshape(shape).copy()
    listed = _listed(tensor, dtype)
    if not len(listed) <= count <= len(listed) + _MAX_FILLED:
        raise ValueError(f"it lists {len(listed):,} values for {count:,} elements")
    # The last value stands for all that follow, and no value at all means zeros.
    flat = np.empty(count, listed.dtype)
    flat[: len(listed)] = listed
    flat[len(listed) :] = listed[-1] if len(listed) else b"" if dtype == "object" else 0
    return flat.reshape(shape)


def _listed(tensor: Proto, dtype: str) -> np.ndarray:
    if dtype == "object":
        return np.array(list(tensor.string_val), object)
    if dtype in _LISTS:
        field, bits = _LISTS[dtype]
        numbers = np.array(list(getattr(tensor, field)), "int32" if field == "half_val" else bits)
        return numbers.astype(bits).view(numpy_dtype(dtype))
    if dtype.startswith("float"):
        return np.frombuffer(tensor.float8_val, numpy_dtype(dtype))
    return np.array(list(tensor.int_val), np.int32).astype(numpy_dtype(dtype))


def _unpacked_strings(content: bytes, count: int) -> np.ndarray:
    """All the lengths come first, as varints, and then all the bytes."""
    lengths: list[int] = []
    at = length = shift = 0
    while len(lengths) < count and at < len(content) and shift < 35:
        length, shift = length | (content[at] & 127) << shift, shift + 7
        if content[at] < 128:
            lengths.append(length)
            length = shift = 0
        at += 1
    if len(lengths) < count or at + sum(lengths) != len(content):
        raise ValueError("the lengths of its strings do not add up")
    return np.array([content[at : (at := at + length)] for length in lengths], object)


def tensor_of(array: np.ndarray, code: int) -> Proto:
    """Encodes an array as a TensorProto whose DataType is `code`."""
    data = {"string_val": array.ravel().tolist()} if array.dtype == object else {"tensor_content": array.tobytes()}
    return TensorProto(dtype=code, tensor_shape={"dim": [{"size": size} for size in array.shape]}, **data)
