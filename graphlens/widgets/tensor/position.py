"""Where in a tensor's value the user is, and how that carries over to another tensor."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

from ...errors import GraphLensError
from ...graph.text import shortened

Index = tuple[int, ...]


@dataclass(frozen=True)
class Position:
    """One element of one occurrence of a tensor, and the picture that is drawn around it."""

    occurrence: int = 0
    context: str = ""
    """What tells the occurrence from the others, such as "iteration 2"."""
    item: int = 0
    """The place in a sequence."""
    shape: Index = ()
    index: Index = ()
    """The cursor: an element of an array of that `shape`. It also picks the slice, such as the head."""
    kind: str = ""
    """The kind of picture. Empty for the one that suits the shape."""
    axes: Index = ()
    """The axes that the picture spans. Empty for those that suit its kind."""
    zoom: int = 0
    """How often the picture's span is halved, around `centre`."""
    centre: Index = ()

    def occurrence_among(self, contexts: Sequence[str]) -> int:
        """Return which of a tensor's occurrences is nearest to this one: in the same iteration, call, or outer loop."""
        if contexts[self.occurrence : self.occurrence + 1] == [self.context]:
            return self.occurrence
        steps = self.context.split(", ")
        shared = [sum(takewhile(bool, map(str.__eq__, steps, context.split(", ")))) for context in contexts]
        return shared.index(max(shared)) if shared else 0

    def carried_to(self, shape: Index, start: Index) -> Position:
        """Return this position in an array of another shape. An axis that has no match here is at `start`."""
        if shape == self.shape and self.index:
            return self
        matches = (_matching_axis(self.shape, shape, axis) if self.index else None for axis in range(len(shape)))
        index = tuple(at if match is None else self.index[match] for at, match in zip(start, matches, strict=True))
        kind, axes = (self.kind, self.axes) if len(shape) == len(self.shape) else ("", ())
        return replace(self, shape=shape, index=index, kind=kind, axes=axes, zoom=0, centre=index)


def _matching_axis(old: Index, new: Index, axis: int) -> int | None:
    """Return the old axis that a new one continues: the same one, one that broadcasts to it, or a transposed one."""
    size, broadcast = new[axis], axis + len(old) - len(new)
    if 0 <= broadcast < len(old) and old[broadcast] == size:
        return broadcast
    return old.index(size) if old.count(size) == new.count(size) == 1 else None


def parse_index(text: str, shape: Index) -> Index:
    """Read an index as Python writes it, with or without brackets. Negative numbers count from the end."""
    words = re.findall(r"[^\s,\[\]()]+", text)
    if len(words) != len(shape) or not all(re.fullmatch(r"-?[0-9]{1,18}", word) for word in words):
        last = ", ".join(str(size - 1) for size in shape)
        raise GraphLensError(f"{shortened(text, 40)!r} is not an index. Type one number for each axis, such as {last}.")
    for axis, (word, size) in enumerate(zip(words, shape, strict=True)):
        if not -size <= int(word) < size:
            raise GraphLensError(f"Axis {axis} goes from 0 to {size - 1}, so it has no {word}.")
    return tuple(int(word) % size for word, size in zip(words, shape, strict=True))
