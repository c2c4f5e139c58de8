"""Between a quantised tensor's stored integers and the real numbers that they stand for."""

from __future__ import annotations

import numpy as np

from ..graph.records import Quantization
from ..graph.types import Value


def dequantize(value: Value, quantization: Quantization | None) -> Value:
    """The real numbers as float32. A value that is not quantised by a known scale comes back as it is."""
    if not quantization or not quantization.scale:
        return value
    scale, zero_point = _broadcast(quantization, value.ndim)
    return np.asarray((value.astype(np.float64) - zero_point) * scale, np.float32)


def quantize(value: np.ndarray, quantization: Quantization, dtype: np.dtype) -> np.ndarray:
    scale, zero_point = _broadcast(quantization, value.ndim)
    steps = np.round(value / scale.astype(np.float32)) + zero_point
    return np.asarray(np.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)


def _broadcast(quantization: Quantization, rank: int) -> tuple[np.ndarray, np.ndarray]:
    scale, zero_point, axis = quantization
    # Some converters keep the weight's axis on a one-dimensional bias.
    shape = [-1 if place == min(axis, rank - 1) else 1 for place in range(rank)]
    return np.reshape(scale, shape), np.reshape(zero_point or (0,), shape)
