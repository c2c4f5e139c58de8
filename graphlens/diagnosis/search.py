"""Searches that need few experiments."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")

ALL_ALONE_UP_TO = 160
"""With more differences than this they are searched by groups, in about twice as many experiments."""
_GROUPS, _SPLIT = 16, 4


def fewest(items: Sequence[T], suffices: Callable[[list[T]], bool]) -> list[T]:
    """Items that suffice, of which none can be spared, given that all together do. Earlier ones are preferred.

    This is Junker's QuickXplain, which asks about 2 k log(n / k) times for k items of n.
    """

    def needed(given: list[T], has_grown: bool, rest: list[T]) -> list[T]:
        if has_grown and suffices(given):
            return []
        if len(rest) <= 1:
            return rest
        early, late = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        of_late = needed(given + early, True, late)
        return needed(given + of_late, bool(of_late), early) + of_late

    return needed([], False, list(items))


class Harms(NamedTuple):
    """The error of each item that was tried alone, and of each harmful group that was not split."""

    alone: dict[int, float]
    groups: dict[tuple[int, ...], float]


def harms(items: Sequence[int], error_of: Callable[[Sequence[int]], float], negligible: float) -> Harms:
    """Try each item alone or, if there are many, split the worst group of neighbours while that is worth it."""
    if len(items) <= ALL_ALONE_UP_TO:
        return Harms({item: error_of([item]) for item in items}, {})
    alone: dict[int, float] = {}
    worst_first: list[tuple[float, int, tuple[int, ...]]] = []

    def split(group: Sequence[int], ways: int) -> int:
        size = -(-len(group) // ways)
        parts = [tuple(group[start : start + size]) for start in range(0, len(group), size)]
        for part in parts:
            error = error_of(part)
            if len(part) == 1:
                alone[part[0]] = error
            elif error > negligible:
                heapq.heappush(worst_first, (-error, len(part), part))
        return len(parts)

    spent = split(items, _GROUPS)
    while worst_first and spent < 2 * ALL_ALONE_UP_TO:
        if spent > ALL_ALONE_UP_TO / 2 and -worst_first[0][0] < max(alone.values(), default=0) / 10:
            break
        spent += split(heapq.heappop(worst_first)[2], _SPLIT)
    return Harms(alone, {group: -error for error, _, group in worst_first})
