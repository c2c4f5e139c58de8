"""Turns the exceptions of a reader into errors that name the file, and tells a damaged file from a bug of ours.

A reader reports damage by raising ValueError. The parsers that it calls have exceptions of their own for that. Any
other exception means that the reader is at fault, if only for not checking something, and is reported as a bug.
"""

from __future__ import annotations

import struct
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from google.protobuf.message import Error as ProtobufError

from ..errors import GraphLensError, ValueUnavailable
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import shortened

_DAMAGE = (ValueError, EOFError, OSError, ProtobufError, RecursionError, struct.error)
_BUGS = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, RuntimeError, TypeError)


def reading(label: str, what: str) -> AbstractContextManager[None]:
    """Within this context, a failure to read the file `label` as `what` raises GraphLensError."""
    return _reported_as(
        lambda cause: GraphLensError(f"{label}: cannot be read as {what}: {cause}."),
        advice=". It may be damaged or truncated; export or download it again",
    )


def decoding(network: Network, ref: TensorId) -> AbstractContextManager[None]:
    """Within this context, a failure to decode a constant raises ValueUnavailable, so it costs only that value."""
    return _reported_as(
        lambda cause: ValueUnavailable(f"{network.label}: {network.key(ref)!r} cannot be read: {cause}.")
    )


@contextmanager
def _reported_as(error_for: Callable[[str], GraphLensError], advice: str = "") -> Iterator[None]:
    try:
        yield
    except GraphLensError:
        raise
    except _DAMAGE as error:
        raise error_for(_describe_damage(error) + advice) from error
    except _BUGS as error:
        raise error_for(_describe_bug(error)) from error


def _describe_damage(error: Exception) -> str:
    match error:
        case RecursionError():
            return "it is nested too deeply"
        case UnicodeError():
            return "some of its text is not valid Unicode"
        case struct.error():
            return "an offset or a size in it points outside the file"
    return shortened(str(error).rstrip("."), 300)


def _describe_bug(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"this is a bug in graphlens ({type(error).__name__}: {shortened(str(error), 200)}, at "
        f"{Path(frame.filename).name}:{frame.lineno}). Please report it, with the file if you can"
    )
