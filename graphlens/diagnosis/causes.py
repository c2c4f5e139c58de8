"""Which differences do harm, by applying them to a: each alone, and then in sets for what that does not explain."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from ..comparison.regions.alignment import Alignment
from ..comparison.regions.cuts import A
from ..graph.grouping import grouped
from ..values.distance import ROUNDING
from .differences import ChangedRegion
from .hybrid import Experiment
from .samples import Samples, Steps
from .search import MOST_EXPERIMENTS, fewest, sensitivities

Group = tuple[ChangedRegion, ...]

_MOST_SETS = 4
_RADIUS = 3


class Harmful(NamedTuple):
    """Differences that were measured together, and the error at the outputs with only them applied."""

    group: Group
    error: float
    is_joint: bool = False
    """Whether none of them does harm without all the others."""


class _Diffuse(Exception):
    """No small set accounts for the error."""


class Trials:
    """Errors of mixes of the models, each measured once. `error` is b's own, and `worst` its worst sample."""

    def __init__(self, experiment: Experiment, samples: Samples, error: float, worst: int) -> None:
        self.experiment, self._samples, self.error, self.worst = experiment, samples, error, worst
        self.floor = samples.error(samples.expected)
        """What the metric gives for a's own outputs."""
        self._errors: dict[tuple[frozenset[ChangedRegion], bool], float] = {}

    def error_without(self, restored: Collection[ChangedRegion], steps: Steps) -> float:
        """Of b, with these regions as they are in a."""
        return self._measured(frozenset(restored), False, steps) if restored else self.error

    def error_alone(self, group: Sequence[ChangedRegion], steps: Steps) -> float:
        """Of a with these differences. What cannot run without b's weights is measured against an a that has those."""
        if not (below := [each.on_top_of for each in group if each.on_top_of and each.on_top_of not in group]):
            return self._measured(frozenset(group), True, steps)
        steps.advance()
        return self._samples.error(self.experiment.with_only(group, steps), self.experiment.with_only(below, steps))

    def harmful(
        self, differences: list[ChangedRegion], others: list[ChangedRegion], alignment: Alignment, steps: Steps
    ) -> tuple[list[Harmful], list[Harmful]]:
        """What does harm, and the groups that were not split. `others` are the regions that agree on their own."""
        steps.expect(min(len(differences), MOST_EXPERIMENTS) + 1)
        least = self.floor + min(ROUNDING / 10, (self.error - self.floor) / 100)
        alone, groups = sensitivities(differences, lambda group: self.error_alone(group, steps), least)
        found: dict[Group, float] = {(each,): error for each, error in alone.items() if error > least}
        if self._fall_short(found | groups):
            found = self._by_node(differences, found, steps)
        # What was found may also be a part of something far worse.
        is_short = bool(found) and self._fall_short(found | groups)
        tried = set() if is_short else {each for group in (*found, *groups) for each in group}
        order = {cut: place for place, cut in enumerate(alignment.pairs)}
        rest = sorted((each for each in (*differences, *others) if each not in tried), key=lambda d: order[d.cuts[0]])
        searched = self._sets(rest, 0.5 if is_short else 0.1, alignment, steps)
        sets = [Harmful(group, self.error_alone(group, steps), True) for group in searched if group not in found]
        singles = [Harmful(*each, len(each[0]) > 1 and each[0] in found) for each in self._joined(found, steps).items()]
        return [each for each in (*singles, *sets) if each.error > least], [Harmful(*each) for each in groups.items()]

    def _measured(self, group: frozenset[ChangedRegion], is_applied: bool, steps: Steps) -> float:
        if (group, is_applied) not in self._errors:
            outputs = (self.experiment.with_only if is_applied else self.experiment.without)(group, steps)
            self._errors[group, is_applied] = self._samples.error(outputs)
            steps.advance()
        return self._errors[group, is_applied]

    def _fall_short(self, errors: dict[Group, float]) -> bool:
        """Whether they cannot explain b's error, even if all of them pull the same way."""
        return math.fsum(error - self.floor for error in errors.values()) < 0.75 * (self.error - self.floor)

    def _by_node(self, differences: list[ChangedRegion], found: dict[Group, float], steps: Steps) -> dict[Group, float]:
        """A runtime takes its integer kernel only for a node with all its quantisers, and that may be the fault."""
        at_nodes = ((node, each) for each in differences for node in each.nodes)
        for group in (tuple(each for _, each in pairs) for pairs in grouped(at_nodes, lambda pair: pair[0]).values()):
            apart = math.fsum(found.get((each,), self.floor) - self.floor for each in group)
            if len(group) > 1 and (error := self.error_alone(group, steps)) - self.floor > 2 * apart:
                found = {other: each for other, each in found.items() if other[1:] or other[0] not in group}
                found[group[::-1]] = error
        return found

    def _joined(self, found: dict[Group, float], steps: Steps) -> dict[Group, float]:
        """Differences that undo each other are one, as when a scale moves from one weight to the next."""
        joined, pending = dict(found), [group for group, error in found.items() if error > 2 * self.error]
        while pending:
            group = pending.pop(0)
            for count in range(1, min(len(pending), _MOST_SETS) + 1):
                parts = [group, *pending[:count]]
                whole = tuple(each for part in parts for each in part)
                if (error := self.error_alone(whole, steps)) < min(joined[part] for part in parts) / 10:
                    joined = {other: each for other, each in joined.items() if other not in parts} | {whole: error}
                    pending[:count] = [whole] if error > 2 * self.error else []
                    break
        return joined

    def _sets(self, rest: list[ChangedRegion], share: float, alignment: Alignment, steps: Steps) -> Iterator[Group]:
        """Sets that do a `share` of b's harm on its worst sample, of which none can be spared, as a wrong fusion."""
        samples, worst, known = self._samples, [self.worst], dict[frozenset[ChangedRegion], float]()
        excess = self.error - self.floor if math.isfinite(self.error) else 1.0
        floor = samples.error(samples.expected, numbers=worst)

        def harm(group: Iterable[ChangedRegion]) -> float:
            if (key := frozenset(group)) not in known:
                if len(known) > MOST_EXPERIMENTS / 2:
                    raise _Diffuse
                steps.advance()
                known[key] = samples.error(self.experiment.with_only(key, steps), numbers=worst) - floor if key else 0
            return known[key]

        def is_enough(group: Iterable[ChangedRegion]) -> bool:
            return harm(group) > excess * share

        def completed(group: list[ChangedRegion]) -> list[ChangedRegion]:
            """Part of a pattern can be fused wrongly too, but in another way than it is among its neighbours."""
            near = _neighbours(group, rest, alignment)

            def is_as_wrong(more: list[ChangedRegion]) -> bool:
                return math.isclose(harm([*group, *more]), harm([*group, *near]), rel_tol=0.01)

            if not near or is_enough(near) or not is_enough([*group, *near]) or is_as_wrong([]):
                return group
            return [*group, *fewest(near, is_as_wrong)]

        try:
            for _ in range(_MOST_SETS):
                if excess <= 0 or not is_enough(rest):
                    return
                steps.expect(2 * len(rest).bit_length() + 8)
                chosen = set(completed(fewest(rest, is_enough)))
                yield tuple(each for each in rest if each in chosen)
                rest = [each for each in rest if each not in chosen]
        except _Diffuse:
            return


def _neighbours(group: list[ChangedRegion], among: list[ChangedRegion], alignment: Alignment) -> list[ChangedRegion]:
    near = {cut for each in group for cut in each.cuts}
    for _ in range(_RADIUS):
        pairs = [alignment.pairs[cut] for cut in near if cut in alignment.pairs]
        near.update(*(pair.sources[A].values() for pair in pairs), *(alignment.readers.get(cut, ()) for cut in near))
    return [each for each in among if each not in group and not near.isdisjoint(each.cuts)]
