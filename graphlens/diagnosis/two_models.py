"""Two ONNX models: each difference is applied to a alone, and the outputs are measured."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from ..backends.runtime import Runtime, with_options
from ..comparison.result import ComparisonResult
from ..execution.capture import RunArguments, RuntimeRefused
from ..graph.records import TensorId
from ..graph.text import counted, listed
from ..graph.types import Value
from ..model import LoadedModel
from . import code
from .onnx import writer
from .onnx.cuts import A, B, Cut, Cuts
from .onnx.differences import differences
from .onnx.tools import left_out, tool_of
from .onnx.wiring import NoExperiment
from .overflow import FLOAT16_MAX, overflows
from .ports import Ports
from .ranking import restoring_order
from .reproducer import FaultyPart
from .result import Cause, DiagnosisResult, MeasuredRemedy, node_names, shares, squared
from .samples import ROUNDING, Feed, Samples, Steps, outputs_of, relative_error
from .search import ALL_ALONE_UP_TO, fewest, harms

_Group = tuple[int, ...]
"""Differences by their number."""


class TwoModels(DiagnosisResult):
    """All experiments run one model that has a switch for each difference. Raises NoExperiment if there can be none."""

    def __init__(
        self,
        aligned: ComparisonResult,
        ports: Ports,
        runtimes: tuple[Runtime | None, Runtime | None],
        samples: Samples,
        compare: Callable[[Runtime | None], ComparisonResult],
        steps: Steps,
    ) -> None:
        super().__init__(aligned.a.model, aligned.b.model, samples, lambda: compare(self._runtime))
        self._ports, self._runtime_a = ports, runtimes[A]
        self.notes += self._ports.notes
        if not samples.feed(0).keys() <= set(self.a.network.required_inputs):
            raise NoExperiment("an input that has a default was given")
        self._cuts = Cuts((aligned.a, aligned.b), aligned.matching.partners[A], self._ports.outputs)
        self._differences = differences(self._cuts)
        self._halved = [cut for cut in self._cuts.in_order if cut.converts and cut.dtypes[B] == "float16"]
        self._runtime = self._runtime_for_b(runtimes[B])
        self._losses: dict[frozenset[int], float] = defaultdict(float)
        self._members: dict[Cause, _Group] = {}
        self._errors: dict[frozenset[int], float] = {}
        self._overflows = self._forecast(steps)
        outputs = self._ports.outputs_of(self.b, self._runtime, steps)
        self.error, gaps = samples.error_and_gaps(outputs)
        self.differs = max(gaps) > ROUNDING
        if self.differs:
            self._find_causes(max(gaps), steps)

    def _runtime_for_b(self, given: Runtime | None) -> Runtime | None:
        if given or not self._halved:
            return given
        self.notes.append(
            "b was run with strict=True, which rounds to float16 after every node, as a GPU does. "
            "onnxruntime's CPU provider alone would hide that."
        )
        return Runtime("onnxruntime", strict=True)

    def _forecast(self, steps: Steps) -> dict[TensorId, float]:
        refs = [self._cuts.wirings[A].refs[cut.wires[A]] for cut in self._halved]
        if found := overflows(self.a, refs, self.samples, self._runtime_a, steps):
            keys = listed((f"{self.a.network.key(ref)!r} ({peak:.3g})" for ref, peak in found.items()), 3)
            self.notes.append(f"In a, {counted(len(found), 'tensor')} would overflow float16: {keys}.")
        return found

    @cached_property
    def _switched(self) -> LoadedModel:
        numbers = {each: number for number, each in enumerate(self._differences)}
        switches: dict[Cut, writer.Switch] = {}
        for each, number in numbers.items():  # Of a cut's two differences, the later one stands.
            under = each.on_top_of
            switches[each.cut] = (
                writer.Switch(number, numbers[under], under.weights) if under else writer.Switch(number)
            )
        strict = bool(self._runtime and self._runtime.options.get("strict"))
        return writer.switched(self._cuts, switches, strict, f"experiment on {self.b.network.label}")

    def _outputs_with(self, applied: Iterable[int], steps: Steps) -> Callable[[Feed], list[Value]]:
        flags = np.zeros(len(self._differences), bool)
        flags[list(applied)] = True
        model, runtime, refs = self._switched, self._runtime, self._cuts.wirings[A].refs
        if runtime and runtime.options.get("strict"):  # The model does that itself, in one session.
            runtime = with_options(runtime, strict=False)

        def outputs(feed: Feed) -> list[Value]:
            values = [*(feed[refs[cut.wires[A]]] for cut in self._cuts.inputs), flags]
            return outputs_of(model, dict(zip(model.network.required_inputs, values, strict=True)), runtime, steps)

        return outputs

    def _error_with(self, applied: Iterable[int], steps: Steps) -> float:
        if (key := frozenset(applied)) not in self._errors:
            self._errors[key] = self.samples.error(self._outputs_with(key, steps))
            steps.advance()
        return self._errors[key]

    def _error_alone(self, group: Sequence[int], steps: Steps) -> float:
        """What cannot run without b's weights is measured against a model that has those too."""
        below = [number - 1 for number in group if self._differences[number].on_top_of and number - 1 not in group]
        if not below:
            return self._error_with(group, steps)
        steps.advance()
        return self.samples.error(self._outputs_with(group, steps), self._outputs_with(below, steps))

    def _find_causes(self, gap: float, steps: Steps) -> None:
        everything = range(len(self._differences))
        steps.expect(len(everything) + 1 if len(everything) <= ALL_ALONE_UP_TO else 2 * ALL_ALONE_UP_TO + 1)
        self._require_faithful(gap, steps)
        floor = self._error_with([], steps)
        self._floor, least = floor, floor + min(ROUNDING / 10, (self.error - floor) / 100)
        alone, unsplit = harms(everything, lambda group: self._error_alone(group, steps), least)
        found = self._joined({(number,): error for number, error in alone.items() if error > least}, steps)
        found = {group: error for group, error in found.items() if error > least}
        joint = self._joint_cause(found | unsplit, steps)
        errors = {**found, **joint, **unsplit}
        for (group, error), share in zip(errors.items(), shares([e - floor for e in errors.values()]), strict=True):
            if group in unsplit:
                for number in group:
                    self._losses[self._differences[number].nodes] += squared(error - floor) / len(group)
                continue
            cause = self._cause(group, error, share, "Each does little without the others." * (group in joint))
            self._members[cause] = group
            self._losses[cause.nodes] += squared(error - floor)
        self.causes = sorted(self._members, key=lambda cause: -cause.share)
        if unsplit:
            count, worst = sum(map(len, unsplit)), max(unsplit.values())
            self.notes.append(
                f"{count:,} more differences were tried only in groups, the worst of which gave {worst:.3g}."
            )
        if not errors:
            self.notes.append("The outputs differ, but no difference makes the metric any worse.")

    def _require_faithful(self, gap: float, steps: Steps) -> None:
        """With no switch on, the experiment must give a's outputs."""
        try:
            mine = relative_error(self.samples.expected(0), self._outputs_with([], steps)(self.samples.feed(0)))
        except RuntimeRefused as refusal:
            raise NoExperiment(f"the runtime refuses a mix of their nodes ({refusal.cause})") from refusal
        if mine > max(ROUNDING, min(gap, 1.0) / 2) or not self._differences:
            raise NoExperiment("a's own nodes do not give the same outputs twice")

    def _joined(self, found: dict[_Group, float], steps: Steps) -> dict[_Group, float]:
        """Differences that undo each other are one, as when a scale moves from one weight to the next."""
        joined, pending = dict(found), [group for group, error in found.items() if error > 2 * self.error]
        while pending:
            group = pending.pop(0)
            for count in range(1, min(len(pending), 4) + 1):
                parts = [group, *pending[:count]]
                whole = tuple(number for part in parts for number in part)
                if (error := self._error_alone(whole, steps)) < min(joined[part] for part in parts) / 10:
                    joined = {other: each for other, each in joined.items() if other not in parts} | {whole: error}
                    pending[:count] = [whole] if error > 2 * self.error else []
                    break
        return joined

    def _joint_cause(self, found: dict[_Group, float], steps: Steps) -> dict[_Group, float]:
        """If the errors found fall far short of b's: the fewest differences that do half of its harm together."""
        excess, everything = self.error - self._floor, range(len(self._differences))
        if math.fsum(error - self._floor for error in found.values()) >= excess / 4:
            return {}

        def harms_enough(group: Iterable[int]) -> bool:
            return self._error_with(group, steps) - self._floor >= excess / 2

        group = tuple(fewest(everything, harms_enough)) if excess > 0 and harms_enough(everything) else ()
        return {group: self._error_with(group, steps)} if len(group) > 1 else {}

    def _cause(self, group: _Group, error: float, share: float, remark: str) -> Cause:
        first, *others = members = [self._differences[number] for number in group]
        key, (a, b) = self.a.network.key, self._cuts.wirings
        sentences = [first.text]
        if others:
            sentences += [f"It is measured with what differs at {listed(repr(key(o.tensor)) for o in others)}.", remark]
        near = (a.refs[cut.wires[A]] for cut in (first.cut, *first.cut.sources[A].values()))
        if first.kind != "weight" and (ref := next((ref for ref in near if ref in self._overflows), None)):
            subject = "Its result" if ref == first.tensor else f"Its input {key(ref)!r}"
            sentences.append(
                f"{subject} reaches {self._overflows[ref]:.3g} in a, and overflows beyond {FLOAT16_MAX:.0f}."
            )
        text = self.explained(
            first.tensor, tensor_b := b.refs.get(first.cut.wires[B]), " ".join(filter(None, sentences))
        )
        nodes = frozenset().union(*(each.nodes for each in members))
        return Cause(first.tensor, tensor_b, first.kind, error, share, text, nodes)

    def _left(self, nodes: Collection[int]) -> list[int]:
        return [number for number, each in enumerate(self._differences) if not each.nodes.issubset(nodes)]

    def _order(self) -> list[int]:
        return restoring_order(self._losses)

    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float:
        return self._error_with(self._left(nodes), steps)

    def _remedy(self, nodes: int | None, error: float | None, steps: Steps) -> MeasuredRemedy:
        order = restoring_order(self._losses, nodes)
        if nodes is None and error is None and self.causes and self._tool:
            error = self._floor + min(self.error - self._floor, 1.0) / 10
        if error is not None and order:
            order = self._shortest(order, error, nodes is None, steps)
        return self._remedy_for(order, steps, error)

    def _shortest(self, order: list[int], error: float, may_grow: bool, steps: Steps) -> list[int]:
        """The shortest start of the order that reaches an error, less any node that it can do without."""

        def reaches(nodes: Iterable[int]) -> bool:
            return (self._error_left(frozenset(nodes), steps) if nodes else self.error) <= error

        steps.expect(2 * len(order).bit_length())
        if may_grow and not reaches(order):
            order = list(dict.fromkeys([*order, *(node for each in self._differences for node in sorted(each.nodes))]))
        if not reaches(order):
            return order
        chosen = order[: bisect_left(range(len(order)), True, key=lambda count: reaches(order[:count]))]
        for node in chosen[-2::-1] if len(chosen) <= 16 else ():
            if reaches(fewer := [other for other in chosen if other != node]):
                chosen = fewer
        return chosen

    def _remedy_for(self, nodes: list[int], steps: Steps, wanted: float | None = None) -> MeasuredRemedy:
        model, error, names = self.b, self.error, node_names(self.a, nodes)
        if nodes:
            left = {self._differences[number].cut for number in self._left(set(nodes))}
            restored = {each.cut for each in self._differences} - left
            model = writer.mended(self._cuts, restored, f"mended {self.b.network.label}")
            error = self.samples.error(self._ports.outputs_of(model, self._runtime, steps))
        notes = [f"It does not reach an error of {wanted:.3g}."] if wanted is not None and error > wanted else []
        if len(names) < len(nodes):
            notes.append(
                "Some of the nodes have no name of their own, so a tool cannot be told to leave just them out."
            )
        names, before = (
            self._tool_names(nodes),
            left_out(self._cuts, self._differences, self._tool) if self._tool else [],
        )
        source = code.conversion(self._tool, self.a, names, self._tool_names(before))
        return MeasuredRemedy(self.error, error, nodes, names, model=model, code=source, notes=notes)

    def _tool_names(self, nodes: Collection[int]) -> list[str]:
        names = node_names(self.a, nodes)
        if self._tool and self._tool.kind == "dynamic":  # It turns each Gemm into a MatMul before it reads the list.
            gemms = node_names(self.a, (node for node in nodes if self.a.network.nodes[node].op == "Gemm"))
            names += [f"{name}_MatMul" for name in gemms]
        return names

    @cached_property
    def _tool(self) -> code.Tool | None:
        return tool_of(self._cuts, self._differences)

    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart:
        """The cones of the cause's cuts, for the sample on which it does most harm."""
        chosen: list[Cut] = list(dict.fromkeys(self._differences[number].cut for number in self._members[cause]))
        harmed, refs = self._outputs_with(self._members[cause], steps), self._cuts.wirings[A].refs
        gaps = self.samples.gaps(harmed)
        reference, inputs, _ = writer.part(self._cuts, chosen, A, f"part of {self.a.network.label}")
        model = writer.part(self._cuts, chosen, B, f"part of {self.b.network.label}")[0]
        wanted = [refs[cut.wires[A]] for cut in inputs]
        feed = self.samples.feed(gaps.index(max(gaps)))
        run = self.a.run(RunArguments(feed, only=wanted), self._runtime_a, progress=steps.poll)
        values = [np.array(run.value(ref)) for ref in wanted]
        feed = dict(zip(model.network.required_inputs, values, strict=True))
        expected = outputs_of(reference, feed, self._runtime_a, steps)
        try:
            error = relative_error(expected, outputs_of(model, feed, self._runtime, steps))
        except RuntimeRefused:
            error = math.inf
        named = {model.network.slot(ref).name: value for ref, value in feed.items()}
        return FaultyPart(model, named, expected, error, code.reproduction(self._runtime), reference)
