"""A run in which a computes some regions and b the others, each from the values that the rest really gives it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Protocol

from ..comparison.compared_model import ComparedModel
from ..comparison.regions.cuts import SIDES, A, B, Cut
from ..comparison.regions.running import Occurrences, run_from
from ..execution.capture import RuntimeRefused
from ..graph.records import TensorId
from ..graph.types import Value, numpy_dtype
from ..values.distance import Distance, distance
from .differences import ChangedRegion
from .samples import Outputs, Steps
from .subjects import Subjects


class Experiment(Protocol):
    """A way to get the outputs of a mix of the two models."""

    def with_only(self, applied: Collection[ChangedRegion], steps: Steps) -> Outputs:
        """a, with just these of b's differences."""

    def without(self, restored: Collection[ChangedRegion], steps: Steps) -> Outputs:
        """b, with these regions as they are in a."""


class Hybrid:
    """The experiment for any two runtimes that replay regions."""

    def __init__(self, subjects: Subjects) -> None:
        self._subjects = subjects

    def with_only(self, applied: Collection[ChangedRegion], steps: Steps) -> Outputs:
        swapped = self._whole([each for each in applied if not each.weights])
        weights = [each for each in applied if each.weights and each.cuts[0] not in swapped]
        return _Mix(self._subjects, swapped, A, weights, steps).outputs

    def without(self, restored: Collection[ChangedRegion], steps: Steps) -> Outputs:
        return _Mix(self._subjects, self._whole(restored), B, [], steps).outputs

    def results(self, applied: Collection[ChangedRegion], number: int, steps: Steps) -> dict[Cut, Distance]:
        """How far from a's own each value is that b's regions give to the rest of a. Raises RuntimeRefused."""
        mix, recorded = _Mix(self._subjects, self._whole(applied), A, [], steps), self._subjects.recorded(number)
        values = mix.values(number, recorded, sides=(B,))
        return {cut: distance(_taken(recorded, cut, A), values[cut]) for cut in mix.wanted[B]}

    def _whole(self, differences: Collection[ChangedRegion]) -> set[Cut]:
        """Their cuts, and with a node that holds subgraphs all that is inside."""
        alignment = self._subjects.alignment
        cuts = {cut for each in differences for cut in each.cuts}
        return cuts.union(*(alignment.inside(alignment.pairs[cut]) for cut in cuts))


