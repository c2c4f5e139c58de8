"""Running both models on the same inputs, and measuring how well a way of feeding b gives a's outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import GraphLensError, ValueUnavailable
from ..graph.records import TensorId
from ..graph.types import Value, array_bytes
from ..model import LoadedModel
from ..values.run import RunValues
from .feeds import Feed, feed_for_b, feed_of
from .pairing import Pairing, Partners, borne_out, overruled
from .probes import varied
from .similarity import EQUAL, MARGIN, RELATED, closest, is_numeric, output_errors

Run = RunValues[LoadedModel]
Runner = Callable[[Feed], Run]
"""Runs one model on a feed. It need only keep the outputs. It raises GraphLensError if the model fails."""
Outputs = list[Value]
"""By position, as real numbers. None stands for one that has no value."""

CONVERTED, QUANTISED = 1e-3, 0.1
"""The relative errors of outputs that a sound conversion, and a sound quantisation, stay within."""
_NARROW = ("float16", "float8", "int8", "int4")
_ENOUGH = 32
"""So many elements of an output rule out that it is close to the wrong one by chance."""
_MAX_PROBES = 8


class Trial(NamedTuple):
    """One way to feed b, with the pairing of outputs that it gives, and the relative error of each output of a."""

    pairing: Pairing
    errors: np.ndarray

    @property
    def worst(self) -> float:
        """The largest error, leaving out as many outputs as b has fewer."""
        return max(sorted(self.errors)[: len(self.pairing.b.ports["output"])], default=math.inf)

    def improves(self, other: Trial, limit: float) -> bool:
        """Whether some output is far closer to a's than in the other trial, and within `limit`."""
        return bool(((self.clipped * MARGIN < other.clipped) & (self.clipped <= limit)).any())

    def beats(self, other: Trial, limit: float) -> bool:
        """Whether it improves on the other trial, while no output is clearly farther off."""
        return self.improves(other, limit) and not (self.clipped > 2 * other.clipped).any()

    @property
    def clipped(self) -> np.ndarray:
        return np.clip(self.errors, EQUAL, MARGIN * RELATED)


