"""Searches that need few experiments."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import TypeVar

T = TypeVar("T")

MOST_EXPERIMENTS = 320
"""For one search. With more than half as many differences, they are searched by groups."""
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


def sensitivities(
    items: Sequence[T], error_of: Callable[[Sequence[T]], float], negligible: float
) -> tuple[dict[T, float], dict[tuple[T, ...], float]]:
    """The error of each item that was tried alone, and of each harmful group that was not split.

    If there are many items, the worst group of neighbours is split until none has a share of over 1%.
    """
    if len(items) <= MOST_EXPERIMENTS / 2:
        return {item: error_of([item]) for item in items}, {}
    alone: dict[T, float] = {}
    worst_first, numbers = list[tuple[float, int, int, tuple[T, ...]]](), count()

    def split(group: Sequence[T], ways: int) -> int:
        size = -(-len(group) // ways)
        parts = [tuple(group[start : start + size]) for start in range(0, len(group), size)]
        for part in parts:
            error = error_of(part)
            if len(part) == 1:
                alone[part[0]] = error
            elif error > negligible:
                heapq.heappush(worst_first, (-error, len(part), next(numbers), part))
        return len(parts)

    spent = split(items, _GROUPS)
    total = math.hypot(*(error for error, *_ in worst_first if math.isfinite(error)))
    while worst_first and spent < MOST_EXPERIMENTS and -worst_first[0][0] > total / 10:
        spent += split(heapq.heappop(worst_first)[-1], _SPLIT)
    return alone, {group: -error for error, *_, group in worst_first}
