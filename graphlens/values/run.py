"""The values of a model's tensors in one execution."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ..errors import GraphLensError, ValueUnavailable
from ..graph.network import Network
from ..graph.records import Quantization, Shape, TensorId, Type
from ..graph.text import counted, listed, printable, shape_text
from ..graph.types import Value, is_array_type, spread
from .fingerprint import Fingerprint
from .quantization import Encoding, real_values, resolved
from .statistics import STATISTICS, Statistics, statistics
from .store import GIVE_INPUTS, LEFT_OUT, Store


class HasConstants(Protocol):
    """What a run needs of its model."""

    network: Network

    @property
    def encodings(self) -> Mapping[TensorId, Encoding]: ...

    def constant(self, ref: TensorId) -> Value: ...

    def fingerprint(self) -> Fingerprint: ...


M = TypeVar("M", bound=HasConstants)


class RunValues(Generic[M]):
    """A store together with its model, which holds the constants. It is the inner object of `gl.Run`."""

    def __init__(self, model: M, store: Store) -> None:
        self.model, self.network, self.store = model, model.network, store
        self._statistics: dict[tuple[TensorId, int | None], Statistics] = {}

    def has(self, ref: TensorId) -> bool:
        return ref in self.store.values or self.network.nodes[ref[0]].kind == "constant"

    def count(self, ref: TensorId) -> int:
        """How many values the tensor has. Raises ValueUnavailable if there is none."""
        if self.has(ref):
            return len(self.store.values.get(ref, ())) or 1
        reason = self.reason(ref)
        problem = f"{self.network.label}: {self.network.key(ref)!r} has no value: {printable(reason)}."
        if self.store.generated and any(message in reason for message in self.store.failures.values()):
            raise ValueUnavailable(f"{problem} The inputs were generated: {self._generated_shapes()}.", GIVE_INPUTS)
        raise ValueUnavailable(problem)

    def value(self, ref: TensorId) -> Value:
        """The tensor's only value. Raises ValueUnavailable if it has none, or several."""
        count, reasons = self.count(ref), self.store.reasons
        if count > 1 or (ref in reasons and ref in self.store.values and reasons[ref] != LEFT_OUT):
            key = self.network.key(ref)
            times = f"{count} times" if count > 1 else f"once, and another time {reasons[ref]}"
            raise ValueUnavailable(
                f"{self.network.label}: {key!r} was computed {times}. Use run.occurrences({key!r}) for each value."
            )
        return self.occurrence(ref, 0)

    def occurrence(self, ref: TensorId, index: int) -> Value:
        if ref in self.store.values:
            return self.store.read(self.store.values[ref][index].location)
        return self.model.constant(ref)

    def occurrences(self, ref: TensorId) -> list[Value]:
        return [self.occurrence(ref, index) for index in range(self.count(ref))]

    def dequantized(self, ref: TensorId) -> Value:
        """The real numbers that the tensor's only value stands for. Raises ValueUnavailable if they are not known."""
        self.value(ref)
        return real_values(self.network, self.model.encodings, ref, self.occurrences)[0]

    def quantization(self, ref: TensorId) -> Quantization | None:
        """The tensor's scale and zero point, from the file or from this run. With no `scale`, they are not known."""
        if (encoding := self.model.encodings.get(ref)) is None:
            return self.network.slot(ref).quantization
        try:
            return resolved(encoding, len(self.type(ref)[1] or ()), self.value)
        except ValueUnavailable:
            return Quantization((), ())

    def reason(self, ref: TensorId) -> str:
        """Why a tensor has no value."""
        return self.store.reason(self.network, ref)

    def note(self, ref: TensorId) -> str:
        """What to know before trusting a tensor's value, if anything."""
        if ref in self.store.overridden:
            return "Overridden: this value was given, not computed."
        return self.store.tensor_notes.get(ref, "")

    def summary(self, ref: TensorId, index: int | None = None) -> Statistics:
        """The statistics of one occurrence or, with no index, of all together."""
        index = 0 if self.count(ref) == 1 else index
        if (ref, index) not in self._statistics:
            values = self.occurrences(ref) if index is None else [self.occurrence(ref, index)]
            self._statistics[ref, index] = statistics(spread(values))
        return self._statistics[ref, index]

    def statistic(self, name: str) -> dict[TensorId, float]:
        """One of the statistics, for the tensors that have numbers. Without a finite element, it is infinite."""
        if name not in STATISTICS:
            raise GraphLensError(
                f"{self.network.label}: there is no statistic {name!r}. Choose from {listed(STATISTICS)}."
            )
        figures = {ref: getattr(summary, name) for ref in self.store.values if (summary := self.summary(ref)).size}
        return {ref: np.inf if np.isnan(figure) else figure for ref, figure in figures.items()}

    def shape(self, ref: TensorId) -> Shape | None:
        """The shape of an array that was computed exactly once."""
        occurrences = self.store.values.get(ref, [])
        shape = occurrences[0].location.get("shape") if len(occurrences) == 1 else None
        return None if shape is None else tuple(shape)

    def type(self, ref: TensorId) -> Type:
        """The dtype and shape that the run saw, or else the declared ones. An axis that varied is None."""
        slot = self.network.slot(ref)
        arrays = [location for location, _ in self.store.values.get(ref, ()) if "shape" in location]
        if not arrays or (slot.dtype and not is_array_type(slot.dtype)):
            return slot.type
        shape: Any = None
        if len({len(array["shape"]) for array in arrays}) == 1:
            axes = zip(*(array["shape"] for array in arrays), strict=True)
            shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)
        return arrays[0]["dtype"] if len({array["dtype"] for array in arrays}) == 1 else None, shape

    def description(self) -> list[str]:
        """A headline, and a line for each thing that a reader of the values should know."""
        network, store = self.network, self.store
        lines = [f"Run of {network.label}: {counted(len(store.values), 'tensor')} from {store.runtime}"]
        for heading, refs in {"Generated inputs": store.generated, "Overridden": store.overridden}.items():
            lines += [f"{heading}: {listed(repr(network.key(ref)) for ref in refs)}"] * bool(refs)
        lines += [f"{network.nodes[node].title} failed: {why}" for node, why in list(store.failures.items())[:5]]
        return list(map(printable, [*lines, *store.notes]))

    def _generated_shapes(self) -> str:
        return listed((f"{self.network.key(ref)!r} {shape_text(self.shape(ref))}" for ref in self.store.generated), 5)
