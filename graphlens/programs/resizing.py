"""Trying two models at other sizes of their symbolic axes, and saying which sizes were tried."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..backends.runtime import Python, Runtime, RuntimeLike
from ..comparison.result import SampleResult
from ..errors import GraphLensError
from ..execution.capture import RunArguments, RuntimeRefused
from ..execution.generation import generated_inputs
from ..execution.inputs import Inputs, given_inputs
from ..execution.sizes import sums
from ..formats.source import Source, is_module
from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.records import Shape, TensorId
from ..graph.text import clause, listed, shortened
from ..model import LoadedModel
from ..ports.feeds import Feed, feed_for_b
from ..ports.interface import layouts
from ..ports.matcher import PortMatcher
from .sizes import Axis, Declared, Resizer
from .sources import ModelSource, as_models, as_sample, example_for, with_values


class Trial(NamedTuple):
    """A sample with one axis at another size."""

    axis: Axis
    size: int
    sample: Inputs
    refusal: str | None
    """The runtime's message, if b gives no values at all for it."""


class Sweep:
    """Samples at other sizes than that of a `sample`. Sizes that a does not take are left out: they prove nothing."""

    def __init__(
        self,
        sources: tuple[ModelSource, ModelSource],
        sample: Inputs,
        dims: Mapping[str, int] | None,
        runtimes: tuple[RuntimeLike, RuntimeLike],
        pythons: tuple[Python, Python] = (None, None),
    ) -> None:
        self._sources, self._sample, self._pythons = sources, sample, pythons
        self._a = a = next(as_models(sources[0], [sample]))
        b = next(as_models(sources[1], [example_for(sources[1], sample)]))
        self._b, self._runtimes = (a, (runtimes[0], b)) if isinstance(b, Runtime) else (b, runtimes)
        self._ports = PortMatcher(a, self._b).structural
        self._given = given_inputs(a.network, sample)
        feed = self._given | generated_inputs(a.network, self._given, 0, dims or {})
        self.trials: list[Trial] = []
        self.notes: list[str] = []
        resizer = self._resizer(feed)
        for axis in resizer.axes:
            trials = [self._trial(resizer, axis, sizes) for sizes in resizer.other_sizes(axis)]
            known = {(each.axis.places, each.size) for each in self.trials}
            self.trials += [each for each in trials if each and (each.axis.places, each.size) not in known]
            if not any(trials):
                self.notes.append(f"Not resized: {axis.title}, as a took no other size that was tried.")
        if not resizer.axes:
            self.notes.append("No other size was tried, as no axis is symbolic in both models.")

    def findings(self, base: bool | None, agreements: Sequence[bool | None]) -> Iterator[str]:
        """A sentence for each axis at whose other sizes b differs, given whether each trial and the sample agree."""
        outcomes = grouped(zip(self.trials, agreements, strict=True), lambda outcome: outcome[0].axis)
        for axis, trials in outcomes.items() if base is not False else ():
            if wrong := [trial for trial, agrees in trials if agrees is False]:
                right = sorted([axis.size, *(trial.size for trial, agrees in trials if agrees is not False)])
                failure = next((f" At {each.size} it fails: {each.refusal}." for each in wrong if each.refusal), "")
                yield (
                    f"b depends on the size of {axis.title}: it agrees at {listed(right)}, "
                    f"and differs at {listed(sorted(each.size for each in wrong))}.{failure}"
                )

    def _resizer(self, feed: Feed) -> Resizer:
        """An axis is free if each model that is a file leaves it so. A module declares nothing."""
        a, b = self._a.network, self._b.network
        partners = {left: right for right, left in self._ports.tensors("input").items()}
        arrays = {ref: value for ref, value in feed.items() if isinstance(value, np.ndarray)}
        files: list[tuple[Network, dict[TensorId, Shape | None]]] = []
        if not is_module(self._sources[0]):
            files.append((a, {ref: a.slot(ref).shape for ref in arrays}))
        if isinstance(self._sources[1], LoadedModel):
            shapes = {ref: b.slot(partners[ref]).shape for ref in arrays if ref in partners}
            files.append((b, {ref: _in_layout(shape, arrays[ref].shape) for ref, shape in shapes.items()}))
        if not files:
            return Resizer(feed, {}, [])
        files.sort(key=lambda file: not any(isinstance(dim, str) for dims in file[1].values() for dim in dims or ()))
        declared = {}
        for ref, array in arrays.items():
            each = [shapes.get(ref) or (None,) * array.ndim for _, shapes in files]
            axes = zip(*each, strict=True)
            shape = tuple(next((dim for dim in dims if isinstance(dim, int)), dims[0]) for dims in axes)
            declared[ref] = Declared(a.key(ref), shape if ref in partners or len(files) > 1 else array.shape)
        return Resizer(feed, declared, sums(files[0][0]))

    def _trial(self, resizer: Resizer, axis: Axis, sizes: list[int]) -> Trial | None:
        for tried in dict.fromkeys([axis, resizer.with_equals(axis)]):
            for size in sizes:
                feed = resizer.resized(tried, size)
                if is_module(self._sources[0]):
                    sample = with_values(self._sample, (feed[ref] for ref in self._given))
                else:
                    sample = as_sample(self._a, feed, self._sources[1])
                if self._is_taken(sample):
                    return Trial(tried, size, sample, self._refusal(feed))
        return None

    def _is_taken(self, sample: Inputs) -> bool:
        with suppress(GraphLensError):
            if is_module(module := self._sources[0]):
                from ..formats.pytorch.live.loading import try_calling

                try_calling(module, sample, Source(module).label)
                return True
            return self._has_outputs(0, self._a, sample)
        return False

    def _refusal(self, feed: Feed) -> str | None:
        try:
            if not is_module(self._sources[1]):
                self._has_outputs(1, self._b, feed_for_b(self._ports, feed))
        except RuntimeRefused as error:
            return clause(error.cause)
        return None

    def _has_outputs(self, side: int, model: LoadedModel, inputs: Inputs) -> bool:
        outputs = list(model.network.output_positions)
        run = model.run(RunArguments(inputs, only=outputs), self._runtimes[side], self._pythons[side])
        return all(map(run.has, outputs))


