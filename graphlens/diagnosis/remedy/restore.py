"""Choosing the nodes to restore, and measuring b without their differences."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Collection, Iterable
from functools import cached_property

from ...comparison.regions.cuts import A, B
from ...graph.text import counted
from ...model import LoadedModel
from ..causes import Trials
from ..differences import ChangedRegion
from ..result import MeasuredRemedy
from ..samples import Steps
from ..subjects import Subjects
from . import code
from .passes import without
from .ranking import Losses, restoring_order
from .tools import left_out, names_for_tool, tool_of

_PRUNED_UP_TO = 16


class Restorer:
    """Nodes are a's, by id. `losses` predicts the squared error that goes with some of them."""

    def __init__(self, subjects: Subjects, trials: Trials, differences: list[ChangedRegion], losses: Losses) -> None:
        self._subjects, self._trials, self._differences, self._losses = subjects, trials, differences, losses

    def order(self, limit: int | None = None) -> list[int]:
        return restoring_order(self._losses, limit)

    def error_left(self, nodes: Collection[int], steps: Steps) -> float:
        return self._trials.error_without(self._undone(nodes), steps)

    def best(self, nodes: int | None, error: float | None, steps: Steps) -> MeasuredRemedy:
        """At most so many `nodes`, or the fewest that reach an `error`, or those that remove most of it."""
        order, trials = self.order(nodes), self._trials
        if nodes is None and error is None and any(each.is_rounding for each in self._differences):
            error = trials.floor + min(trials.error - trials.floor, 1.0) / 10
        if error is not None and order:
            order = self._shortest(order, error, nodes is None, steps)
        return self.restoring(order, steps, error)

    def restoring(self, nodes: list[int], steps: Steps, wanted: float | None = None) -> MeasuredRemedy:
        subjects, before = self._subjects, self._trials.error
        model = self._restored_model(nodes)
        error = (
            subjects.samples.error(subjects.outputs_of_b(steps, model))
            if model and nodes
            else self.error_left(nodes, steps)
        )
        notes = [f"It does not reach an error of {wanted:.3g}."] if wanted is not None and error > wanted else []
        names = names_for_tool(subjects, nodes, self._tool)
        if len(names) < len(nodes):
            notes.append(
                "Some of the nodes have no name of their own, so a tool cannot be told to leave just them out."
            )
        if nodes and not model:
            notes.append(
                f"The error is that with {counted(len(nodes), 'node')} computed as in a, and the rest as in b."
            )
        kept = (
            names_for_tool(subjects, left_out(subjects, self._differences, self._tool), self._tool)
            if self._tool
            else []
        )
        source = code.conversion(self._tool, subjects.models[A], names, kept)
        return MeasuredRemedy(before, error, nodes, names, model=model, code=source, notes=notes)

    def disabling(self, passes: list[str], steps: Steps) -> MeasuredRemedy:
        subjects = self._subjects
        runtime = without(subjects.runtimes[B], passes)
        error = subjects.samples.error(subjects.outputs_of_b(steps, runtime=runtime))
        return MeasuredRemedy(self._trials.error, error, disable=passes, code=code.session(subjects.models[B], runtime))

    @cached_property
    def _tool(self) -> code.Tool | None:
        return tool_of(self._subjects, [each for each in self._differences if each.is_rounding])

    def _undone(self, nodes: Collection[int]) -> list[ChangedRegion]:
        return [each for each in self._differences if each.nodes.issubset(nodes)] if nodes else []

    def _restored_model(self, nodes: list[int]) -> LoadedModel | None:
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
