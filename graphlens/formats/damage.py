"""Turning the ways in which reading trips over a damaged file into errors that name the file."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from google.protobuf.message import Error as ProtobufError

from ..errors import GraphLensError, ValueUnavailable
from ..graph.network import Network
from ..graph.records import Ref
from ..graph.text import shortened

_EXPLAINED = (ValueError, EOFError, OSError, ProtobufError)
"""Readers say what is wrong by raising ValueError."""
_STUMBLES = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, struct.error)
"""Their messages speak of the reader's variables, and not of the file."""


def reading(label: str, what: str) -> AbstractContextManager[None]:
    return _reported_as(
        lambda cause: GraphLensError(
            f"{label}: cannot be read as {what}: {cause}. It may be damaged or truncated; export or download it again."
        )
    )


def decoding(network: Network, ref: Ref) -> AbstractContextManager[None]:
    """Damage to one constant costs only its value."""
    return _reported_as(
        lambda cause: ValueUnavailable(f"{network.label}: {network.key(ref)!r} cannot be read: {cause}.")
    )


@contextmanager
def _reported_as(error_for: Callable[[str], GraphLensError]) -> Iterator[None]:
    try:
        yield
    except GraphLensError:
        raise
    except _EXPLAINED + _STUMBLES as error:
        raise error_for(_cause(error)) from error


def _cause(error: Exception) -> str:
    match error:
        case KeyError():
            return f"{shortened(str(error), 80)} is missing"
        case RecursionError():
            return "it is nested too deeply"
        case UnicodeError():
            return "some of its text is not valid Unicode"
    return shortened(str(error).rstrip("."), 300) if isinstance(error, _EXPLAINED) else "its parts do not fit together"
