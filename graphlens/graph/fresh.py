"""Names that nothing else has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable


class FreshNames:
    """Hands out `stem`, `stem_1`, `stem_2` and so on, skipping what is taken. Names are compared through `fold`."""

    def __init__(self, taken: Iterable[str], fold: Callable[[str], str] = str) -> None:
        self._fold = fold
        self._taken = set(map(fold, taken))
        self._tried: Counter[str] = Counter()

    def take(self, stem: str) -> str:
        name = stem
        while self._fold(name) in self._taken:
            self._tried[stem] += 1
            name = f"{stem}_{self._tried[stem]}"
        self._taken.add(self._fold(name))
        return name


def made_unique(names: list[str], stem: str) -> list[str]:
    """The same list, with a fresh name for each repeat and each empty name."""
    if len(set(names) - {""}) == len(names):
        return names
    fresh, seen = FreshNames(names), {""}
    unique = []
    for name in names:
        unique.append(fresh.take(name or stem) if name in seen else name)
        seen.add(name)
    return unique