class _Mix:
    """The `base` model computes all regions but the `swapped` ones.

    Each model runs all its regions at once, fed with the other's latest values, in turn until none changes. Every turn
    settles at least the next region or iteration, and a runtime compiles only one program however often they alternate.
    """

    def __init__(
        self, subjects: Subjects, swapped: set[Cut], base: int, weights: list[ChangedRegion], steps: Steps
    ) -> None:
        self._subjects, self._swapped, self._base, self._steps = subjects, swapped, base, steps
        alignment = self._alignment = subjects.alignment
        self._weights = {ref: source for each in weights for ref, source in each.weights.items()}
        cuts = alignment.before(alignment.outputs)
        changed = swapped.union(*(each.cuts for each in weights))
        if base == A and not any(map(alignment.graph, changed)):  # Up to there, a's recorded values stand.
            cuts &= alignment.after(changed)
        pairs = [pair for cut, pair in alignment.pairs.items() if cut in cuts and self._origin(cut) is cut]
        computed = {pair.cut for pair in pairs}
        self._outputs = list(map(self._origin, alignment.outputs))
        self._fed: tuple[dict[TensorId, tuple[Cut, Cut]], ...] = ({}, {})
        """For each model, the tensors that it is fed: the cut of each, and the one that gives its value."""
        for pair in pairs:
            side = self._side(pair.cut)
            inside = {ref: cut for cut in alignment.inside(pair) for ref in self._read(cut, side)}
            for ref, cut in (inside | pair.sources[side]).items():
                origin = self._origin(cut)
                is_own = origin in computed and self._side(origin) == side
                is_own = is_own or (origin not in alignment.pairs and (side == base or not alignment.graph(origin)))
                if not (is_own and (origin is cut or ref == origin.refs[side])):
                    self._fed[side][ref] = cut, origin
        read = dict.fromkeys([*(origin for fed in self._fed for _, origin in fed.values()), *self._outputs])
        is_computed = {cut: cut in computed or (cut not in alignment.pairs and alignment.graph(cut)) for cut in read}
        self.wanted = [[cut for cut in read if is_computed[cut] and self._side(cut) == side] for side in SIDES]
        self._read_cuts = list(read)

    def outputs(self, number: int) -> list[Value]:
        values = self.values(number, self._subjects.recorded(number))
        return [values[cut][0] for cut in self._outputs]

    def values(self, number: int, recorded: ComparedModel, sides: tuple[int, ...] = (B, A)) -> dict[Cut, list[Value]]:
        """Those of the cuts that pass from one model to the other, and of the outputs."""
        values = {cut: _taken(recorded, cut, A) for cut in self._read_cuts}
        stale, failures = [side for side in sides if self.wanted[side]], dict[int, RuntimeRefused | None]()
        for _ in range(2 * sum(map(len, values.values())) + 2):  # Random operators never settle.
            if not stale:
                break
            self._steps.poll()
            side = stale.pop(0)
            results, failures[side] = self._run(side, number, values)
            changed = {cut for cut in results if distance(values[cut], results[cut]).max_abs}
            values |= results
            readers = (s for s in sides if any(origin in changed for _, origin in self._fed[s].values()))
            stale += [each for each in readers if each not in stale and self.wanted[each]]
        if failure := failures.get(B) or failures.get(A):
            raise failure
        return values

    def _run(
        self, side: int, number: int, values: Mapping[Cut, list[Value]]
    ) -> tuple[dict[Cut, list[Value]], RuntimeRefused | None]:
        """The values that one model gives, and its failure, which may go once its inputs have settled."""
        subjects, graph = self._subjects, self._alignment.graph
        feed = {ref: [value] for ref, value in subjects.feed(side, number).items()}
        for ref, (cut, origin) in self._fed[side].items():
            feed[ref] = [cut.given(side, ref, value) for value in values[origin]]
        feed |= self._weights_of_b() if side == A else {}
        wanted = [cut.refs[side] for cut in self.wanted[side]]
        run = run_from(subjects.models[side], subjects.runtimes[side], wanted, feed)
        model = (subjects.matching.a, subjects.matching.b)[side].with_run(run)
        results = {cut: found for cut in self.wanted[side] if (found := _taken(model, cut, side))}
        for cut in results:  # A region that reads nothing of its loop runs once, and serves each iteration.
            results[cut] *= len(values[cut]) if graph(cut) and side != self._base and len(results[cut]) == 1 else 1
        lacking = [cut.refs[side] for cut in self.wanted[side] if cut not in results and not graph(cut)]
        cause = next(iter(run.store.failures.values()), None) or (run.reason(lacking[0]) if lacking else None)
        return results, RuntimeRefused(f"{run.network.label}: {cause}", cause=cause) if cause else None

    def _weights_of_b(self) -> Occurrences:
        a, b = self._subjects.matching.a, self._subjects.matching.b
        return {
            ref: [
                layout.to_a(value).astype(numpy_dtype(a.type(ref)[0] or "float32")) for value in b.values(right) or ()
            ]
            for ref, (right, layout) in self._weights.items()
        }

    def _side(self, cut: Cut) -> int:
        return 1 - self._base if cut in self._swapped else self._base

    def _origin(self, cut: Cut) -> Cut:
        """The cut whose value this one has: an earlier one, if its model has no nodes for it."""
        while (pair := self._alignment.pairs.get(cut)) and not pair.regions[side := self._side(cut)].nodes:
            cut = pair.sources[side][cut.refs[side]]
        return cut

    def _read(self, cut: Cut, side: int) -> list[TensorId]:
        """The tensors through which one model's nodes get a cut's value."""
        refs = [cut.refs[side], *(cut.copies if side == B else ())]
        return [ref for ref in refs if self._alignment.ends[side].get(ref) is cut]


def _taken(model: ComparedModel, cut: Cut, side: int) -> list[Value]:
    return [cut.taken(side, value) for value in model.occurrences(cut.refs[side])]
