"""The ways in which a converter may arrange the same numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice, permutations
from typing import Literal

import numpy as np

Freedom = Literal["port", "inner", "reshaped", "loose"]
"""What may differ, cumulatively: the channels' place, blocks of channels, the shape, the axes' order."""

_MAX_PERMUTED = 4
_BLOCKS = (8, 16)  # onnxruntime's NCHWc, with AVX2 and AVX-512.


def layouts(a: np.ndarray, shape: tuple[int, ...], freedom: Freedom) -> Iterator[tuple[str, np.ndarray]]:
    """Each way to see `a` in another shape, with a note. Its own layout comes first, if it has that shape."""
    loose = freedom in ("reshaped", "loose")
    if a.shape == shape:
        yield "", a
    if a.ndim >= (2 if loose else 4) and (loose or a.shape != shape):
        first = min(1, a.ndim - 2)
        for note, axes in {"channels last in b": (first, -1), "channels first in b": (-1, first)}.items():
            if (moved := np.moveaxis(a, *axes)).shape == shape:
                yield "transposed in b" if a.ndim == 2 else note, moved
    if loose and a.shape != shape and a.size == math.prod(shape):
        yield "reshaped in b", a.reshape(shape)


def rare_layouts(a: np.ndarray, b: np.ndarray, freedom: Freedom) -> Iterator[tuple[str, np.ndarray]]:
    """Those that are worth trying only if none of the usual ones fits."""
    if freedom != "port":
        yield from _blocked_layouts(a, b)
    mine, theirs = a.squeeze(), b.squeeze()
    rank = max(mine.ndim, theirs.ndim)
    if freedom != "loose" or a.size != b.size or rank > _MAX_PERMUTED:
        return
    for order in islice(permutations(range(rank)), 1, None):
        if mine.ndim < rank:  # Such as an LSTM's result, whose directions are an axis of their own in ONNX.
            moved = mine.reshape(theirs.transpose(order).shape).transpose(np.argsort(order))
        elif (moved := mine.transpose(order)).shape != theirs.shape and theirs.ndim == rank:
            continue
        yield "transposed in b", moved.reshape(b.shape)


def _blocked_layouts(a: np.ndarray, b: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """A blocked tensor claims the shape [N, C, H, W], with C padded, and holds [N, C / block, H, W, block]."""
    if a.ndim != 4 or b.ndim != 4 or (a.shape[0], *a.shape[2:]) != (b.shape[0], *b.shape[2:]) or not a.size:
        return
    mine, theirs = a.shape[1], b.shape[1]
    for block in _BLOCKS:
        if theirs % block == 0 and 0 <= theirs - mine < block:
            padded = np.concatenate([a, _unblocked(b, block)[:, mine:]], 1)  # The padding may hold anything.
            blocks = padded.reshape(b.shape[0], -1, block, *b.shape[2:])
            yield f"in blocks of {block} channels in b", np.moveaxis(blocks, 2, -1).reshape(b.shape)
        if mine % block == 0 and 0 <= mine - theirs < block:
            yield f"in blocks of {block} channels in a", _unblocked(a, block)[:, :theirs]


def _unblocked(array: np.ndarray, block: int) -> np.ndarray:
    return np.moveaxis(array.reshape(array.shape[0], -1, *array.shape[2:], block), -1, 2).reshape(array.shape)
