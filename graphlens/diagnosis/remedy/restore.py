"""Choosing the nodes to restore, and measuring b without their differences."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable

from ...comparison.regions.cuts import B
from ...model import LoadedModel
from ..causes import Trials
from ..differences import ChangedRegion
from ..samples import Steps
from ..subjects import Subjects
from .ranking import Losses, restoring_order

_PRUNED_UP_TO = 16


class Restorer:
    """Nodes are a's, by id. `losses` predicts the loss that goes with some of them."""

    def __init__(self, subjects: Subjects, trials: Trials, differences: list[ChangedRegion], losses: Losses) -> None:
        self._subjects, self._trials, self._differences, self._losses = subjects, trials, differences, losses

    def order(self, limit: int | None = None) -> list[int]:
        return restoring_order(self._losses, limit)

    def error_left(self, nodes: Collection[int], steps: Steps) -> float:
        return self._trials.error_without(self._undone(nodes), steps)

    def best(self, nodes: int | None, error: float | None, steps: Steps) -> list[int]:
        """At most so many `nodes`, or the fewest that reach an `error`, or all that do harm."""
        order = self.order(nodes)
        return self._shortest(order, error, nodes is None, steps) if error is not None and order else order

    def _undone(self, nodes: Collection[int]) -> list[ChangedRegion]:
        return [each for each in self._differences if each.nodes.issubset(nodes)] if nodes else []

    def model(self, nodes: Collection[int]) -> LoadedModel | None:
        """b with these nodes as they are in a, or None if the two cannot be joined."""
        subjects = self._subjects
        if not subjects.can_be_joined:
            return None
        from ..onnx.models import restored_model  # Imports onnx, which is slow.

        cuts = {cut for each in self._undone(set(nodes)) for cut in each.cuts}
        return restored_model(subjects, cuts) if nodes else subjects.models[B]

    def _shortest(self, order: list[int], error: float, may_grow: bool, steps: Steps) -> list[int]:
        """The shortest start of the order that reaches an error, less any node that it can do without."""

        def reaches(nodes: Iterable[int]) -> bool:
            return self.error_left(frozenset(nodes), steps) <= error

        steps.expect(2 * len(order).bit_length())
        if may_grow and not reaches(order):
            order = list(dict.fromkeys([*order, *(node for each in self._differences for node in sorted(each.nodes))]))
        if not reaches(order):
            return order
        chosen = order[: bisect_left(range(len(order)), True, key=lambda count: reaches(order[:count]))]
        for node in chosen[-2::-1] if len(chosen) <= _PRUNED_UP_TO else ():
            if reaches(fewer := [other for other in chosen if other != node]):
                chosen = fewer
        return chosen
