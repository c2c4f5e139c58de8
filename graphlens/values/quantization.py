"""Between a quantised tensor's stored integers and the real numbers that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from ..errors import ValueUnavailable
from ..graph.network import Network
from ..graph.records import Quantization, TensorId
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


class Packing(NamedTuple):
    """A matrix of `rows` by `columns`, stored column by column with several numbers of `bits` bits in each byte."""

    bits: int
    rows: int
    columns: int


class Encoding(NamedTuple):
    """A quantisation whose parameters are tensors of the graph, as in ONNX: real = (stored - zero_point) * scale."""

    scales: tuple[TensorId, ...]
    """The scale is their product. With none, the tensor is quantised, but the graph does not tell how."""
    zero_point: TensorId | None = None
    axis: int = 0
    block: int = 0
    """How many neighbours along `axis` share a scale, if the scales have the tensor's own rank."""
    packing: Packing | None = None


Read = Callable[[TensorId], np.ndarray]


def real_values(
    network: Network, encodings: Mapping[TensorId, Encoding], ref: TensorId, held: Callable[[TensorId], list[Value]]
) -> list[Value]:
    """Each value that `held` gives for a tensor, as real numbers. Raises ValueUnavailable if they are not known."""
    quantization, encoding, values = network.slot(ref).quantization, encodings.get(ref), held(ref)
    if not (quantization or encoding):
        return values
    subject = f"{network.label}: {network.key(ref)!r}"
    if quantization and quantization.scale:
        return [dequantize(value, quantization) for value in values]
    if not (encoding and encoding.scales):
        raise ValueUnavailable(
            f"{subject} is not quantised by one scale per tensor or per channel, so only its raw value is known."
        )

    def parameter(index: int, source: TensorId) -> np.ndarray:
        found = held(source)  # In a loop, a computed scale has a value for each of the tensor's.
        if len(found) not in (1, len(values)):
            raise ValueError(f"{network.key(source)!r} has another number of values")
        return found[index % len(found)]

    try:
        return [_decode(value, encoding, partial(parameter, index)) for index, value in enumerate(values)]
    except (ValueError, IndexError, TypeError) as error:
        raise ValueUnavailable(f"{subject} does not fit its scale or zero point ({error}).") from error


def _decode(value: np.ndarray, encoding: Encoding, read: Read) -> np.ndarray:
    """The real numbers as float32. Raises ValueError if the parameters that `read` gives do not fit the value."""
    scale, zero_point = _parameters(encoding, read)
    if packing := encoding.packing:
        return _decode_packed(value, scale, zero_point, encoding.block, packing)

    def spread_out(parameter: np.ndarray) -> np.ndarray:
        if parameter.size == 1:
            return parameter.reshape(())
        axis = encoding.axis % max(value.ndim, 1)  # A bias keeps its weight's axis.
        if encoding.block:
            return parameter.take(np.arange(value.shape[axis]) // encoding.block, axis)
        return parameter.reshape(-1, *[1] * (value.ndim - axis - 1))

    shifted = value.astype(np.float32) - (0 if zero_point is None else spread_out(zero_point.astype(np.float32)))
    return np.asarray(shifted * spread_out(scale), np.float32).reshape(value.shape)


def resolved(encoding: Encoding, rank: int, read: Read) -> Quantization:
    """The encoding with its parameters filled in. One by blocks has no such form, so it gets no scale."""
    if encoding.block or not encoding.scales:
        return Quantization((), ())
    scale, zero_point = _parameters(encoding, read)
    zeros = () if zero_point is None else tuple(zero_point.astype(np.int64).ravel().tolist())
    return Quantization(tuple(scale.ravel().tolist()), zeros, encoding.axis % max(rank, 1))


def _parameters(encoding: Encoding, read: Read) -> tuple[np.ndarray, np.ndarray | None]:
    scale = np.asarray(reduce(np.multiply, (read(ref).astype(np.float32) for ref in encoding.scales)))
    return scale, read(encoding.zero_point) if encoding.zero_point else None


def _decode_packed(
    value: np.ndarray, scale: np.ndarray, zero_point: np.ndarray | None, block: int, packing: Packing
) -> np.ndarray:
    bits, rows, columns = packing

    def unpacked(array: np.ndarray) -> np.ndarray:
        """Row by row. Transposing the bytes is much faster than transposing the floats that they stand for."""
        by_row = np.ascontiguousarray(array.reshape(columns, -1).T)
        shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
        return ((by_row[:, None] >> shifts) & (2**bits - 1)).reshape(-1, columns)

    steps = unpacked(value).reshape(-1, block, columns).astype(np.float32)
    if zero_point is None:
        steps -= 2 ** (bits - 1)
    else:
        zeros = unpacked(zero_point) if zero_point.dtype == np.uint8 else zero_point.reshape(columns, -1).T
        steps -= np.ascontiguousarray(zeros[: len(steps), None], np.float32)
    steps *= np.ascontiguousarray(scale.reshape(columns, -1).T)[:, None]
    return steps.reshape(-1, columns)[:rows]
