"""Elements narrower than a byte, packed with the first in the lowest bits. Workers use it too."""

from __future__ import annotations

import numpy as np

BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4, "float6_e2m3fn": 6, "float6_e3m2fn": 6}


def stored_size(dtype: np.dtype, count: int) -> int:
    return (count * BITS.get(dtype.name, dtype.itemsize * 8) + 7) // 8


def unpacked(data: np.ndarray, width: int, count: int) -> np.ndarray:
    """A byte for each of the `count` elements in these bytes."""
    if 8 % width == 0:
        return ((data[:, None] >> np.arange(0, 8, width, dtype=np.uint8)) & ((1 << width) - 1)).ravel()[:count]
    bits = np.unpackbits(data, count=count * width, bitorder="little")
    return np.packbits(bits.reshape(count, width), axis=1, bitorder="little").ravel()


def packed(elements: np.ndarray, width: int) -> bytes:
    bits = np.unpackbits(elements.reshape(-1, 1), axis=1, count=width, bitorder="little")
    return np.packbits(bits, bitorder="little").tobytes()
