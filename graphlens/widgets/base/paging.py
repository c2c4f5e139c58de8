"""Long lists, a page at a time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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


class Pager:
    """Which page of a list is shown."""

    def __init__(self, size: int = 8) -> None:
        self._size, self._number = size, 0
        self._followed: object = None

    def page(self, items: Sequence[Any]) -> Page:
        return Page.of(items, self._number, self._size)

    def turn(self, number: int | str) -> None:
        self._number = int(number)

    def show(self, place: int) -> None:
        """Turn to the page that has the item at this place."""
        self._number = place // self._size

    def follow(self, selected: object, places: Iterable[int]) -> None:
        """Turn to one of the places of a new selection. While that stays the same, the user may page away from it."""
        if selected and selected != self._followed:
            numbers = [place // self._size for place in places]
            if numbers and self._number not in numbers:
                self._number = numbers[0]
        self._followed = selected
