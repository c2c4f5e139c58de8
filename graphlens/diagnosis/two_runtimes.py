"""One ONNX model on two runtimes: the nodes that the second gets wrong, and the passes that make it do so."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

from ..backends.runtime import Runtime, RuntimeLike
from ..comparison.result import ComparisonResult
from ..execution.capture import RunArguments, RuntimeRefused
from ..graph.records import TensorId
from ..graph.text import counted, listed, shape_text, shortened
from ..graph.types import Value
from ..model import LoadedModel
from . import code
from .onnx.parts import PartCutter
from .passes import curing_passes, without
from .reproducer import FaultyPart
from .result import Cause, DiagnosisResult, MeasuredRemedy, node_names, shares
from .samples import ROUNDING, Feed, Samples, Steps, outputs_of, relative_error
from .search import fewest

_MAX_SITES = 4
_RADIUS = 3
_MESSAGE_WIDTH = 400


class _Trial(NamedTuple):
    """What came of running some nodes on b, and all others on a."""

    outputs: list[Value] | None
    """The model's. None if there are none to be had."""
    worst: TensorId
    symptom: str


class TwoRuntimes(DiagnosisResult):
    """A site is a set of nodes that b gets wrong when it runs just those, and from which no node can be left out."""

    def __init__(
        self,
        model: LoadedModel,
        runtimes: tuple[RuntimeLike, Runtime],
        samples: Samples,
        compare: Callable[[], ComparisonResult],
        steps: Steps,
    ) -> None:
        super().__init__(model, model, samples, compare)
        self._reference, self._runtime = runtimes
        self.titles = model.network.label, f"the same on {self._runtime!r}"
        steps.expect(60)
        self.error, gaps = samples.error_and_gaps(self._outputs_on(self._runtime, steps))
        self.differs = max(gaps) > ROUNDING
        if not self.differs:
            return
        self._sample = gaps.index(max(gaps))
        self._feed = samples.feed(self._sample)
        self._noticeable = max(ROUNDING, min(max(gaps), 1.0) / 10)
        self.passes = curing_passes(model, self._runtime, self._feed, lambda each: self._cures(each, steps), steps)
        self._run = model.run(RunArguments(self._feed), self._reference, progress=steps.poll)
        self._cutter = PartCutter(self._run)
        self._find_causes(steps)

    def _cures(self, runtime: Runtime, steps: Steps) -> bool:
        steps.advance()
        return max(self.samples.gaps(self._outputs_on(runtime, steps))) <= max(ROUNDING, self._noticeable / 1000)

    def _outputs_on(self, runtime: Runtime, steps: Steps) -> Callable[[Feed], list[Value]]:
        return lambda feed: outputs_of(self.a, feed, runtime, steps)

    def _find_causes(self, steps: Steps) -> None:
        trial = cache(lambda nodes: self._trial(nodes, steps))
        expected = self.samples.expected(self._sample)

        def is_faulty(nodes: Collection[int]) -> bool:
            return bool(nodes) and relative_error(expected, trial(frozenset(nodes)).outputs) > self._noticeable

        def completed(site: frozenset[int], rest: list[int]) -> frozenset[int]:
            """Part of a pattern can be fused wrongly too, but in another way than it is among its neighbours."""
            near = self._neighbours(site, rest)
            if not near or is_faulty(near) or not is_faulty([*site, *near]):
                return site
            wrong = trial(site.union(near)).outputs

            def is_as_wrong(more: list[int]) -> bool:
                return relative_error(wrong, trial(site.union(more)).outputs) <= self._noticeable

            return site if is_as_wrong([]) else site.union(fewest(near, is_as_wrong))

        rest, sites = self._cutter.nodes, list[frozenset[int]]()
        while is_faulty(rest):
            if len(sites) == _MAX_SITES:
                self.notes.append(
                    f"The search ended after {_MAX_SITES} places, and the other nodes are not right either."
                )
                break
            steps.expect(30)
            sites.append(completed(frozenset(fewest(rest, is_faulty)), rest))
            rest = [node for node in rest if node not in sites[-1]]
        if not sites:
            self.notes.append("The fault does not show in a copy of the model's nodes, so none can be named.")
        errors = [self.samples.measure(expected, got) if (got := trial(s).outputs) else math.inf for s in sites]
        ranked = sorted(zip(errors, shares(errors), sites, strict=True), key=lambda each: -each[0])
        for error, share, site in ranked:
            self.causes += self._causes_at(site, trial(site), error, share)

    def _neighbours(self, site: frozenset[int], among: list[int]) -> list[int]:
        network, found, allowed = self.a.network, set(site), set(among)
        for _ in range(_RADIUS):
            for node in [network.nodes[each] for each in found]:
                readers = (reader for ref in node.refs for reader in network.consumers(ref))
                found |= allowed & {*readers, *(ref[0] for ref in network.needs(node))}
        return [node for node in among if node in found - site]

    def _trial(self, nodes: frozenset[int], steps: Steps) -> _Trial:
        steps.advance()
        part, key = self._cutter.part(nodes), self.a.network.key
        try:
            given = dict(zip(part.outputs, outputs_of(part.model, part.feed, self._runtime, steps), strict=True))
        except RuntimeRefused as refusal:
            return _Trial(None, part.outputs[-1], f"fails: {shortened(refusal.cause, _MESSAGE_WIDTH)}")
        gaps = {ref: relative_error(self._run.value(ref), value) for ref, value in given.items()}
        worst = max(gaps, key=gaps.__getitem__)
        for ref, value in given.items():
            if (shape := getattr(value, "shape", None)) != self._run.shape(ref):
                shapes = f"{shape_text(shape)} instead of {shape_text(self._run.shape(ref))}"
                return _Trial(None, ref, f"gives {key(ref)!r} the shape {shapes}")
        symptom = f"gets {key(worst)!r} wrong, by a relative error of {gaps[worst]:.3g}"
        if not gaps[worst]:
            return _Trial(self.samples.expected(self._sample), worst, symptom)
        try:
            wrong = {ref: value for ref, value in given.items() if gaps[ref]}
            return _Trial(outputs_of(self.a, self._feed, self._reference, steps, wrong), worst, symptom)
        except RuntimeRefused:
            return _Trial(None, worst, symptom)

    def _causes_at(self, site: frozenset[int], trial: _Trial, error: float, share: float) -> list[Cause]:
        """One for each node, starting with the one whose result is wrong."""
        network = self.a.network
        nodes = [network.nodes[node] for node in self._cutter.nodes if node in site]
        alone = "Given this node alone" if len(site) == 1 else f"Given these {len(site)} nodes, and no fewer"
        ops = listed((node.op for node in nodes), 12)
        text = f"{alone} ({ops}), {self._runtime.name} {trial.symptom}."
        if self.passes:
            text += f" Disabling {listed(self.passes)} cures the model."
        other = (
            f"One of the {len(site)} nodes that {self._runtime.name} needs to go wrong at {network.key(trial.worst)!r}."
        )
        texts = {trial.worst: text} | {node.refs[0]: other for node in nodes if node.id != trial.worst[0]}
        kind = "pass" if self.passes else "operator"
        return [
            Cause(ref, ref, kind, error, share / len(site), self.explained(ref, None, text), site)  # type: ignore[arg-type]
            for ref, text in texts.items()
        ]

    def _order(self) -> list[int]:
        return [cause.tensor_a[0] for cause in self.causes]

    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float:
        """With a's values in place of what these nodes give on b."""
        if not self.differs:
            return self.error
        steps.advance()
        refs = self._cutter.part(nodes).outputs

        def outputs(feed: Feed) -> list[Value]:
            right = self.a.run(RunArguments(feed, only=refs), self._reference, progress=steps.poll)
            return outputs_of(self.a, feed, self._runtime, steps, {ref: right.value(ref) for ref in refs})

        return self.samples.error(outputs)

    def _remedy(self, nodes: int | None, error: float | None, steps: Steps) -> MeasuredRemedy:
        if error is not None and self.error <= error:
            return self._remedy_for([], steps)
        if not self.passes:
            return self._remedy_for(self._order()[:nodes], steps)
        cured = without(self._runtime, self.passes)
        source = code.session(self.a, cured)
        return MeasuredRemedy(
            self.error, self.samples.error(self._outputs_on(cured, steps)), disable=self.passes, code=source
        )

    def _remedy_for(self, nodes: list[int], steps: Steps) -> MeasuredRemedy:
        if not nodes:
            return MeasuredRemedy(self.error, self.error)
        error, names = self._error_left(frozenset(nodes), steps), node_names(self.a, nodes)
        note = f"The error is that with {counted(len(nodes), 'node')} computed by a's runtime, and the rest by b's."
        return MeasuredRemedy(self.error, error, nodes, names, code=code.node_list(names), notes=[note])

    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart:
        part = self._cutter.part(cause.nodes)
        expected = [self._run.value(ref) for ref in part.outputs]
        try:
            error = relative_error(expected, outputs_of(part.model, part.feed, self._runtime, steps))
        except RuntimeRefused:
            error = math.inf
        inputs = {part.model.network.slot(ref).name: value for ref, value in part.feed.items()}
        return FaultyPart(part.model, inputs, expected, error, code.reproduction(self._runtime))