class Bench:
    """The feeds on which pairings are tried: the user's, and any probes. No run is made twice.

    `runs` are of a and of b on the user's inputs, paired as `assumed`. b's is None if it failed.
    """

    def __init__(self, assumed: Pairing, runs: tuple[Run, Run | None], runners: tuple[Runner, Runner] | None) -> None:
        self._a, self._b, self._runners = assumed.a, assumed.b, runners
        self.random = np.random.default_rng(0)
        self.feeds, self._expected = [feed_of(runs[0])], [_outputs(runs[0])]
        self._actual = {_key(assumed): [_outputs(runs[1]) if runs[1] else self._no_outputs()]}
        self._named = self.presumed = assumed.partners["output"]
        """The pairing of outputs that holds unless their values say otherwise."""

    def trial(self, pairing: Pairing) -> Trial:
        """Feed b as this pairing of inputs says."""
        actual = self._actual.setdefault(_key(pairing), [])
        actual += [self._run_b(pairing, feed) for feed in self.feeds[len(actual) :]]
        return self.measured(pairing, self._expected, actual)

    def measured(self, pairing: Pairing, expected: list[Outputs], actual: list[Outputs]) -> Trial:
        """Pair the outputs of some runs of a and of b by their values."""
        table = output_errors(expected, actual)
        found = closest(table, self._named, borne_out(self.presumed))
        outputs = overruled(self.presumed, self._beyond_chance(found, table), table.shape[1])
        errors = [row[outputs[at].position] if at in outputs else row.min() for at, row in enumerate(table)]
        return Trial(pairing.having("output", outputs), np.array(errors))

    def run_both(self, pairing: Pairing, feed: Feed) -> tuple[Outputs, Outputs]:
        """a's and b's outputs for a feed of a."""
        assert self._runners
        try:
            return _outputs(self._runners[0](feed)), self._run_b(pairing, feed)
        except GraphLensError:
            return [None] * len(self._expected[0]), self._no_outputs()

    def add_probes(self) -> bool:
        """Add feeds, if the user's has equal inputs or gives too few numbers. Returns whether any was added."""
        assert self._runners
        sizes = [value.size for value in self._expected[0] if is_numeric(value) and value.size]
        count = min(math.ceil(_ENOUGH / min(sizes, default=_ENOUGH)) - 1, _MAX_PROBES)
        for _ in range(max(count, not self.is_telling)):
            feed = {ref: varied(value, self.random) for ref, value in self.feeds[0].items()}
            with suppress(GraphLensError):
                outputs = _outputs(self._runners[0](feed))
                if [value is None for value in outputs] == [value is None for value in self._expected[0]]:
                    self.feeds.append(feed)
                    self._expected.append(outputs)
        return len(self.feeds) > 1

    def feeds_alike(self, one: Pairing, other: Pairing) -> bool:
        """Whether b gets the same values under both pairings."""
        with suppress(GraphLensError):
            both = [(feed_for_b(one, feed), feed_for_b(other, feed)) for feed in self.feeds]
            return all(ref in y and np.array_equal(x[ref], y[ref]) for x, y in both for ref in x)
        return False

    @cached_property
    def is_telling(self) -> bool:
        """Whether no two of the user's inputs are equal, and no two outputs, so that an exchange would show."""
        used = {port.ref for port in self._a.used}
        inputs = [value for ref, value in self.feeds[0].items() if ref in used]
        outputs = {port.ref: value for port, value in zip(self._a.ports["output"], self._expected[0], strict=True)}
        return all(map(_are_distinct, (inputs, list(outputs.values()))))

    @property
    def tolerance(self) -> float:
        """The error up to which b's outputs are a's."""
        if self._is_quantised:
            return QUANTISED
        return EQUAL if self._a.model.format is self._b.model.format else CONVERTED

    @property
    def explained(self) -> float:
        """The most error that an exchange of inputs may leave. An exchange can partly undo a fault in the wiring."""
        return RELATED if self._is_quantised else CONVERTED

    @cached_property
    def _is_quantised(self) -> bool:
        """Whether either model has weights, or computes, in a format narrower than float32."""
        for network in (self._a.network, self._b.network):
            dtypes = {slot.dtype or "" for node in network.nodes if node.kind != "op" for slot in node.outputs.values()}
            if any(narrow in dtype for dtype in dtypes for narrow in _NARROW):
                return True
            if any(network.op_info(node).meaning == "quantize" for node in network.nodes):
                return True
        return False

    def _beyond_chance(self, found: Partners, table: np.ndarray) -> Partners:
        """The pairs, without those that are only somewhat close where nothing else bears them out."""

        def limit(at: int) -> float:
            value = self._expected[0][at]
            if self._runners is None and is_numeric(value) and value.size < _ENOUGH / 4:
                return EQUAL  # No probe can add to these few numbers.
            # A name is overruled only by a complete exchange, which is evidence in itself.
            return RELATED if at in self.presumed or self._is_quantised else QUANTISED

        return {at: to for at, to in found.items() if to.evidence != "value" or table[at, to.position] <= limit(at)}

    def _run_b(self, pairing: Pairing, feed: Feed) -> Outputs:
        assert self._runners
        try:
            return _outputs(self._runners[1](feed_for_b(pairing, feed)))
        except GraphLensError:
            return self._no_outputs()

    def _no_outputs(self) -> Outputs:
        return [None] * len(self._b.ports["output"])


def real_value(run: Run, ref: TensorId | None) -> Value:
    """A tensor's real numbers, in memory. None if it has no value."""
    try:
        value = run.dequantized(ref) if ref else None
    except ValueUnavailable:
        return None
    return np.array(value) if isinstance(value, np.ndarray) else value


def _outputs(run: Run) -> Outputs:
    return [real_value(run, use.source) for use in run.network.main.outputs]


def _are_distinct(values: list[Value]) -> bool:
    arrays = list(filter(is_numeric, values))
    return len({(array.shape, hash(bytes(array_bytes(array)))) for array in arrays}) == len(arrays)


def _key(pairing: Pairing) -> tuple[tuple[int, int], ...]:
    return tuple(pairing.positions("input").items())
