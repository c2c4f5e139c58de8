"""Back and Forward."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...diagram.view import View
from ...graph.records import TensorId
from ...hierarchy.tree import Group

_LONGEST = 200


class Place(NamedTuple):
    """All that Back restores."""

    ref: TensorId | None
    view: View
    group: Group
    """The group that the breadcrumb ends at."""
    tab: str
    position: Any
    """The head, iteration and so on that the value view shows."""


class History:
    """The places visited in one model, as a browser keeps them."""

    def __init__(self) -> None:
        self._places: list[Place] = []
        self._at = -1

    def visit(self, place: Place) -> None:
        """Record where the user is. Only another tensor or view is a step; anything else amends the present one."""
        if self._places and self._places[self._at][:2] == place[:2]:
            self._places[self._at] = place
        else:
            self._places = [*self._places[: self._at + 1], place][-_LONGEST:]
            self._at = len(self._places) - 1

    def can_move(self, steps: int) -> bool:
        return 0 <= self._at + steps < len(self._places)

    def move(self, steps: int) -> Place | None:
        """Go forward, or back for a negative number. Return the place there, or None if there is none."""
        if not self.can_move(steps):
            return None
        self._at += steps
        return self._places[self._at]
