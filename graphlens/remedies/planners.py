"""Ways to spend bytes on accuracy. Each predicts a plan from the diagnosis, and measures it before it is believed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from ..diagnosis.diagnose import DiagnoseArguments, diagnose_models
from ..diagnosis.remedy.ranking import Losses, restoring_order
from ..diagnosis.result import DiagnosisResult
from ..diagnosis.samples import Steps
from ..graph.grouping import grouped
from .recipes.base import RESTORE, Action, Recipe, Restored
from .recipes.blocks import Blocks, Precision
from .trials import Outcome, Trials

Plan = tuple[Action, ...]
"""The actions of a remedy, in the order applied. With none, it is b."""

_WORTHWHILE = 0.95
"""A setting for the whole model is taken if it leaves at most this much of the error."""
_ATTEMPTS = 4
_KNAPSACK_UNITS = 1 << 14


class Planner(Protocol):
    def settings(self, size: float, steps: Steps) -> Iterator[Plan]:
        """Measured plans that treat the whole model alike. Some may be larger than `size`."""

    def within(self, size: int, steps: Steps) -> Iterator[Plan]:
        """Measured plans that spend the bytes up to `size` on single nodes. Some may turn out larger."""


def restoring_plan(nodes: Sequence[int]) -> Plan:
    return (Action(RESTORE, tuple(nodes), Restored(tuple(nodes))),) if nodes else ()


def outcome_of(plan: Plan, trials: Trials, steps: Steps) -> Outcome:
    return trials.outcome(plan[-1].result if plan else Restored(()), steps)


class Restoring:
    """Gives nodes a's numbers back, those that remove most error for their bytes first. It needs no tool."""

    def __init__(self, trials: Trials, losses: Losses) -> None:
        self._trials, self._losses = trials, losses

    def settings(self, size: float, steps: Steps) -> Iterator[Plan]:
        return iter(())

    def within(self, size: int, steps: Steps) -> Iterator[Plan]:
        def plan(room: int) -> Plan:
            return restoring_plan(_to_restore(self._trials, self._losses, room))

        return _fitted(plan, size - (outcome_of((), self._trials, steps).size or 0), size, self._trials, steps)


class Requantising:
    """Takes each of the tool's settings that helps, and then leaves in float the nodes that still do most harm."""

    def __init__(self, trials: Trials, start: Plan, diagnosis: DiagnosisResult) -> None:
        """`start` is empty if the recipe gives b again, and else the action of running it."""
        assert trials.recipe
        self._trials, self._start, self._recipe, self._floor = trials, start, trials.recipe, diagnosis.floor
        self._losses: dict[Recipe, Losses] = {} if start else {trials.recipe: diagnosis.losses}

    def settings(self, size: float, steps: Steps) -> Iterator[Plan]:
        yield self._start
        yield from self._improved(self._start, size, steps)

    def within(self, size: int, steps: Steps) -> Iterator[Plan]:
        trials, conversion, (*_, start) = self._trials, self._trials.conversion, self.settings(size, steps)
        recipe, room = self._recipe_of(start), size - (outcome_of(start, trials, steps).size or size)
        if room < min((conversion.costs.get(node.id, 1) for node in conversion.changed), default=math.inf):
            return
        every = self._losses_of(recipe, steps).items()
        losses = {nodes: loss for nodes, loss in every if all(map(conversion.has_own_name, nodes))}

        def plan(room: int) -> Plan:
            nodes = _to_restore(trials, losses, room)
            return (*start, Action(RESTORE, nodes, recipe.excluding(conversion, nodes))) if nodes else start

        *_, restored = _fitted(plan, room, size, trials, steps)
        yield restored
        if self._excess(restored, steps) < self._excess(start, steps) / 2:  # Those nodes may have hidden the rest.
            yield from self._improved(restored, size, steps)

    def _improved(self, plan: Plan, size: float, steps: Steps) -> Iterator[Plan]:
        """The plan with one more setting each time.

        One source of error can hide another, so what did not help is tried again once something else has.
        """
        conversion, tried = self._trials.conversion, dict[str, int]()
        restored = {node for action in plan if action.text == RESTORE for node in action.nodes}
        while actions := [a for a in self._recipe_of(plan).improvements(conversion) if tried.get(a.text) != len(plan)]:
            action = min(actions, key=lambda each: tried.get(each.text, -1))
            tried[action.text] = len(plan)
            longer = (*plan, action._replace(nodes=tuple(node for node in action.nodes if node not in restored)))
            fits = (outcome_of(longer, self._trials, steps).size or math.inf) <= size
            if fits and self._excess(longer, steps) < _WORTHWHILE * self._excess(plan, steps):
                yield (plan := longer)

    def _excess(self, plan: Plan, steps: Steps) -> float:
        return outcome_of(plan, self._trials, steps).error - self._floor

    def _recipe_of(self, plan: Plan) -> Recipe:
        recipe = plan[-1].result if plan else self._recipe
        assert isinstance(recipe, Recipe)
        return recipe

    def _losses_of(self, recipe: Recipe, steps: Steps) -> Losses:
        """With other settings other nodes do the harm, so that model is diagnosed in its turn."""
        if recipe not in self._losses:
            subjects, model = self._trials.subjects, self._trials.model(recipe, steps)
            assert model
            samples = subjects.samples
            arguments = DiagnoseArguments(samples=samples.feeds(), metric=samples.metric, runtimes=subjects.runtimes)
            self._losses[recipe] = diagnose_models(subjects.models[0], model, arguments, steps.poll).losses
        return self._losses[recipe]


