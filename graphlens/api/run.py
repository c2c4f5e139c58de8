"""The public face of a run."""

from __future__ import annotations

import os
from functools import partial

import numpy as np
import pandas as pd

from ..files.atomic import destination, write_files
from ..graph.records import Tensor, TensorLike
from ..graph.tables import frame, tensors
from ..graph.types import Value
from ..model import LoadedModel
from ..values.archive import write_run
from ..values.nonfinite import first_nonfinite, nonfinite
from ..values.run import RunValues
from .facade import Facade, unwrap


class Run(Facade[RunValues[LoadedModel]]):
    """Every tensor's value in one execution. Values stay on disk until they are asked for."""

    def __getitem__(self, ref: TensorLike) -> Value:
        """The raw array: a list for a sequence, None for an empty optional. Raises ValueUnavailable with the reason."""
        return self._inner.value(self._inner.network.ref(ref))

    def __contains__(self, ref: TensorLike) -> bool:
        """Whether the tensor has at least one value."""
        return self._inner.has(self._inner.network.ref(ref))

    __iter__ = None  # Python would otherwise iterate by calling run[0], run[1] and so on.

    def occurrences(self, ref: TensorLike) -> list[Value]:
        """Each value of a tensor in a loop or a function, in execution order."""
        return self._inner.occurrences(self._inner.network.ref(ref))

    def dequantized(self, ref: TensorLike) -> np.ndarray:
        """The value with its scale and zero point applied. A tensor that is not quantised comes back as it is."""
        return self._inner.dequantized(self._inner.network.ref(ref))

    @property
    def runtime(self) -> str:
        """What made the values: a runtime with its version and the options that were changed, or a file."""
        return self._inner.store.runtime

    @property
    def notes(self) -> list[str]:
        """What to know before trusting the values, such as nodes that fell back to the CPU."""
        return list(self._inner.store.notes)

    @property
    def generated(self) -> list[Tensor]:
        """The inputs that were made up, as the caller gave none."""
        return list(map(self._inner.network.tensor, self._inner.store.generated))

    @property
    def overridden(self) -> list[Tensor]:
        """The tensors whose value was given with `overrides`, and not computed."""
        return list(map(self._inner.network.tensor, self._inner.store.overridden))

    @property
    def failures(self) -> pd.DataFrame:
        """The nodes that failed, with the runtime's message."""
        nodes = self._inner.network.nodes
        rows = ((node, nodes[node].op, nodes[node].name, text) for node, text in self._inner.store.failures.items())
        return frame(rows, "node", node="int64", op=object, name=object, message=object)

    @property
    def tensors(self) -> pd.DataFrame:
        """`model.tensors`, with the dtypes and shapes that this run saw."""
        refs = self._inner.network.refs()
        table, types = tensors(self._inner.network, refs), list(map(self._inner.type, refs))
        for place, column in enumerate(("dtype", "shape")):
            table[column] = pd.Series([type[place] for type in types], table.index, dtype=object)
        return table

    @property
    def groups(self) -> pd.DataFrame:
        """`model.groups`, with MACs from the shapes that this run saw."""
        model = self._inner.model
        return model.drawing.table.frame(model.costs(self._inner))

    @property
    def stats(self) -> pd.DataFrame:
        """Statistics of each recorded tensor, over all its occurrences, in execution order."""
        run = self._inner
        return frame(
            ((run.network.key(ref), *run.summary(ref)[:-1]) for ref in run.store.values), "key", key=object,
            min=float, max=float, mean=float, std=float, nan="int64", inf="int64", zeros="int64", size="int64",
        )  # fmt: skip

    @property
    def nonfinite(self) -> pd.DataFrame:
        """The operator outputs with NaN or Inf, in execution order. `role` is "makes", "passes on" or "mask"."""
        rows = ((self._inner.network.key(found.ref), found.role, found.explanation) for found in nonfinite(self._inner))
        return frame(rows, "key", key=object, role=object, explanation=object)

    def first_nonfinite(self) -> Tensor | None:
        """The first operator output with NaN or Inf that is not a mask, preferring one that reaches an output."""
        found = first_nonfinite(self._inner)
        return self._inner.network.tensor(found.ref, found.explanation) if found else None

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Store the run for `model.read_run`, on this machine or another."""
        write = partial(write_run, self._inner.store, self._inner.model.fingerprint())
        write_files({destination(path): write}, overwrite=overwrite)

    def __repr__(self) -> str:
        return "\n".join(self._inner.description())


def values_for(model: LoadedModel, run: Run | None) -> RunValues[LoadedModel] | None:
    """The inner object of a `run=` argument, which must be a run of this model."""
    if not isinstance(run, Run | None):
        raise TypeError(f"run is what model.run() or model.read_run() gives, not {type(run).__name__}.")
    return None if run is None else model.adopt(unwrap(run))
