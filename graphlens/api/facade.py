"""Between a public object and the inner one behind it, which the other layers of graphlens use openly."""

from __future__ import annotations

import weakref
from typing import Any, Generic, TypeVar

T = TypeVar("T")
F = TypeVar("F", bound="Facade[Any]")

_facades: weakref.WeakValueDictionary[int, Facade[Any]] = weakref.WeakValueDictionary()
"""By the id of the inner object, which lives at least as long as its facade."""


class Facade(Generic[T]):
    def __init__(self, inner: T) -> None:
        self._inner = inner
        _facades[id(inner)] = self


def unwrap(facade: Facade[T]) -> T:
    return facade._inner  # noqa: SLF001 (the one way in)


def wrap(kind: type[F], inner: object) -> F:
    """The public object for an inner one: the very one that the user holds, if there is one."""
    known = _facades.get(id(inner))
    return known if isinstance(known, kind) else kind(inner)
