"""Comparing what a file declares with what a value is."""

from __future__ import annotations

from typing import Any

import numpy as np

from .records import Shape

Value = Any
"""A numpy array, a list of values (a sequence), a dict (a map) or None (an empty optional)."""


def numpy_dtype(name: str) -> np.dtype:
    if name not in np.sctypeDict:
        import ml_dtypes  # noqa: F401 (slow to import, and teaches numpy bfloat16, float8 and int4)
    return np.dtype(name)


def is_array_type(dtype: str | None) -> bool:
    """False for sequences, maps and optionals, which are spelled like `sequence<float32>`."""
    return dtype is not None and "<" not in dtype


def shapes_fit(a: Shape | None, b: Shape | None) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(
        x == y or not (isinstance(x, int) and isinstance(y, int)) for x, y in zip(a, b, strict=True)
    )


def types_fit(a: tuple[str | None, Shape | None], b: tuple[str | None, Shape | None]) -> bool:
    return (a[0] is None or b[0] is None or a[0] == b[0]) and shapes_fit(a[1], b[1])


def identical(a: np.ndarray, b: np.ndarray) -> bool:
    """Equal bit for bit: NaN equals itself, and 0.0 is not -0.0."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    return a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()
