"""Following edges as far as they lead. Workers use it too."""

from __future__ import annotations

from typing import Callable, Iterable, TypeVar

T = TypeVar("T")


def reached(starts: Iterable[T], onward: Callable[[T], Iterable[T]]) -> set[T]:
    """The starts, and all that `onward` leads to from them in any number of steps."""
    found = set(starts)
    pending = list(found)
    while pending:
        for item in onward(pending.pop()):
            if item not in found:
                found.add(item)
                pending.append(item)
    return found
