"""The two models of a diagnosis with their runtimes, aligned so that either can run on any sample."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, partial

from ..backends.registry import BACKENDS
from ..backends.runtime import Runtime
from ..comparison.changes.changes import output_map, paired_ports
from ..comparison.compared_model import ComparedModel
from ..comparison.matching.matcher import match
from ..comparison.paired_runs import first_runs
from ..comparison.regions.alignment import Alignment
from ..comparison.regions.cuts import A, B, cuts_of
from ..comparison.regions.running import once_more, run_from
from ..errors import GraphLensError
from ..execution.capture import RunArguments, RuntimeRefused, WorkerDied
from ..graph.records import Side, TensorId
from ..graph.text import listed
from ..graph.types import Value
from ..model import LoadedModel
from ..ports.feeds import feed_for_b
from ..ports.pairing import Pairing
from ..values.run import RunValues
from ..values.tensor_file import size_of
from .samples import Feed, Outputs, Samples, Steps, outputs_of

_KEPT_BYTES = 1 << 30
"""How much disk a's values at the cuts may take. For further samples they are computed again."""


class Subjects:
    """a and b, which may be one model. Outputs that only one has are left out of the `samples`' errors."""

    def __init__(
        self,
        models: tuple[LoadedModel, LoadedModel],
        runtimes: tuple[Runtime, Runtime],
        samples: Samples,
        steps: Steps,
        known: Pairing | None = None,
    ) -> None:
        self.models, self.runtimes, self.samples = models, runtimes, samples
        self.notes: list[str] = []
        self._plain = ComparedModel(models[A], None), ComparedModel(models[B], None)
        self._recorded: dict[int, ComparedModel] = {}
        ports, (a, b), failure = first_runs(
            *self._plain, RunArguments(samples.feed(0)), partial(self._run, steps), known
        )
        if failure and not isinstance(failure, RuntimeRefused | WorkerDied):
            raise failure
        self._runs = 0, (a, b)
        self.matching = match(a, a if self.is_one_model else b, ports, weights=False)
        self.ports = paired_ports(self.matching)
        self._positions = self._paired_outputs()
        samples.measure_only([left for left, _ in self._positions])
        cuts = cuts_of(
            self.matching, needs_values=bool(self.matching.across_formats and b.run), any_size=samples.vary_in_shape
        )
        uses = [model.network.main.outputs for model in models]
        refs = [(uses[A][left].source, uses[B][right].source) for left, right in self._positions]
        is_inner = all(BACKENDS[runtime.name].runs_inner_regions for runtime in runtimes)
        pairs = [(left, right) for left, right in refs if left and right]
        self.outputs = [left for left, _ in pairs], [right for _, right in pairs]
        """For each model, the tensors of the outputs that both have."""
        self.alignment = Alignment(self.matching, cuts, pairs, inner=is_inner)

    @property
    def is_one_model(self) -> bool:
        return self.models[A] is self.models[B]

    @property
    def is_optimised(self) -> bool:
        """Whether b's runtime may fuse nodes in a way that the user can switch off."""
        return self.runtimes[B].options.get("optimize", "none") != "none"

    @property
    def can_be_joined(self) -> bool:
        """Whether one ONNX model can hold the nodes of both, and one runtime run them as each model's own would."""
        a, b = ({**each.options, "strict": False, "python": each.python, "name": each.name} for each in self.runtimes)
        is_onnx = all(model.format.name == "onnx" for model in self.models)
        return is_onnx and a == b and not self.is_one_model and not self.is_optimised

    def feed(self, side: int, number: int) -> Feed:
        """A sample's inputs, as one model takes them."""
        feed = self.samples.feed(number)
        return feed if side == A or self.is_one_model else feed_for_b(self.matching.ports, feed)

    def runs(self, number: int, steps: Steps) -> tuple[ComparedModel, ComparedModel]:
        """Both models with all their values for a sample. b has no run if its runtime refuses it."""
        if self._runs[0] != number:
            self._runs = number, self._run_both(number, steps)
        return self._runs[1]

    def recorded(self, number: int) -> ComparedModel:
        """a with its values at the cuts for a sample."""
        if number in self._recorded:
            return self._recorded[number]
        feed = {ref: [value] for ref, value in self.feed(A, number).items()}
        run = run_from(self.models[A], self.runtimes[A], self._tensors_at_cuts, feed)
        for ref, (value,) in feed.items():
            run.store.add(ref, value)
        size = sum(size_of(each.location) for values in run.store.values.values() for each in values)
        recorded = self._plain[A].with_run(run)
        if size * len(self._recorded) < _KEPT_BYTES:
            self._recorded[number] = recorded
        return recorded

    def outputs_of_b(self, steps: Steps, model: LoadedModel | None = None, runtime: Runtime | None = None) -> Outputs:
        """Those of b, or of another `model` with b's inputs and those of its outputs that a has too."""
        positions = [right for _, right in self._positions]
        if model:
            positions = [sorted(positions).index(position) for position in positions]

        def outputs(number: int) -> list[Value]:
            feed, b = self.feed(B, number), self.models[B]
            if model:
                given = (feed[ref] for ref in b.network.required_inputs)
                feed = dict(zip(model.network.required_inputs, given, strict=True))
            values = outputs_of(model or b, feed, runtime or self.runtimes[B], steps)
            return [cut.in_layout_of_a(values[at]) for cut, at in zip(self.alignment.outputs, positions, strict=True)]

        return outputs

    def outputs_by_name(self, sides: Iterable[Side], steps: Steps) -> Outputs:
        """What a caller gets from b who uses a's names on these sides, where they are swapped."""
        called = self.ports.as_called(sides)
        positions = [called.positions("output").get(left, right) for left, right in self._positions]

        def outputs(number: int) -> list[Value]:
            values = outputs_of(self.models[B], feed_for_b(called, self.samples.feed(number)), self.runtimes[B], steps)
            return [cut.in_layout_of_a(values[at]) for cut, at in zip(self.alignment.outputs, positions, strict=True)]

        return outputs

    @cached_property
    def _tensors_at_cuts(self) -> list[TensorId]:
        return [cut.refs[A] for cut in self.alignment.before(self.alignment.outputs)]

    def _run(self, steps: Steps, side: int, arguments: RunArguments) -> RunValues[LoadedModel]:
        return once_more(lambda: self.models[side].run(arguments, self.runtimes[side], progress=steps.poll))

    def _run_both(self, number: int, steps: Steps) -> tuple[ComparedModel, ComparedModel]:
        def ran(side: int) -> ComparedModel:
            return self._plain[side].with_run(self._run(steps, side, RunArguments(self.feed(side, number))))

        a = ran(A)
        try:
            return a, ran(B)
        except (RuntimeRefused, WorkerDied):
            return a, self._plain[B]

    def _paired_outputs(self) -> list[tuple[int, int]]:
        """The positions of the outputs that both have."""
        found = output_map(self.matching)
        pairs = [(left, right) for left, right in found if left is not None and right is not None]
        lone_a = [left for left, right in found if left is not None and right is None]
        lone_b = [right for left, right in found if right is not None and left is None]
        if len(lone_a) == len(lone_b) == 1:  # Such as one whose shape went wrong.
            pairs = sorted([*pairs, (lone_a.pop(), lone_b.pop())])
        if not pairs:
            a, b = (model.network.label for model in self.models)
            raise GraphLensError(f"{b}: cannot tell which output of {a} is which.")
        self.notes += [
            f"Left out, for lack of a counterpart: {side}'s output{'s' * (len(lone) > 1)} {listed(lone)}."
            for side, lone in (("a", lone_a), ("b", lone_b))
            if lone
        ]
        return pairs
