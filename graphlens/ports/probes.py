"""Further inputs, made from the user's, for experiments that those cannot decide."""

from __future__ import annotations

import numpy as np

from ..graph.types import Value
from .similarity import is_numeric


def varied(value: Value, random: np.random.Generator) -> Value:
    """Another value that is likely to be as valid as this one: of its type and range, but told from it if possible."""
    if not is_numeric(value) or not value.size:
        return value
    if "float" in value.dtype.name:
        shuffled = random.permutation(value.ravel()).reshape(value.shape)
        # Zeros, as in an empty cache, would stay zeros when scaled.
        spread = random.uniform(0.5, 1, value.shape) * (shuffled if value.any() else 1)
        return np.asarray(spread).astype(value.dtype)
    if value.size > 1 and value.min() >= 0 and value.max() <= 1:  # A mask, or segments. It may be all ones.
        return random.permutation(np.arange(value.size) % 2).reshape(value.shape).astype(value.dtype)
    return random.permutation(value.ravel()).reshape(value.shape)


def narrowest(values: list[np.ndarray]) -> np.ndarray:
    """Of some inputs, the one that is likeliest to be valid in place of any other: token ids are no valid segments."""
    return min(values, key=lambda value: np.abs(value.astype(float)).max(initial=0))
