"""The values of a model's tensors in one execution."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd

from ..errors import GraphLensError, ValueUnavailable
from ..files.atomic import destination, write_files
from ..graph.network import Network
from ..graph.records import Graph, Ref, Shape, Tensor, TensorLike, Type
from ..graph.tables import frame, tensors
from ..graph.text import counted, listed, printable
from ..graph.types import Value, is_array_type, spread
from .archive import write_run
from .fingerprint import Fingerprint
from .nonfinite import nonfinite
from .quantization import dequantize
from .statistics import STATISTICS, Statistics, statistics
from .store import Store


class Origin(Protocol):
    """What a run needs of its model."""

    _network: Network

    def constant(self, ref: TensorLike) -> Value: ...

    def _fingerprint(self) -> Fingerprint: ...


class Run:
    """Every tensor's value in one execution. Values stay on disk until they are asked for."""

    def __init__(self, model: Origin, store: Store) -> None:
        self._model, self._network, self._store = model, model._network, store
        self._statistics: dict[tuple[Ref, int | None], Statistics] = {}

    def __getitem__(self, ref: TensorLike) -> Value:
        """The raw array: a list for a sequence, None for an empty optional. Raises ValueUnavailable with the reason."""
        ref = self._network.ref(ref)
        count = self._count(ref)
        if count > 1 or (ref in self._store.reasons and ref in self._store.values):
            key = self._network.key(ref)
            times = f"{count} times" if count > 1 else f"once, and another time {self._store.reasons[ref]}"
            raise ValueUnavailable(
                f"{self._network.label}: {key!r} was computed {times}. Use run.occurrences({key!r}) for each value."
            )
        return self._occurrence(ref, 0)

    def __contains__(self, ref: TensorLike) -> bool:
        """Whether the tensor has at least one value."""
        return self._has(self._network.ref(ref))

    __iter__ = None  # Python would otherwise iterate by calling run[0], run[1] and so on.

    def occurrences(self, ref: TensorLike) -> list[Value]:
        """Each value of a tensor in a loop or a function, in execution order."""
        ref = self._network.ref(ref)
        return [self._occurrence(ref, index) for index in range(self._count(ref))]

    def dequantized(self, ref: TensorLike) -> np.ndarray:
        """The value with its scale and zero point applied. A tensor that is not quantised comes back as it is."""
        ref = self._network.ref(ref)
        quantization = self._network.slot(ref).quantization
        if quantization and not quantization.scale:
            raise ValueUnavailable(
                f"{self._network.label}: {self._network.key(ref)!r} is not quantised by one scale per tensor or per "
                "channel, so only its raw value is known."
            )
        return dequantize(self[ref], quantization)

    @property
    def generated(self) -> list[Tensor]:
        """The inputs that were made up, as the caller gave none."""
        return [self._network.tensor(ref) for ref in self._store.generated]

    @property
    def failures(self) -> pd.DataFrame:
        """The nodes that failed, with the runtime's message."""
        nodes = self._network.nodes
        rows = ((node, nodes[node].op, nodes[node].name, text) for node, text in self._store.failures.items())
        return frame(rows, "node", node="int64", op=object, name=object, message=object)

    @property
    def tensors(self) -> pd.DataFrame:
        """`model.tensors`, with the dtypes and shapes that this run saw."""
        refs = self._network.refs()
        table = tensors(self._network, refs)
        for place, column in enumerate(("dtype", "shape")):
            table[column] = pd.Series([self._type(ref)[place] for ref in refs], table.index, dtype=object)
        return table

    @property
    def stats(self) -> pd.DataFrame:
        """Statistics of each recorded tensor, over all its occurrences, in execution order."""
        return frame(
            ((self._network.key(ref), *self._summary(ref)[:-1]) for ref in self._store.values), "key", key=object,
            min=float, max=float, mean=float, std=float, nan="int64", inf="int64", zeros="int64", size="int64",
        )  # fmt: skip

    @property
    def nonfinite(self) -> pd.DataFrame:
        """The operator outputs with NaN or Inf, in execution order. `role` is "makes", "passes on" or "mask"."""
        rows = ((self._network.key(found.ref), found.role, found.explanation) for found in nonfinite(self))
        return frame(rows, "key", key=object, role=object, explanation=object)

    def first_nonfinite(self) -> Tensor | None:
        """The first operator output with NaN or Inf that is not a deliberate -inf mask. See its `explanation`."""
        found = next((found for found in nonfinite(self) if found.role != "mask"), None)
        return self._network.tensor(found.ref, found.explanation) if found else None

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Store the run for `model.read_run`, on this machine or another."""
        write_files(
            {destination(path): partial(write_run, self._store, self._model._fingerprint())}, overwrite=overwrite
        )

    def __repr__(self) -> str:
        network, store = self._network, self._store
        lines = [f"Run of {printable(network.label)}: {counted(len(store.values), 'tensor')} from {store.runtime}"]
        if store.generated:
            lines.append(f"Generated inputs: {listed(repr(network.key(ref)) for ref in store.generated)}")
        lines += [printable(f"{network.nodes[n].title} failed: {why}") for n, why in list(store.failures.items())[:5]]
        return "\n".join(lines)

    def _has(self, ref: Ref) -> bool:
        return ref in self._store.values or self._network.nodes[ref[0]].kind == "constant"

    def _count(self, ref: Ref) -> int:
        """How many values the tensor has. Raises if there is none."""
        if not self._has(ref):
            raise ValueUnavailable(
                f"{self._network.label}: {self._network.key(ref)!r} has no value: {printable(self._reason(ref))}."
            )
        return len(self._store.values.get(ref, ())) or 1

    def _occurrence(self, ref: Ref, index: int) -> Value:
        if ref in self._store.values:
            return self._store.read(self._store.values[ref][index].record)
        return self._model.constant(ref)

    def _reason(self, ref: Ref) -> str:
        if ref in self._store.reasons:
            return self._store.reasons[ref]
        graph: Graph | None = self._network.graph_of(ref)
        while graph and graph.id not in self._store.skipped:
            graph = self._network.parent(graph)
        return self._store.skipped[graph.id] if graph else self._store.otherwise

    def _summary(self, ref: Ref, index: int | None = None) -> Statistics:
        """Of one occurrence or, with no index, of all together."""
        index = 0 if self._count(ref) == 1 else index
        if (ref, index) not in self._statistics:
            values = self.occurrences(ref) if index is None else [self._occurrence(ref, index)]
            self._statistics[ref, index] = statistics(spread(values))
        return self._statistics[ref, index]

    def _statistic(self, name: str) -> dict[Ref, float]:
        """One column of `stats`, for the tensors that have numbers. Without a finite element, it is infinite."""
        if name not in STATISTICS:
            raise GraphLensError(
                f"{self._network.label}: there is no statistic {name!r}. Choose from {listed(STATISTICS)}."
            )
        figures = {ref: getattr(summary, name) for ref in self._store.values if (summary := self._summary(ref)).size}
        return {ref: np.inf if np.isnan(figure) else figure for ref, figure in figures.items()}

    def _shape(self, ref: Ref) -> Shape | None:
        """Of an array that was computed exactly once."""
        occurrences = self._store.values.get(ref, [])
        shape = occurrences[0].record.get("shape") if len(occurrences) == 1 else None
        return None if shape is None else tuple(shape)

    def _type(self, ref: Ref) -> Type:
        """The dtype and shape that the run saw, or else the declared ones. An axis that varied is None."""
        slot = self._network.slot(ref)
        records = [record for record, _ in self._store.values.get(ref, ()) if "shape" in record]
        if not records or (slot.dtype and not is_array_type(slot.dtype)):
            return slot.type
        shape: Any = None
        if len({len(record["shape"]) for record in records}) == 1:
            axes = zip(*(record["shape"] for record in records), strict=True)
            shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes)
        return records[0]["dtype"] if len({record["dtype"] for record in records}) == 1 else None, shape
