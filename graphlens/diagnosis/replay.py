"""A PyTorch program and its export. Their nodes cannot be mixed, but a can be given b's values.

Each part of a is replayed on what b's counterpart read. Whatever it then gives differently is that part's own doing,
and not error that it was handed. That difference is added to an otherwise plain run of a, and the outputs are measured.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import count

import numpy as np

from ..backends.runtime import RuntimeLike
from ..comparison.compared_model import ComparedModel
from ..comparison.feeds import feeds_like
from ..comparison.result import ComparisonResult
from ..execution.capture import RunArguments
from ..graph.network import Network
from ..graph.reach import reached
from ..graph.records import TensorId
from ..graph.text import counted, element_text, listed, shortened
from .estimate import Estimate
from .ports import Ports
from .result import Cause, CauseKind, shares
from .samples import ROUNDING, Feed, Samples, Steps, outputs_of, relative_error

_MOST_TRIED = 16


class Replay(Estimate):
    """Its causes are measured, and only its remedies are not. Raises RuntimeRefused if a cannot be replayed."""

    is_estimate = False

    def __init__(
        self,
        compare: Callable[[], ComparisonResult],
        samples: Samples,
        error: float,
        reason: str,
        ports: Ports,
        runtimes: tuple[RuntimeLike, RuntimeLike],
        steps: Steps,
    ) -> None:
        super().__init__(compare, samples, error, reason)
        self.causes, self.notes = [], []
        self._ports, self._runtimes, self._steps = ports, runtimes, steps
        self._partners = dict(_interchangeable(self.comparison))
        self._parts = {left: _part(self.a.network, left, self._partners) for left in self._partners}
        if self.differs:
            self._find_causes()

    def _find_causes(self) -> None:
        worst = self.comparison  # It holds the runs of the sample whose outputs differ most.
        assert worst.a.run
        feed = {ref: worst.a.run.value(ref) for ref in worst.a.inputs}
        own = {ref: relative_error(*values) for ref, *values in self._replayed(feed, worst.b, self._partners)}
        suspects = sorted((ref for ref in own if own[ref] > ROUNDING), key=lambda ref: -own[ref])
        if left_out := suspects[_MOST_TRIED:]:
            most = element_text(own[left_out[0]], 2)
            self.notes.append(f"Not tried: {counted(len(left_out), 'more difference')}, of up to {most} each.")
        errors = self._errors_alone(suspects[:_MOST_TRIED])
        found = sorted(
            (ref for ref in errors if errors[ref] > min(ROUNDING, self.error) / 10), key=lambda r: -errors[r]
        )
        for ref, share in zip(found, shares([errors[ref] for ref in found]), strict=True):
            self.causes.append(self._cause(ref, own[ref], errors[ref], share))
        if not suspects:
            self.notes.append("Given b's values, each part of a that has a counterpart agrees with it within rounding.")

    def _replayed(
        self, feed: Feed, b: ComparedModel, wanted: Collection[TensorId]
    ) -> Iterator[tuple[TensorId, np.ndarray, np.ndarray]]:
        """Each wanted tensor of a, what a computes for it from b's values, and b's value."""
        assert b.run
        for batch in self._batches(wanted):
            read = {source for ref in batch for source in self._parts[ref] & self._partners.keys()} - set(batch)
            overrides = {source: b.run.value(self._partners[source]) for source in read}
            arguments = RunArguments(feed, only=batch, overrides=overrides)
            run = self.a.run(arguments, self._runtimes[0], progress=self._steps.poll)
            yield from ((ref, run.value(ref), b.run.value(self._partners[ref])) for ref in batch if run.has(ref))

    def _batches(self, wanted: Collection[TensorId]) -> list[list[TensorId]]:
        """Tensors can share a run unless one is read by the other's part. A few runs serve any number of them."""
        batch_of: dict[TensorId, int] = {}
        for ref in (ref for node in self.a.network.in_order(self.a.network.main) for ref in node.refs if ref in wanted):
            taken = {batch_of.get(source) for source in self._parts[ref]}
            batch_of[ref] = next(number for number in count() if number not in taken)
        return [[ref for ref in batch_of if batch_of[ref] == number] for number in set(batch_of.values())]

    def _errors_alone(self, suspects: list[TensorId]) -> dict[TensorId, float]:
        errors, (runtime_a, runtime_b), steps = dict.fromkeys(suspects, 0.0), self._runtimes, self._steps
        steps.expect(len(suspects) * len(self.samples))
        for number, feed in enumerate(self.samples.feeds() if suspects else ()):
            plain = self.a.run(RunArguments(feed, only=suspects), runtime_a, progress=steps.poll)
            given = feeds_like(ComparedModel(self.b, None), ComparedModel(self.a, plain))
            theirs = self.b.run(RunArguments(given, only=[*self._partners.values()]), runtime_b, progress=steps.poll)
            for ref, replayed, value in self._replayed(feed, ComparedModel(self.b, theirs), suspects):
                outputs = outputs_of(self.a, feed, runtime_a, steps, {ref: _shifted(plain.value(ref), replayed, value)})
                shared = [outputs[position] for position, _ in self._ports.outputs]
                errors[ref] += self.samples.measure(self.samples.expected(number), shared) / len(self.samples)
                steps.advance()
        return errors

    def _cause(self, left: TensorId, own: float, error: float, share: float) -> Cause:
        a, b, right = self.comparison.a, self.comparison.b, self._partners[left]
        parts = self._parts[left], _part(b.network, right, set(self._partners.values()))
        paired = self._partners.keys(), set(self._partners.values())
        mine, theirs = (
            [side.network.nodes[n] for n in sorted({end[0], *(ref[0] for ref in part - known)})]
            for side, end, part, known in zip((a, b), (left, right), parts, paired, strict=True)
        )
        ops = [listed(node.op for node in nodes if node.kind == "op") for nodes in (mine, theirs)]
        text = (
            f"From the same values, b's {ops[1]} and a's {ops[0]} give results that differ by {element_text(own, 2)}."
        )
        kind: CauseKind = "operator"
        # Exporters fold the weights of several operators into one, so only those of a lone operator are compared.
        is_lone = sum(node.kind == "op" for node in (mine if a.model.format.name == "pytorch" else theirs)) == 1
        if is_lone and (weight := _changed_weight(a, b, parts)):
            kind, text = "weight", f"{text} Weight {a.network.key(weight)!r} has other values in b."
        elif not is_lone and all(any(node.kind == "constant" for node in nodes) for nodes in (mine, theirs)):
            text += " Their weights could not be compared, as the export may have folded them."
        elif any(settings := [_settings(side, ref) for side, ref in ((a, left), (b, right))]):
            text += f" a has {settings[0] or 'no attributes'}; b has {settings[1] or 'none'}."
        nodes = frozenset(node.id for node in mine if node.kind == "op")
        text, origin = self.explained(left, right, text), a.network.origin(a.node(left))
        if origin and origin.source and origin.source.code:
            text += f" That line is: {shortened(origin.source.code, 120)}"
        return Cause(left, right, kind, error, share, text, nodes)


