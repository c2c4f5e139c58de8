"""The errors that graphlens raises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class GraphLensError(Exception):
    """Something that the user can mend: the message says which file, what is wrong and what to try."""


class AmbiguousName(GraphLensError, LookupError):
    """Several tensors answer to one name. `candidates` holds them."""

    def __init__(self, message: str, candidates: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class UnknownName(GraphLensError, LookupError):
    """No tensor answers to a name."""


class ValueUnavailable(GraphLensError):
    """A tensor has no value that graphlens can vouch for. The message gives the reason."""
