"""Values and their types, and whether two of either can be the same."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .records import Shape, Type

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


def types_fit(a: Type, b: Type) -> bool:
    return (a[0] is None or b[0] is None or a[0] == b[0]) and shapes_fit(a[1], b[1])


def spread(values: Iterable[Value]) -> list[Value]:
    """The values, with each sequence replaced by its items."""
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def array_bytes(array: np.ndarray) -> bytes | memoryview:
    """What to hash for an array's elements. Saved runs depend on it."""
    return ascii(array.tolist()).encode() if array.dtype == object else np.ravel(array).view(np.uint8).data


def identical(a: np.ndarray, b: np.ndarray) -> bool:
    """Equal bit for bit: NaN equals itself, and 0.0 is not -0.0."""
    if a.dtype != b.dtype or a.shape != b.shape:
        return False
    return a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()