def _interchangeable(comparison: ComparisonResult) -> Iterator[tuple[TensorId, TensorId]]:
    """The paired results of the main graphs that have one type and layout."""
    a, b = comparison.a, comparison.b
    assert a.run and b.run and comparison.blame
    for left, right in comparison.matching.partners[0].items():
        measured = comparison.blame.measures.differences.get(right)
        is_result = all(node.kind == "op" and node.graph == 0 for node in (a.node(left), b.node(right)))
        is_in_layout = measured and (not measured.note or comparison.matching.how[left, right] == "origin")
        if is_result and is_in_layout and a.run.has(left) and b.run.has(right) and a.type(left) == b.type(right):
            yield left, right


def _part(network: Network, end: TensorId, paired: Collection[TensorId]) -> set[TensorId]:
    """The tensors that `end` is computed from, back to the nearest paired ones."""

    def sources(ref: TensorId) -> list[TensorId]:
        return [] if ref in paired else network.needs(network.nodes[ref[0]])

    return reached(network.needs(network.nodes[end[0]]), sources)


def _shifted(plain: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """`plain`, changed as `before` is changed to `after`."""
    if not plain.shape == before.shape == after.shape:
        return after
    if plain.dtype.kind in "biu":
        return np.where(before == after, plain, after)
    with np.errstate(all="ignore"):
        moved = np.where(np.isfinite(plain) & np.isfinite(before), after + (plain - before), after)
    return np.where(before == after, plain, moved).astype(plain.dtype)


def _changed_weight(a: ComparedModel, b: ComparedModel, parts: tuple[set[TensorId], set[TensorId]]) -> TensorId | None:
    """A weight of a's part whose numbers, in any order, are in none of b's weights of its size."""
    mine, theirs = (
        {
            ref: np.sort(values[0], None)
            for ref in sorted(part)
            if side.node(ref).kind == "constant" and (values := side.values(ref))
        }
        for side, part in zip((a, b), parts, strict=True)
    )
    for ref, numbers in mine.items():
        alike = [other for other in theirs.values() if other.size == numbers.size > 1 and other.dtype == numbers.dtype]
        if alike and not any(np.array_equal(numbers, other, equal_nan=True) for other in alike):
            return ref
    return None


def _settings(side: ComparedModel, ref: TensorId) -> str:
    attributes = side.node(ref).attrs().items()
    return ", ".join(f"{name}={element_text(v, 6) if isinstance(v, float) else v}" for name, v in attributes)
