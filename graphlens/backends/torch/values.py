"""Between torch's tensors and the bytes of weights, inputs and results."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch

from ...formats.pytorch.calls import Layout, Weight
from ...values.tensor_file import storage_dtype


def from_array(array: np.ndarray, dtype: str) -> torch.Tensor:
    """`array` holds the bits of `dtype`, in its storage dtype."""
    return torch.from_numpy(array).view(getattr(torch, dtype))


def to_array(value: Any) -> tuple[np.ndarray, str | None]:
    """An array in the storage dtype, and the name of the real one. It may share the tensor's memory."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value), None
    dtype = str(value.dtype).rpartition(".")[2]
    dense = value.detach().to_dense().resolve_conj().resolve_neg()
    if getattr(torch, storage_dtype(dtype)).itemsize != value.dtype.itemsize or value.is_quantized:
        raise TypeError(f"numpy has no type {dtype}")
    return dense.view(getattr(torch, storage_dtype(dtype))).numpy(), dtype


def allocated(layout: Layout, dtype: torch.dtype) -> torch.Tensor:
    """Zeros with exactly this layout."""
    return torch.zeros(layout.start + layout.extent, dtype=dtype).as_strided(layout.shape, layout.strides, layout.start)


def layout_of(tensor: torch.Tensor) -> Layout:
    return Layout(tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset()))


def laid_out(value: torch.Tensor, layout: Layout | None) -> torch.Tensor:
    """The value with the strides that the program was exported for, on which a later `view` may rely.

    If those do not fit its shape, or give two elements one place, only the order of the axes in memory is kept.
    """
    if layout is None or len(layout.shape) != value.dim() or layout == layout_of(value):
        return value
    if layout.shape == value.shape and not _overlaps(layout):
        return allocated(layout, value.dtype).copy_(value)
    order = list(range(value.dim()))
    moving = [axis for axis in order if layout.strides[axis]]  # An expanded axis keeps its place.
    for place, axis in zip(moving, sorted(moving, key=lambda axis: -layout.strides[axis])):
        order[place] = axis
    return torch.empty_permuted(value.shape, order, dtype=value.dtype).copy_(value)


def is_dense(layout: Layout) -> bool:
    """Whether its elements fill their memory from the start, with no gaps."""
    return not layout.start and layout.extent == math.prod(layout.shape) and not _overlaps(layout)


def _overlaps(layout: Layout) -> bool:
    extent = 1
    for stride, size in sorted(zip(layout.strides, layout.shape)):
        if size > 1 and stride < extent:
            return True
        extent += max(size - 1, 0) * stride
    return False


class Weights:
    """The archive's bytes for one run. Changes to them reach neither the file nor the next run."""

    def __init__(self, archive: str | bytes) -> None:
        is_path = isinstance(archive, str)
        self._data = np.memmap(archive, "uint8", "c") if is_path else np.frombuffer(bytearray(archive), "uint8")  # type: ignore[arg-type]
        self._storages: dict[tuple[int, str], torch.Tensor] = {}

    def tensor(self, weight: Weight) -> torch.Tensor:
        dtype = getattr(torch, weight.dtype)
        if 0 in weight.shape:
            return torch.empty(weight.shape, dtype=dtype)
        if (key := (weight.offset, weight.dtype)) not in self._storages:  # Bytes that are not aligned get copied.
            data = self._data[weight.offset : weight.offset + weight.length - weight.length % dtype.itemsize]
            self._storages[key] = from_array(
                np.require(data.view(storage_dtype(weight.dtype)), requirements="A"), weight.dtype
            )
        return self._storages[key].as_strided(weight.shape, weight.strides, weight.start)
