"""Long lists, a page at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple


class Page(NamedTuple):
    """One page of a list: its items, its number, the position of its first item, and the length of the whole list."""

    items: Sequence[Any]
    number: int
    first: int
    total: int

    @classmethod
    def of(cls, items: Sequence[Any], number: int, size: int) -> Page:
        """Return page `number` of the items, or the nearest page that exists."""
        number = min(max(number, 0), max(len(items) - 1, 0) // size)
        return cls(items[number * size : (number + 1) * size], number, number * size, len(items))
