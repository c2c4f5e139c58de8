"""The formats, and the choice among them."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager

from google.protobuf.message import Error as ProtobufError

from ..errors import GraphLensError
from ..graph.bulk import in_bulk
from ..graph.text import listed, shortened
from ..naming.converters import CONVERTERS
from ..naming.targets import Target
from .base import Document, Format
from .diagnosis import diagnose
from .mxnet.format import MXNET
from .onnx.format import ONNX
from .source import Source
from .tensorflow.format import TENSORFLOW
from .tflite.format import CIRCLE, TFLITE
from .tvm.format import TVM

# TensorFlow comes first: a binary GraphDef can start with a newline and a brace, like JSON.
FORMATS = {format.name: format for format in (TENSORFLOW, TVM, MXNET, TFLITE, CIRCLE, ONNX)}
TARGETS = {target.name: target for target in (*(t for f in FORMATS.values() for t in f.targets), *CONVERTERS)}


def target_for(format: Format, name: str, label: str) -> Target:
    """A runtime applies to its own format only, since names are rarely the same after conversion."""
    usable = [target.name for target in (*format.targets, *CONVERTERS)]
    if name not in usable:
        fault = (
            f"{name} does not read {format.title} models" if name in list(TARGETS) else f"there is no target {name!r}"
        )
        raise GraphLensError(f"{label}: {fault}. Choose from {listed(usable, len(usable))}.")
    return TARGETS[name]


def recognise(source: Source) -> Format | None:
    with reading(source.label, "a model"):
        return next((format for format in FORMATS.values() if format.recognises(source)), None)


@in_bulk()
def read(source: Source, name: str | None) -> tuple[Format, Document]:
    if name is not None and name not in FORMATS:
        raise GraphLensError(f"{source.label}: there is no format {name!r}. Choose from {listed(FORMATS)}.")
    format = FORMATS[name] if name else recognise(source)
    if format is None:
        known = listed(format.title for format in FORMATS.values())
        cause = diagnose(source) or f"is damaged, or is not a model in a format that graphlens reads: {known}"
        raise GraphLensError(f"{source.label}: {cause}.")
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
