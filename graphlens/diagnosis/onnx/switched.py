"""The fast experiment for two ONNX models: one model, with a switch for each difference, in one session."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ...backends.runtime import with_options
from ...comparison.regions.cuts import A, B
from ...execution.capture import RuntimeRefused
from ...graph.types import Value
from ..differences import ChangedRegion
from ..hybrid import Experiment
from ..metrics import worst_output
from ..samples import Outputs, Steps, outputs_of
from ..subjects import Subjects
from .graph import CannotJoin
from .models import switched_model


def switched(subjects: Subjects, differences: list[ChangedRegion], number: int, steps: Steps) -> Experiment | None:
    """None unless it can be written and, with no switch on, gives a's outputs for the sample of that `number`."""
    try:
        experiment = _Switched(subjects, differences)
        outputs = experiment.with_only([], steps)(number)
    except (CannotJoin, RuntimeRefused):
        return None
    return None if worst_output(subjects.samples.expected(number), outputs).exceeds_rounding else experiment


class _Switched:
    def __init__(self, subjects: Subjects, differences: list[ChangedRegion]) -> None:
        self._subjects, self._differences, runtime = subjects, differences, subjects.runtimes[B]
        is_strict = bool(runtime.options.get("strict"))
        self._runtime = with_options(runtime, strict=False) if is_strict else runtime  # The model rounds by itself.
        self._model = switched_model(subjects, differences, is_strict)

    def with_only(self, applied: Collection[ChangedRegion], steps: Steps) -> Outputs:
        chosen = set(applied)
        flags = np.array([each in chosen for each in self._differences], bool)

        def outputs(number: int) -> list[Value]:
            feed, inputs = self._subjects.feed(A, number), self._subjects.models[A].network.required_inputs
            given = dict(zip(self._model.network.required_inputs, [*map(feed.get, inputs), flags], strict=True))
            return outputs_of(self._model, given, self._runtime, steps)

        return outputs

    def without(self, restored: Collection[ChangedRegion], steps: Steps) -> Outputs:
        return self.with_only(set(self._differences).difference(restored), steps)
