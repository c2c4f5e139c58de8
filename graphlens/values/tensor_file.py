"""An append-only file of values. The kernel and the workers both use it, so it needs numpy alone.

Writing a value gives its location, from which it can be read again.
"""

from __future__ import annotations

import json
import os
from typing import Any, TypedDict

import numpy as np

FILE_NAME = "values.bin"

_NATIVE = {"bool", "complex64", "complex128", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_MAPPED_FROM = 16 << 20


class TensorLocation(TypedDict, total=False):
    """Where a value lies in a tensor file. Saved runs hold it as JSON, so archive.py describes its forms."""

    dtype: str
    shape: list[int]
    offset: int
    size: int
    items: list[TensorLocation]
    map: list[Any]
    none: bool


class FileTooLarge(OSError):
    """A value would take a tensor file beyond its limit."""


def storage_dtype(dtype: str) -> str:
    """The plain numpy dtype that holds the bits. bfloat16 takes two bytes; float8 and narrower take one each."""
    return dtype if dtype in _NATIVE else "uint16" if dtype == "bfloat16" else "uint8"


class TensorFile:
    def __init__(self, path: str | os.PathLike[str], limit: float = float("inf")) -> None:
        self.path, self._limit = os.fspath(path), limit

    def write(self, value: Any, dtype: str | None = None) -> TensorLocation:
        """`dtype` names the real type of an array that is given in its storage dtype."""
        if value is None:
            return {"none": True}
        if isinstance(value, list):
            return {"items": [self.write(item) for item in value]}
        if isinstance(value, dict):
            return {"map": list(value.items())}
        array = np.asarray(value, object if isinstance(value, (str, bytes)) else None)  # As objects, NULs are kept.
        if array.dtype.kind in "OSU":
            dtype = "object"
            # Text and bytes must each come back as what they were.
            items = [[item.hex()] if isinstance(item, bytes) else item for item in array.ravel().tolist()]
            data = np.frombuffer(json.dumps(items).encode(), "uint8")
        else:
            native = array.astype(array.dtype.newbyteorder("<")) if array.dtype.byteorder == ">" else array
            data = np.ascontiguousarray(native).reshape(-1).view("uint8")
        with open(self.path, "ab") as stream:
            stream.write(bytes(-stream.tell() % 16))
            offset = stream.tell()
            if offset + data.size > self._limit:
                raise FileTooLarge
            stream.write(data.data)
        return {"dtype": dtype or array.dtype.name, "shape": list(array.shape), "offset": offset, "size": data.size}

    def read(self, location: TensorLocation, typed: Any = storage_dtype) -> Any:
        """A value of the caller's own. `typed` turns a dtype's name into the numpy dtype to read it as."""
        if "none" in location:
            return None
        if "items" in location:
            return [self.read(item, typed) for item in location["items"]]
        if "map" in location:
            return dict(location["map"])
        offset, size = location["offset"], location["size"]
        if size >= _MAPPED_FROM:  # Copy-on-write: only the pages that are looked at are read.
            data = np.asarray(np.memmap(self.path, "uint8", "c", offset, (size,)))
        else:
            data = np.fromfile(self.path, "uint8", size, offset=offset)
        if location["dtype"] == "object":
            items = [bytes.fromhex(item[0]) if isinstance(item, list) else item for item in json.loads(data.tobytes())]
            return np.array(items, dtype=object).reshape(location["shape"])
        return data.view(typed(location["dtype"])).reshape(location["shape"])


def size_of(location: TensorLocation) -> int:
    return location.get("size", 0) + sum(map(size_of, location.get("items", ())))
