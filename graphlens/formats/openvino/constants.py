"""OpenVINO's element types, and how the .bin stores a constant of each.

Weights of `u1`, `u3` and `u6` become uint8, and those of `nf4` float32.
"""

from __future__ import annotations

import math
from itertools import pairwise

import numpy as np

from ...files.content import Span
from ...graph.types import numpy_dtype
from ..packing import BITS, unpacked
from ..params import DenseArray

_PORT_SPELLINGS = {"fp16": "f16", "fp32": "f32", "fp64": "f64", "bool": "boolean", "bin": "u1"}
_WIDENED = {"u1": 1, "u3": 3, "u6": 6, "nf4": 4}
"""The bits of the types that numpy lacks."""

DTYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **dict.fromkeys(("u1", "u3", "u6"), "uint8"),
    "nf4": "float32",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
    "f4e2m1": "float4_e2m1fn",
    "boolean": "bool",
    "string": "object",
}

# The sixteen numbers of NormalFloat4 (Dettmers et al., QLoRA, 2023).
_NF4 = np.array([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
    -0.09105003625154495, 0.0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
], np.float32)  # fmt: skip


def element_type(spelling: str) -> str:
    """A port's precision, such as `FP32`, in the spelling of a layer's `element_type`, such as `f32`."""
    return _PORT_SPELLINGS.get(spelling.lower(), spelling.lower())


def decode(type: str, shape: tuple[int, ...], data: Span) -> np.ndarray:
    """Return a constant's elements. Raises ValueError if the type is unknown, or the bytes are too few."""
    if type not in DTYPES:
        raise ValueError(f"graphlens does not know the element type {type!r}")
    count, dtype = math.prod(shape), DTYPES[type]
    if type == "string":
        return _strings(data.read(), count).reshape(shape)
    width = _WIDENED.get(type) or BITS.get(dtype) or numpy_dtype(dtype).itemsize * 8
    size = (count * width + 7) // 8
    if size > data.length:
        raise ValueError(f"{data.length:,} bytes are not {type} {list(shape)}")
    data = data._replace(length=size)
    if width >= 8:
        return DenseArray(dtype, shape, data).array()
    stored = np.frombuffer(data.read(), np.uint8)
    codes = np.unpackbits(stored, count=count) if type == "u1" else unpacked(stored, width, count)  # u1 starts high.
    return (_NF4[codes] if type == "nf4" else codes.view(numpy_dtype(dtype))).reshape(shape)


def _strings(data: bytes, count: int) -> np.ndarray:
    """They are stored as their count, the offset of each and of the end, and then their bytes."""
    start = 4 * (count + 2)
    if not count:
        return np.empty(0, object)
    if start > len(data) or int.from_bytes(data[:4], "little") != count:
        raise ValueError(f"its bytes do not hold {count:,} strings")
    offsets = (np.frombuffer(data, "<u4", count + 1, 4).astype(np.int64) + start).tolist()
    if offsets != sorted(offsets) or offsets[-1] > len(data):
        raise ValueError("the offsets of its strings are wrong")
    return np.array([_text(data[begin:end]) for begin, end in pairwise(offsets)], object)


def _text(data: bytes) -> str | bytes:
    """A tokenizer's vocabulary holds pieces of characters."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data
