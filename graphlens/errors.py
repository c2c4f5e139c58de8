"""The errors that graphlens raises, and the advice that they carry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Audience = Literal["python", "shell", "screen"]


@dataclass(frozen=True)
class Advice:
    """What to try, in the words of each place where a message is shown. Python's serve where no others are given."""

    python: str
    shell: str | None = None
    screen: str | None = None

    @classmethod
    def option(cls, name: str, template: str, screen: str | None = None) -> Advice:
        """Advice about a keyword argument that the command line has as an option too. `{}` stands for it.

        `screen` is what to click instead. Without one, the explorer says where the argument goes.
        """
        in_cell = template.format(f"{name}= (in the cell that opens this explorer)")
        return cls(template.format(f"{name}="), template.format(f"--{name}"), screen or in_cell)

    @classmethod
    def of(cls, advice: Advice | str) -> Advice:
        return cls(advice) if isinstance(advice, str) else advice

    def worded(self, audience: Audience) -> str:
        words = getattr(self, audience)
        return self.python if words is None else words


class GraphLensError(Exception):
    """Something that the user can mend: the message says which file, what is wrong and what to try."""

    def __init__(self, message: object = "", advice: Advice | str | None = None) -> None:
        self._problem, self._advice = str(message), Advice.of(advice or "")
        super().__init__(self.worded("python"))

    def worded(self, audience: Audience) -> str:
        """The message, with its advice as a user of Python, of the shell or of the explorer can follow it."""
        return " ".join(filter(None, [self._problem, self._advice.worded(audience)]))


class AmbiguousName(GraphLensError, LookupError):
    """Several tensors answer to one name. `candidates` holds them."""

    def __init__(self, message: str, candidates: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class UnknownName(GraphLensError, LookupError):
    """No tensor answers to a name."""


class ValueUnavailable(GraphLensError):
    """A tensor has no value that graphlens can vouch for. The message gives the reason."""
