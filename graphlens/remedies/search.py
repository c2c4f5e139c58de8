"""Choosing a remedy: the least error within a size, or the smallest model that reaches an error."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..comparison.regions.cuts import A
from ..diagnosis.result import DiagnosisResult
from ..diagnosis.samples import Steps
from ..errors import Advice, GraphLensError
from .planners import MixingPrecisions, Plan, Planner, Requantising, Restoring, outcome_of, restoring_plan
from .recipes.base import Action
from .recipes.blocks import Blocks
from .recipes.float16 import Float16
from .trials import Trials

_RESOLUTION = 0.01
"""The search for the smallest model ends within this part of b's size."""
_CURVE = (0.04, 0.15, 0.35, 0.65)
"""The parts of the way from b's size to a's at which the curve has a point."""

_searches = weakref.WeakKeyDictionary[DiagnosisResult, "Search"]()


class Point(NamedTuple):
    """A plan with the error and the size that were measured."""

    plan: Plan
    error: float
    size: int


def search_of(diagnosis: DiagnosisResult) -> Search:
    """The one search of a diagnosis, which remembers what it has measured."""
    if diagnosis not in _searches:
        _searches[diagnosis] = Search(diagnosis)
    return _searches[diagnosis]


class Search:
    """Asks the planners that suit b, and picks among the plans that they measured."""

    def __init__(self, diagnosis: DiagnosisResult) -> None:
        self._diagnosis, self.trials = weakref.proxy(diagnosis), Trials(diagnosis)
        self._planners: list[Planner] = []

    @property
    def trades_size(self) -> bool:
        """Whether b was made coarser in order to be smaller, so that a remedy costs bytes."""
        if self._diagnosis.passes or not self.trials.conversion.roundings or self.trials.subjects.is_one_model:
            return False
        of_a, of_b = self.trials.sizes
        return bool(of_a and of_b and of_b < of_a)

    def within(self, size: int, steps: Steps) -> Point:
        """The least error found in at most `size` bytes. Raises GraphLensError if no model is as small."""
        points = self._around(size, steps)
        if not (fitting := [point for point in points if point.size <= size]):
            least = min(point.size for point in (*points, *self._around(0, steps)))
            while (smaller := min(point.size for point in self._around(least - 1, steps))) < least:
                least = smaller
            raise too_small(self._diagnosis, size, least)
        return min(fitting, key=lambda point: (point.error, point.size, len(point.plan)))

    def reaching(self, error: float, size: int, steps: Steps) -> Point:
        """The smallest model found that reaches an error or, if none of at most `size` bytes does, the best of them."""

        def best() -> Point | None:
            reached = (point for point in points if point.error <= error and point.size <= size)
            return min(reached, key=lambda point: (point.size, len(point.plan), point.error), default=None)

        def first_plans() -> Iterator[Plan]:
            yield ()
            yield from self._settings(size, steps)
            yield from self._fewest_nodes(error, steps)

        points: list[Point] = []
        for point in self._points(first_plans(), steps):
            points.append(point)
            if best():
                break
        low, tolerance = points[0].size, _RESOLUTION * points[0].size
        high = found.size if (found := best()) else min(size, self.trials.sizes[A] or size)
        while high - low > max(tolerance, 1):
            points += self._around(middle := (low + high) // 2, steps)
            low, high = (low, found.size) if (found := best()) and found.size <= middle else (middle, high)
        if not best():
            points += self._around(size, steps)
        return best() or self.within(size, steps)

    def curve(self, steps: Steps) -> Iterator[Point]:
        """b, a, and then remedies between them, each as soon as it is measured."""
        size_a, size_b = (size or 0 for size in self.trials.sizes)
        yield from self._points([(), self._all()], steps)
        seen: set[Plan] = {(), self._all()}

        def others() -> Iterator[Point]:
            yield from self._points(self._settings(size_a, steps), steps)
            yield from (self.within(size_b + round(part * (size_a - size_b)), steps) for part in _CURVE)

        for point in others():
            if point.plan not in seen and point.size <= size_a:
                seen.add(point.plan)
                yield point

    def _around(self, size: int, steps: Steps) -> list[Point]:
        plans: list[Plan] = [(), *self._settings(size, steps)]
        plans += (plan for planner in self._planned(steps) for plan in planner.within(size, steps))
        return list(self._points(plans + [self._all()] * (size >= (self.trials.sizes[A] or math.inf)), steps))

    def _settings(self, size: int, steps: Steps) -> Iterator[Plan]:
        return (plan for planner in self._planned(steps) for plan in planner.settings(size, steps))

    def _fewest_nodes(self, error: float, steps: Steps) -> list[Plan]:
        """Nodes without weights cost next to nothing, so size alone would not keep their number down."""
        if not any(isinstance(planner, Restoring) for planner in self._planned(steps)):
            return []
        return [restoring_plan(self._diagnosis.nodes_to_restore(None, error, steps))]

    def _all(self) -> Plan:
        differences = self.trials.conversion.differences
        return restoring_plan(list(dict.fromkeys(node for each in differences for node in sorted(each.nodes))))

    def _points(self, plans: Iterable[Plan], steps: Steps) -> Iterator[Point]:
        for plan in plans:
            if (outcome := outcome_of(plan, self.trials, steps)).size is not None:
                yield Point(plan, outcome.error, outcome.size)

    def _planned(self, steps: Steps) -> list[Planner]:
        self._planners = self._planners or list(self._suitable_planners(steps))
        return self._planners

    def _suitable_planners(self, steps: Steps) -> Iterator[Planner]:
        """The tool's own, if it works. Nodes are restored in b itself wherever the tool cannot be relied on."""
        trials, diagnosis, conversion = self.trials, self._diagnosis, self.trials.conversion
        recipe, is_enough = trials.recipe, False
        if recipe and trials.can_run_recipe and not isinstance(recipe, Float16):
            gives_b, is_only_rounded = trials.recipe_gives_b(steps), conversion.roundings == conversion.differences
            if gives_b or (is_only_rounded and not trials.outcome(recipe, steps).failure):
                start = () if gives_b else (Action("quantise again", tuple(n.id for n in conversion.changed), recipe),)
                yield (MixingPrecisions if isinstance(recipe, Blocks) else Requantising)(trials, start, diagnosis)
            is_enough = gives_b and all(conversion.has_own_name(node.id) for node in conversion.changed)
        if not is_enough:
            yield Restoring(trials, diagnosis.losses)


def too_small(diagnosis: DiagnosisResult, size: int, least: int) -> GraphLensError:
    return GraphLensError(
        f"{diagnosis.b.network.label}: no model of at most {size:,} bytes was found. The smallest has {least:,} bytes.",
        Advice(f"Pass size={least} or more.", f"Pass --size {least} or more."),
    )