class MixingPrecisions:
    """Gives each weight in blocks the precision that its harm is worth, from larger blocks up to float.

    A node's loss at another precision is taken to change as the whole model's does when all nodes get that precision.
    """

    def __init__(self, trials: Trials, start: Plan, diagnosis: DiagnosisResult) -> None:
        assert isinstance(trials.recipe, Blocks)
        self._trials, self._start, self._recipe, self._floor = trials, start, trials.recipe, diagnosis.floor
        self._usual = [node for node, each in self._recipe.precisions if each == self._recipe.usual]
        self._losses: dict[int, float] = defaultdict(float)
        for nodes, loss in diagnosis.losses.items():
            for node in nodes:
                self._losses[node] += loss / len(nodes)

    def settings(self, size: float, steps: Steps) -> Iterator[Plan]:
        yield self._start
        for precision in self._recipe.alternatives() if self._usual else ():
            outcome_of(plan := self._uniform(precision), self._trials, steps)
            yield plan

    def within(self, size: int, steps: Steps) -> Iterator[Plan]:
        trials, conversion, usual = self._trials, self._trials.conversion, self._recipe.usual

        def loss(plan: Plan) -> float:
            return trials.subjects.samples.metric.loss(outcome_of(plan, trials, steps).error - self._floor)

        ratios = {each: loss(self._uniform(each)) / (loss(self._start) or 1) for each in self._recipe.alternatives()}
        choices: dict[int, dict[Precision | None, tuple[int, float]]] = {}
        # A node that no sample reached has no loss, and keeps its precision.
        for node in (node for node in self._usual if self._losses[node.id] and conversion.has_own_name(node.id)):
            *_, rows, columns = map(int, conversion.a.shape(conversion.weights(node)[-1]) or ())  # type: ignore[arg-type]
            known: dict[Precision | None, tuple[int, float]] = {None: (4 * rows * columns, 0.0)}
            known |= {each: (each.size(rows, columns), ratio) for each, ratio in (ratios | {usual: 1.0}).items()}
            choices[node.id] = {
                each: (count - usual.size(rows, columns), ratio * self._losses[node.id])
                for each, (count, ratio) in known.items()
            }

        def plan(room: int) -> Plan:
            chosen, actions, recipe = _allocated(choices, room), list(self._start), self._recipe
            groups = grouped((node for node in chosen if chosen[node] != usual), chosen.__getitem__)
            for precision, nodes in sorted(groups.items(), key=lambda group: -ratios.get(group[0], 0.0)):  # type: ignore[arg-type]
                if precision:
                    recipe = recipe.with_precisions(dict.fromkeys(nodes, precision))
                else:
                    recipe = recipe.excluding(conversion, nodes)
                actions.append(Action(str(precision or RESTORE), tuple(nodes), recipe))
            return tuple(actions)

        return _fitted(plan, size - (outcome_of(self._start, trials, steps).size or size), size, trials, steps)

    def _uniform(self, precision: Precision) -> Plan:
        nodes = tuple(node.id for node in self._usual)
        recipe = self._recipe.with_precisions(dict.fromkeys(nodes, precision))
        return (*self._start, Action(str(precision), nodes, recipe))


def _to_restore(trials: Trials, losses: Losses, room: int) -> tuple[int, ...]:
    return tuple(restoring_order(losses, room, lambda node: trials.conversion.costs.get(node, 1)))


def _fitted(plan: Callable[[int], Plan], room: int, size: int, trials: Trials, steps: Steps) -> Iterator[Plan]:
    """The plan for so many more bytes and, while its real size is too large, plans for fewer."""
    for attempt in range(_ATTEMPTS):
        found = plan(room)
        actual = outcome_of(found, trials, steps).size
        yield found
        if actual is None or actual <= size:
            return
        # The plan may not have used all its room, in which case a little less changes nothing.
        excess, smaller = (actual - size) << attempt, room
        while plan(smaller := room - excess) == found and excess < size:
            excess *= 2
        room = smaller


def _allocated(choices: dict[int, dict[Precision | None, tuple[int, float]]], room: int) -> dict[int, Precision | None]:
    """For each node one of its choices, which add bytes and leave a loss: the least loss that fits in `room`.

    This is a multiple-choice knapsack, solved by dynamic programming. If nothing fits, each node gets its smallest.
    """
    smallest = {node: min(size for size, _ in options.values()) for node, options in choices.items()}
    room = max(room - sum(smallest.values()), 0)
    unit = room // _KNAPSACK_UNITS + 1
    least, tables = np.zeros(room // unit + 1), []  # The least loss so far, by the units that may be spent.
    for node, options in choices.items():
        costs = [-((smallest[node] - size) // unit) for size, _ in options.values()]
        losses = np.full((len(costs), len(least)), np.inf)
        for row, cost, (_, loss) in zip(losses, costs, options.values(), strict=True):
            row[cost:] = least[: max(len(least) - cost, 0)] + loss
        least = losses.min(axis=0)
        tables.append((node, costs, losses.argmin(axis=0).astype(np.uint8)))
    chosen, left = {}, len(least) - 1
    for node, costs, best in reversed(tables):
        chosen[node] = list(choices[node])[best[left]]
        left -= costs[best[left]]
    return dict(reversed(chosen.items()))
