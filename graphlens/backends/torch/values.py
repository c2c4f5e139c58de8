"""Between torch's tensors and the bytes of weights, inputs and results."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ...formats.pytorch.calls import Weight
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


class Weights:
    """The archive's bytes for one run. Changes to them reach neither the file nor the next run."""

    def __init__(self, archive: str | bytes) -> None:
        is_path = isinstance(archive, str)
        self._data = np.memmap(archive, "uint8", "c") if is_path else np.frombuffer(bytearray(archive), "uint8")  # type: ignore[arg-type]

    def tensor(self, weight: Weight) -> torch.Tensor:
        dtype = getattr(torch, weight.dtype)
        if 0 in weight.shape:
            return torch.empty(weight.shape, dtype=dtype)
        data = self._data[weight.offset : weight.offset + weight.length - weight.length % dtype.itemsize]
        flat = np.require(data.view(storage_dtype(weight.dtype)), requirements="A")
        return from_array(flat, weight.dtype).as_strided(weight.shape, weight.strides, weight.start)
