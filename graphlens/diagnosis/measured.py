"""A diagnosis by experiment, for any two models whose runtimes replay regions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from ..comparison.regions.cuts import A, B, Cut
from ..comparison.regions.faults import Fault
from ..comparison.regions.replay import Replay
from ..comparison.regions.wording import origins
from ..comparison.result import ComparisonResult
from ..execution.capture import RuntimeRefused
from ..graph.messages import names_in
from ..graph.origin import QUOTED_LINE
from ..graph.records import TensorId
from ..graph.text import clause, element_text, listed, shortened
from ..model import LoadedModel
from ..values.distance import ROUNDING, Distance
from .causes import Group, Harmful, Trials
from .differences import ChangedRegion, changed_regions, new_faults
from .hybrid import Experiment, Hybrid
from .overflow import Overflows
from .ranges import range_use
from .remedy.passes import passes_to_disable
from .remedy.reproducer import FaultyPart, faulty_part
from .remedy.restore import Restorer
from .result import Cause, DiagnosisResult, shares
from .samples import Steps
from .subjects import Subjects

_EXAMINED_SHARE = 0.01
"""A lesser cause is not worth reading its values for."""


class Measured(DiagnosisResult):
    """Regions are replayed to find those that differ. Hybrids of the models then tell the harm that each does."""

    def __init__(
        self,
        subjects: Subjects,
        measured: tuple[float, list[Distance]],
        compare: Callable[[], ComparisonResult],
        steps: Steps,
    ) -> None:
        super().__init__(subjects, measured, compare)
        self._hybrid, self._members = Hybrid(subjects), dict[Cause, Group]()
        self._overflows = Overflows(subjects, steps)
        self.notes += self._overflows.notes
        differences = self._differences(measured[1], steps) if self.differs else []
        switched = self._switched(differences, steps)
        self._trials = Trials(switched or self._hybrid, self.samples, self.error, self.worst)
        self.differences, self.losses, self.floor = differences, defaultdict(float), self._trials.floor
        if self.differs:
            self.passes = passes_to_disable(subjects, max(each.rel_l2 for each in measured[1]), steps)
            others = [] if switched else list(self._agreeing(differences))
            found, unsplit = self._trials.harmful(differences, others, subjects.alignment, steps)
            differences += [each for harmful in found for each in harmful.group if not each.text]
            self._rank(found, unsplit, steps)
        self._restorer = Restorer(subjects, self._trials, differences, self.losses)

    def _differences(self, distances: list[Distance], steps: Steps) -> list[ChangedRegion]:
        """Those of all samples whose outputs differ. The worst sample settles the cuts."""
        subjects, faults, largest = self.subjects, dict[Cut, Fault](), 0.0
        differing = (number for number, each in enumerate(distances) if each.exceeds_rounding and number != self.worst)
        for number in (self.worst, *differing):
            if (sides := subjects.runs(number, steps))[B].run:
                with suppress(RuntimeRefused):  # The search over sets needs no replay.
                    replay = Replay(subjects.alignment, sides)
                    replay = replay.checked() if number == self.worst and not subjects.is_one_model else replay
                    subjects.alignment = replay.alignment
                    faults |= dict(new_faults(replay, faults))
                    largest = max([largest, *(replay.errors[cut].rel_l2 for cut in faults if cut in replay.errors)])
        if subjects.runtimes[A] != subjects.runtimes[B] and not any(each.is_exact for each in distances):
            # Other kernels round in other ways, and in a deep model that adds up.
            self.differs = max(largest, *(each.rel_l2 for each in distances)) > 10 * ROUNDING
        return changed_regions(subjects.matching.a, [faults[cut] for cut in subjects.alignment.pairs if cut in faults])

    def _switched(self, differences: list[ChangedRegion], steps: Steps) -> Experiment | None:
        if not (self.differs and differences and self.subjects.can_be_joined):
            return None
        from .onnx.switched import switched  # Imports onnx, which is slow.

        return switched(self.subjects, differences, self.worst, steps)

    def _agreeing(self, differences: list[ChangedRegion]) -> Iterator[ChangedRegion]:
        alignment, a = self.subjects.alignment, self.subjects.matching.a
        useful = alignment.before(alignment.outputs).difference(*(each.cuts for each in differences))
        for cut, pair in alignment.pairs.items():
            if cut in useful and not alignment.inside(pair):
                nodes = frozenset(pair.regions[A].nodes - a.flow.fixed or [cut.refs[A][0]])
                yield ChangedRegion((cut,), "operator", cut.refs, nodes)

    def _rank(self, found: list[Harmful], unsplit: list[Harmful], steps: Steps) -> None:
        floor, metric = self.floor, self.samples.metric
        parts = shares([each.error - floor for each in (*found, *unsplit)], metric)
        for harmful, share in zip(found, parts, strict=False):
            is_runtime = any(not each.text for each in harmful.group)
            causes = self._of_runtime(harmful, share, steps) if is_runtime else [self._of_differences(harmful, share)]
            self._members |= dict.fromkeys(causes, harmful.group)
            self.losses[causes[0].nodes] += metric.loss(harmful.error - floor)
        for group, error, _ in unsplit:
            for each in group:
                self.losses[each.nodes] += metric.loss(error - floor) / len(group)
        self.causes = sorted(self._members, key=lambda cause: -cause.share * (self._row_count(cause)))
        if unsplit:
            count, worst = sum(len(each.group) for each in unsplit), max(each.error for each in unsplit)
            self.notes.append(
                f"{count:,} more differences were tried only in groups, the worst of which gave {worst:.3g}."
            )
        if self.error <= floor:
            self.notes.append("The outputs differ, but the metric is no worse for it.")
        elif not self.causes:
            self.causes = [self._of_whole_model(steps)]

    def _row_count(self, cause: Cause) -> int:
        """The nodes of a runtime's fault divide its share, and stay together."""
        return sum(group is self._members[cause] for group in self._members.values())

    def _of_differences(self, harmful: Harmful, share: float) -> Cause:
        first, *others = harmful.group
        values = range_use(self.subjects, first) if share >= _EXAMINED_SHARE else None
        sentences = [first.text, values.reason if values else ""]
        if others:
            keys = listed(repr(self.a.network.key(each.refs[A])) for each in others)
            sentences += [
                f"It is measured with what differs at {keys}.",
                "Each does little without the others." * harmful.is_joint,
            ]
        if first.kind != "weight":
            sentences.append(self._overflows.about(self.subjects.alignment.pairs[first.cuts[0]]))
        nodes = frozenset().union(*(each.nodes for each in harmful.group))
        return replace(self._cause(first, harmful.error, share, sentences, nodes), values=values)

    def _of_runtime(self, harmful: Harmful, share: float, steps: Steps) -> list[Cause]:
        """One for each region of a set that b's runtime gets wrong, starting with the one whose result is wrong."""
        group, key, name = harmful.group, self.a.network.key, self.subjects.runtimes[B].name
        wrong = group[-1]
        try:
            results = self._hybrid.results(group, self.worst, steps)
            cut = max(results, key=lambda each: results[each].rel_l2)
            wrong = next((each for each in group if cut in each.cuts), wrong)
            error = results[cut].rel_l2
            how = f"by a relative error of {element_text(error, 3)}" if error < float("inf") else "in shape, NaN or Inf"
            symptom = f"gets {key(wrong.refs[A])!r} wrong, {how}"
        except self.samples.failures as failure:
            symptom = f"fails: {_cause_of(failure)}"
        nodes = frozenset().union(*(each.nodes for each in group))
        ops = listed((node.op for node in self.subjects.matching.a.in_order(nodes)), 12)
        alone = "Given this node alone" if len(nodes) == 1 else f"Given these {len(nodes)} nodes, and no fewer"
        other = f"One of the {len(nodes)} nodes that {name} needs to go wrong at {key(wrong.refs[A])!r}."
        texts = {wrong: f"{alone} ({ops}), {name} {symptom}."} | {each: other for each in group if each is not wrong}
        return [
            self._cause(each, harmful.error, share / len(group), [text, self._origin(each.refs[A])], nodes)
            for each, text in texts.items()
        ]

    def _of_whole_model(self, steps: Steps) -> Cause:
        """Where no few regions do the harm, as when the runtime refuses the file for something other than a node."""
        refs, text = self.subjects.alignment.outputs[0].refs, "No few nodes account for it: it takes the whole model."
        try:
            self.subjects.outputs_of_b(steps)(self.worst)
        except self.samples.failures as failure:
            named = (self.subjects.alignment.ends[B].get(ref) for ref in names_in(str(failure), self.b.network))
            refs = next((cut.refs for cut in named if cut), refs)
            text = f"No node fails alone, but {self.subjects.runtimes[B].name} refuses the whole: {_cause_of(failure)}."
        return self._cause(ChangedRegion((), "operator", refs, frozenset()), self.error, 1.0, [text], frozenset())

    def _cause(
        self, at: ChangedRegion, error: float, share: float, sentences: list[str], nodes: frozenset[int]
    ) -> Cause:
        if self.passes:
            sentences = [*sentences, f"Disabling {listed(self.passes)} fixes the model."]
        text, origin = " ".join(filter(None, sentences)), self.a.network.origin(self.a.network.nodes[at.refs[A][0]])
        if origin and origin.source and origin.source.code and at.refs[A][0] in nodes:
            text += f"{QUOTED_LINE}{shortened(origin.source.code, 120)}"
        return Cause(*at.refs, "pass" if self.passes else at.kind, error, share, text, nodes)

    def _origin(self, ref: TensorId) -> str:
        return origins(self.subjects.matching.a, [self.a.network.nodes[ref[0]]])

    def _order(self) -> list[int]:
        return self._restorer.order()

    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float:
        return self._restorer.error_left(nodes, steps)

    def nodes_to_restore(self, nodes: int | None, error: float | None, steps: Steps) -> list[int]:
        if nodes is None and error is None and any(each.is_rounding for each in self.differences):
            error = self.acceptable_error
        return self._restorer.best(nodes, error, steps)

    def restored(self, nodes: Collection[int]) -> LoadedModel | None:
        return self._restorer.model(nodes)

    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart:
        group = self._members.get(cause, ())
        distances = self.samples.measured(self._trials.experiment.with_only(group, steps))[1]
        number = max(range(len(distances)), key=lambda each: distances[each].rel_l2)
        return faulty_part(self.subjects, [cut for each in group for cut in each.cuts], number, steps)


def _cause_of(failure: Exception) -> str:
    return clause(failure.cause if isinstance(failure, RuntimeRefused) else "its process dies")
