"""All that differs between TFLite and Circle."""

from __future__ import annotations

from typing import NamedTuple


class Dialect(NamedTuple):
    """One of the two formats: its file identifier, its runtime, and where its schema departs from the other's."""

    title: str
    identifier: bytes
    dtypes: dict[int, str]
    storage_code: str
    """The struct code of a tensor's last field, which is zero if its data is stored in the usual way."""
    other_storage: str
    """What any other value of that field means."""
    renamed_options: dict[str, str]
    """Options are decoded with Circle's schema. These have another name here."""


_SHARED_DTYPES = dict(
    enumerate((
        "float32", "float16", "int32", "uint8", "int64", "object", "bool", "int16", "complex64", "int8", "float64",
        "complex128", "uint64", "opaque<resource>", "opaque<variant>", "uint32", "uint16", "int4", "bfloat16",
    ))
)  # fmt: skip
_BLOCK_DTYPES = {-2: "ggml_q4_0", -3: "ggml_q4_1", -4: "ggml_q8_0", -5: "ggml_q8_1", -6: "mxfp4", -7: "mxint8"}

TFLITE_DIALECT = Dialect(
    "TFLite",
    b"TFL3",
    {**_SHARED_DTYPES, 19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"},
    "I",
    "it is stored in another file",
    {"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"},
)

CIRCLE_DIALECT = Dialect(
    "Circle",
    b"CIR0",
    {**_SHARED_DTYPES, -1: "uint4", **{code: f"opaque<{name}>" for code, name in _BLOCK_DTYPES.items()}},
    "b",
    "it is compressed",
    {},
)
