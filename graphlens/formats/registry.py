"""The formats, and the choice among them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.message import Error as ProtobufError

from ..errors import GraphLensError
from ..graph.text import listed, shortened
from .base import Document, Format
from .onnx.format import ONNX
from .source import Source
from .tvm.format import TVM

FORMATS = {format.name: format for format in (TVM, ONNX)}


def read(source: Source, name: str | None) -> tuple[Format, Document]:
    if name is not None and name not in FORMATS:
        raise GraphLensError(f"{source.label}: there is no format {name!r}. Choose from {listed(FORMATS)}.")
    with reading(source.label, "a model"):
        format = FORMATS[name] if name else next((f for f in FORMATS.values() if f.recognises(source)), None)
    if format is None:
        raise GraphLensError(
            f"{source.label}: is not a model. graphlens reads {listed(f.title for f in FORMATS.values())}."
        )
    with reading(source.label, format.title):
        return format, format.read(source)


@contextmanager
def reading(label: str, what: str) -> Iterator[None]:
    """Turns the ways in which parsing trips over a damaged file into one error that names the file."""
    try:
        yield
    except GraphLensError:
        raise
    except (
        ArithmeticError, AttributeError, EOFError, LookupError, OSError, ProtobufError, RuntimeError, TypeError,
        ValueError, struct.error,
    ) as error:  # fmt: skip
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise GraphLensError(
            f"{label}: cannot be read as {what}: {shortened(cause, 300)}. It may be damaged or truncated; "
            "export or download it again."
        ) from error
