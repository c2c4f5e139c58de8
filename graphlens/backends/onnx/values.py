"""What a name can hold while a program runs."""

from __future__ import annotations

from typing import Any, Union

import numpy as np

from ...values.tensor_file import TensorFile, TensorLocation, size_of


class Value:
    """An array in its storage dtype, or a sequence, map or optional: in memory, or else in the run's tensor file."""

    def __init__(
        self, data: Any, dtype: str | None = None, container: str | None = None, location: TensorLocation | None = None
    ) -> None:
        self.data, self.location, self.container = data, location, container
        if location is not None:
            self.dtype, self.shape, self.size = location.get("dtype"), location.get("shape"), size_of(location)
        elif isinstance(data, np.ndarray):
            self.dtype, self.shape, self.size = dtype or data.dtype.name, list(data.shape), data.nbytes
        else:
            self.dtype, self.shape = None, None
            self.size = sum(getattr(item, "nbytes", 0) for item in data or ())

    def read(self, file: TensorFile) -> Any:
        return self.data if self.location is None else file.read(self.location)

    def numbers(self, file: TensorFile) -> Any:
        """As `read`, with bfloat16 as float32, so that it can be measured."""
        data = self.read(file)
        return np.asarray((data.astype(np.uint32) << 16).view(np.float32)) if self.dtype == "bfloat16" else data

    def in_memory(self, file: TensorFile) -> Value:
        return Value(self.read(file), self.dtype, self.container)

    def store(self, file: TensorFile) -> TensorLocation:
        """Move it to the file, if it is not there yet."""
        if self.location is None:
            self.location, self.data = file.write(self.data, self.dtype), None
        return self.location

    def declared_as(self, container: str) -> Value:
        return Value(self.data, self.dtype, container, self.location)


class Missing(Exception):
    """Stands in for a value that could not be computed. Raised, it applies to all outputs of the node."""

    def __init__(self, reason: str) -> None:
        self.reason = reason


Held = Union[Value, bytes, Missing]
"""Bytes are a constant, as a TensorProto without a name."""
