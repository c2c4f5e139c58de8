"""The public face of a recording."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..errors import GraphLensError
from ..files.paths import expanded
from ..formats.source import is_module
from ..graph.tables import frame
from ..graph.text import counted, printable
from ..programs.recorded_samples import NO_CALLS
from ..recording import hooks
from ..recording.recorded import RecordedCalls
from ..recording.recorder import Recorder
from .facade import Facade, wrap
from .model import Model
from .run import Run


def record(*modules: Any, limit: int | None = None, files: Iterable[str | os.PathLike[str]] = ()) -> Recording:
    """A context manager that keeps every call to onnxruntime, OpenVINO, LiteRT and these PyTorch modules.

    It changes no result. Recording stops after `limit` calls. `files` names the models of OpenVINO or LiteRT sessions
    that were made earlier, in case graphlens cannot find them.
    """
    for module in modules:
        if not is_module(module):
            raise TypeError(
                f"record takes PyTorch modules, not {type(module).__name__}. Other runtimes are recorded unasked."
            )
    if limit is not None and not (isinstance(limit, Integral) and limit > 0):
        raise GraphLensError(f"limit is a number of calls from 1 up, not {limit!r}.")
    paths = [expanded(file).absolute() for file in ([files] if isinstance(files, str | os.PathLike) else files)]
    if missing := [path for path in paths if not path.is_file()]:
        raise GraphLensError(f"{missing[0]}: is not a file. Check the path.")
    recorder = Recorder(limit)
    return Recording(RecordedCalls(recorder.log), (recorder, modules, paths))


class Recording(Facade[RecordedCalls]):
    """The calls that a program made to its models. Values stay on disk until they are asked for."""

    def __init__(self, inner: RecordedCalls, plan: tuple[Recorder, Any, Any] | None = None) -> None:
        super().__init__(inner)
        self._plan = plan

    def __enter__(self) -> Recording:
        if self._plan is None:
            raise GraphLensError("A recording is made once. Call record() again for another.")
        plan, self._plan = self._plan, None
        self._recorder = plan[0]
        try:
            hooks.install(*plan)
        except BaseException:
            self._recorder.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._recorder.close()

    @property
    def calls(self) -> pd.DataFrame:
        """A row for each call, in the order in which they began. `shapes` has those of its inputs, by name."""
        rows = (
            (number, c.session.name, c.session.runtime.name, c.seconds, c.inputs.shapes, c.source, c.error)
            for number, c in enumerate(self._inner)
        )
        return frame(
            rows, "call", call="int64", model=object, runtime=object, seconds=float, shapes=object, source=object,
            error=object,
        )  # fmt: skip

    @property
    def notes(self) -> list[str]:
        """Why recording stopped early, or left something out."""
        return list(self._inner.notes)

    def model(self, call: int = 0) -> Model:
        """That call's model. A module is traced with the call's arguments."""
        return wrap(Model, self._inner.model(self._number(call)))

    def run(self, call: int = 0) -> Run:
        """Every tensor of that call, by replay with its own settings and state.

        If the replay does not give the recorded outputs, only the inputs and outputs have values, and a note says why.
        """
        return Run(self._inner.run(self._number(call)))

    def inputs(self, call: int = 0) -> dict[str, Any]:
        """What the program passed, by name."""
        return dict(self._inner[self._number(call)].inputs)

    def outputs(self, call: int = 0) -> dict[str, Any]:
        """What the program got, by name."""
        return dict(self._inner[self._number(call)].outputs)

    def __len__(self) -> int:
        return len(self._inner)

    def __getitem__(self, rows: Any) -> Recording:
        """Some of the calls, numbered from 0 again: by number, slice, list of numbers or mask."""
        if isinstance(rows, pd.Series) and rows.dtype == bool:
            rows = rows.sort_index()
        try:
            numbers = np.arange(len(self))[
                rows if isinstance(rows, slice) else np.asarray(rows, None if np.size(rows) else int)
            ]
        except IndexError as error:
            raise GraphLensError(
                f"The recording has {counted(len(self), 'call')}. Choose some by number, slice or mask: {error}."
            ) from error
        return Recording(self._inner.subset(numbers.ravel().tolist()))

    __iter__ = None  # Python would otherwise iterate by calling recording[0], recording[1] and so on.

    def __repr__(self) -> str:
        counts, failed = Counter[tuple[str, str]](), list[str]()
        for number, call in enumerate(self._inner):
            counts[call.session.name, call.session.runtime.name] += 1
            failed += [f"Call {number} failed: {call.error}"] * bool(call.error and not failed)
        lines = [f"  {name} on {runtime}: {counted(count, 'call')}" for (name, runtime), count in counts.items()]
        return "\n".join(map(printable, [f"A recording of {counted(len(self), 'call')}", *lines, *failed, *self.notes]))

    def _number(self, call: int) -> int:
        return call_number(self._inner, call)


def call_number(calls: RecordedCalls, call: int) -> int:
    """A user's choice of a call, counted from 0. Negative numbers count from the end."""
    if not len(calls):
        raise GraphLensError(f"The recording {NO_CALLS}")
    if not isinstance(call, Integral) or not -len(calls) <= call < len(calls):
        raise GraphLensError(f"There is no call {call!r}. The recording has calls 0 to {len(calls) - 1}.")
    return int(call) % len(calls)
