"""The ways in which a converter may arrange the same numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

Freedom = Literal["port", "inner", "loose"]
"""What may differ: the channels' place, for a model's output; blocks of channels too; or any reshape as well."""

_BLOCKS = (8, 16)  # onnxruntime's NCHWc, with AVX2 and AVX-512.


def layouts(a: np.ndarray, shape: tuple[int, ...], freedom: Freedom) -> Iterator[tuple[str, np.ndarray]]:
    """Each way to see `a` in another shape, with a note. Its own layout comes first, if it has that shape."""
    loose = freedom == "loose"
    if a.shape == shape:
        yield "", a
    if a.ndim >= (2 if loose else 4) and (loose or a.shape != shape):
        first = min(1, a.ndim - 2)
        for note, axes in {"channels last in b": (first, -1), "channels first in b": (-1, first)}.items():
            if (moved := np.moveaxis(a, *axes)).shape == shape:
                yield "transposed in b" if a.ndim == 2 else note, moved
    if loose and a.shape != shape and a.size == math.prod(shape):
        yield "reshaped in b", a.reshape(shape)


def blocked_layouts(a: np.ndarray, shape: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """A blocked tensor claims the shape [N, C, H, W], with C padded, and holds [N, C / block, H, W, block]."""
    if a.ndim != 4 or len(shape) != 4 or (a.shape[0], *a.shape[2:]) != (shape[0], *shape[2:]) or not a.size:
        return
    for block in _BLOCKS:
        if shape[1] % block == 0 and 0 <= (padding := shape[1] - a.shape[1]) < block:
            blocks = np.pad(a, [(0, 0), (0, padding), (0, 0), (0, 0)]).reshape(shape[0], -1, block, *shape[2:])
            yield f"in blocks of {block} channels in b", np.moveaxis(blocks, 2, -1).reshape(shape)
        elif a.shape[1] % block == 0 and 0 < a.shape[1] - shape[1] < block:
            yield f"in blocks of {block} channels in a", _unblocked(a, block)[:, : shape[1]]
        if a.shape == shape and shape[1] % block == 0:
            yield f"in blocks of {block} channels in a", _unblocked(a, block)


def _unblocked(array: np.ndarray, block: int) -> np.ndarray:
    return np.moveaxis(array.reshape(array.shape[0], -1, *array.shape[2:], block), -1, 2).reshape(array.shape)