def _in_layout(declared: Shape | None, actual: tuple[int, ...]) -> Shape | None:
    """b's declared shape, with its axes in the order of a's value. A shape that fits in no order fixes every axis."""

    def fits(shape: Shape | None) -> bool:
        pairs = zip(shape or (), actual, strict=False)
        return shape is None or (len(shape) == len(actual) and all(x == y for x, y in pairs if isinstance(x, int)))

    return next(filter(fits, layouts(declared)), actual)


def sizes_tried(networks: Sequence[Network], samples: Sequence[SampleResult]) -> str | None:
    """A sentence with the sizes that the symbolic axes had, by the first of a's and b's `networks` that has any."""
    for side, network in enumerate(networks):
        sizes: dict[str, set[int]] = {}
        for ref in network.required_inputs if network.caller_names is None else ():
            key, shapes = network.key(ref), (sample.shapes[side] for sample in samples if len(sample.shapes) > side)
            for shape in {each.get(key, ()) for each in shapes}:
                for axis, (dim, size) in enumerate(zip(network.slot(ref).shape or (), shape, strict=False)):
                    if not isinstance(dim, int):
                        sizes.setdefault(dim or f"axis {axis} of {key!r}", set()).add(size)
        if sizes:
            parts = [f"{shortened(symbol, 60)} = {_spread(sorted(found))}" for symbol, found in sizes.items()]
            return f"Sizes tried: {'; '.join(parts[:8])}{'; ...' * (len(parts) > 8)}."
    return None


def _spread(sizes: list[int]) -> str:
    return ", ".join(map(str, sizes)) if len(sizes) <= 5 else f"{len(sizes):,} sizes from {sizes[0]} to {sizes[-1]}"
