"""An append-only file of values. The kernel and the workers both use it, so it needs numpy alone.

Writing a value gives a record: a small dict, fit for JSON, from which the value can be read again.
"""

from __future__ import annotations

import json
import os
from typing import Any, Dict

import numpy as np

Record = Dict[str, Any]

_NATIVE = {"bool", "complex64", "complex128", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_MAPPED_FROM = 16 << 20


def storage_dtype(dtype: str) -> str:
    """The plain numpy dtype that holds the bits. bfloat16 takes two bytes; float8 and narrower take one each."""
    return dtype if dtype in _NATIVE else "uint16" if dtype == "bfloat16" else "uint8"


class Spool:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def write(self, value: Any, dtype: str | None = None) -> Record:
        """`dtype` names the real type of an array that is given in its storage dtype."""
        if value is None:
            return {"none": True}
        if isinstance(value, list):
            return {"items": [self.write(item) for item in value]}
        if isinstance(value, dict):
            return {"map": list(value.items())}
        array = np.asarray(value)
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
            stream.write(data.data)
        return {"dtype": dtype or array.dtype.name, "shape": list(array.shape), "offset": offset, "size": data.size}

    def read(self, record: Record, typed: Any = storage_dtype) -> Any:
        """A value of the caller's own. `typed` turns a dtype's name into the numpy dtype to read it as."""
        if "none" in record:
            return None
        if "items" in record:
            return [self.read(item, typed) for item in record["items"]]
        if "map" in record:
            return dict(record["map"])
        offset, size = record["offset"], record["size"]
        if size >= _MAPPED_FROM:  # Copy-on-write: only the pages that are looked at are read.
            data = np.asarray(np.memmap(self.path, "uint8", "c", offset, (size,)))
        else:
            data = np.fromfile(self.path, "uint8", size, offset=offset)
        if record["dtype"] == "object":
            items = [bytes.fromhex(item[0]) if isinstance(item, list) else item for item in json.loads(data.tobytes())]
            return np.array(items, dtype=object).reshape(record["shape"])
        return data.view(typed(record["dtype"])).reshape(record["shape"])


def size_of(record: Record) -> int:
    return record.get("size", 0) + sum(map(size_of, record.get("items", ())))
