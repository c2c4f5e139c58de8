"""Making the model of a remedy, and measuring its error, size and time. A recipe's model comes from its own code."""

from __future__ import annotations

import math
import threading
import weakref
from collections import deque
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..backends.onnxruntime.backend import ONNXRUNTIME, TIMER, script_runner
from ..backends.onnxruntime.options import Script
from ..backends.runtime import Runtime, engine_for, with_options
from ..comparison.regions.cuts import A, B
from ..diagnosis.result import DiagnosisResult
from ..diagnosis.samples import Steps
from ..execution.capture import RunArguments, RuntimeRefused, WorkerDied, ask, capture_with
from ..files.atomic import write_files
from ..files.scratch import ScratchFolder
from ..formats.source import Source
from ..model import LoadedModel
from .conversion import Conversion, size_of
from .recipes import recipe_of
from .recipes.base import Recipe, Restored

_KEPT_MODELS = 3
_CALIBRATION_SAMPLES = 16
_SAME = 0.05
"""Two errors within this ratio are of one model. A scale that differs in its last bit moves a deep model's by less."""
_SAME_SIZE = 0.1


class Outcome(NamedTuple):
    """What was measured. Where no model can be made, `size` is an estimate, or None."""

    error: float
    size: int | None
    failure: str = ""
    """Why the tool gave no model. The error is then infinite."""


class Trials:
    """The remedies that were tried for one diagnosis. Each is made and measured once, and few models are kept."""

    def __init__(self, diagnosis: DiagnosisResult) -> None:
        self._diagnosis, self.subjects = weakref.proxy(diagnosis), diagnosis.subjects
        self.conversion = Conversion(diagnosis.subjects, diagnosis.differences)
        self.recipe = recipe_of(self.conversion)
        """The call that made b, as far as b shows it."""
        self._outcomes: dict[Recipe | Restored, Outcome] = {}
        self._models = weakref.WeakValueDictionary[Recipe | Restored, LoadedModel]()
        self._recent = deque[LoadedModel](maxlen=_KEPT_MODELS)
        self._folder = ScratchFolder()
        self._lock = threading.RLock()  # An explorer draws its curve while the notebook asks for remedies.

    @cached_property
    def sizes(self) -> tuple[int | None, int | None]:
        """Those of a and b."""
        of_b = size_of(self.subjects.models[B])
        return of_b if self.subjects.is_one_model else size_of(self.subjects.models[A]), of_b

    @cached_property
    def can_run_recipe(self) -> bool:
        """Whether a worker can run the recipe, and its model can stand in for b."""
        a, b = ([use.name for use in (*m.network.main.inputs, *m.network.main.outputs)] for m in self.subjects.models)
        is_plain = self._diagnosis.error_by_name is None
        has_tools = all(runtime.name == ONNXRUNTIME.name for runtime in self.subjects.runtimes)
        return bool(
            self.recipe and self.recipe.reads_a and has_tools and [name for name in a if name in b] == b and is_plain
        )

    def outcome(self, how: Recipe | Restored, steps: Steps) -> Outcome:
        if how not in self._outcomes:
            with self._lock:
                self._outcomes[how] = self._outcomes.get(how) or self._measured(how, steps)
            steps.advance()
        return self._outcomes[how]

    def is_same_error(self, one: float, other: float) -> bool:
        floor = self._diagnosis.floor
        least = min(self._diagnosis.error - floor, 1.0) / 1000
        return math.isclose(one - floor, other - floor, rel_tol=_SAME, abs_tol=max(least, 0.0))

    def recipe_gives_b(self, steps: Steps) -> bool:
        """Whether b shows all the settings that matter, so that running its recipe gives b's error and size again."""
        if not (self.recipe and self.can_run_recipe):
            return False
        again = self.outcome(self.recipe, steps)
        is_same_size = math.isclose(again.size or 0, self.sizes[B] or 0, rel_tol=_SAME_SIZE)
        return is_same_size and self.is_same_error(again.error, self._diagnosis.error)

    def model(self, how: Recipe | Restored, steps: Steps) -> LoadedModel | None:
        """None if a and b cannot be joined. Raises RuntimeRefused or WorkerDied if the tool fails."""
        with self._lock:
            if (model := self._models.get(how)) is None:
                model = self._restored(how.nodes) if isinstance(how, Restored) else self._converted(how, steps)
            if model:
                self._models[how] = model
                self._recent.append(model)
        return model

    def seconds(self, model: LoadedModel, runtime: Runtime, steps: Steps) -> float:
        """Of one inference on the first sample, optimised as a user's session is. NaN unless onnxruntime runs it."""
        if runtime.name != ONNXRUNTIME.name:
            return math.nan
        if runtime.options["optimize"] == "none":
            runtime = with_options(runtime, strict=False, **ONNXRUNTIME.own_defaults)
        feed, b = self.subjects.feed(B, 0), self.subjects.models[B]
        if model is not b:
            feed = dict(zip(model.network.required_inputs, map(feed.get, b.network.required_inputs), strict=True))
        engine = engine_for(model.format, model.network.label, runtime)
        try:
            store, seconds = capture_with(
                TIMER, model.document, engine, model.workers, RunArguments(feed, only=[]), steps.poll
            )
        except (RuntimeRefused, WorkerDied):
            return math.nan
        store.close()
        return seconds

    def _measured(self, how: Recipe | Restored, steps: Steps) -> Outcome:
        if how == Restored(()):
            return Outcome(self._diagnosis.error, self.sizes[B])
        try:
            model = self.model(how, steps)
        except (RuntimeRefused, WorkerDied) as error:
            return Outcome(math.inf, None, getattr(error, "cause", "its process died"))
        if model:
            return Outcome(self.subjects.samples.error(self.subjects.outputs_of_b(steps, model)), size_of(model))
        assert isinstance(how, Restored)
        added, size = sum(self.conversion.costs.get(node, 0) for node in how.nodes), self.sizes[B]
        return Outcome(self._diagnosis.error_left(how.nodes, steps.poll), size and size + added)

    def _restored(self, nodes: tuple[int, ...]) -> LoadedModel | None:
        """With every rounding undone it is a itself, if that can stand in for b: a joined copy is a little larger."""
        conversion, (a, b) = self.conversion, self.subjects.models
        is_all = all(each.is_rounding and each.nodes.issubset(nodes) for each in conversion.differences)
        is_alike = self.subjects.can_be_joined and len(a.network.graphs) == 1 and _ports(a) == _ports(b)
        return (
            a
            if nodes and is_all and is_alike and self._diagnosis.error_by_name is None
            else self._diagnosis.restored(nodes)
        )

    def _converted(self, recipe: Recipe, steps: Steps) -> LoadedModel:
        b, folder = self.subjects.models[B], ScratchFolder()
        samples = self._calibration if recipe.needs_reader else []
        runner = script_runner(Script(recipe.code(self._source), str(folder.path), samples))
        ask(b.document, engine_for(b.format, b.network.label, self.subjects.runtimes[B]), b.workers, runner, steps.poll)
        document = LoadedModel.read(Source(folder.path / "mended.onnx")).document
        document.network.label = f"mended {b.network.label}"
        # Weights are read from the file on demand, also by any model that is made from this one.
        weakref.finalize(document.parsed.weights, lambda: folder.close())  # type: ignore[attr-defined]
        return LoadedModel(b.format, document, workers=b.workers)

    @cached_property
    def _source(self) -> str:
        """A file that holds a as it was diagnosed. The user's own may have changed since, or never have existed."""
        path = Path(self._folder.path, "a.onnx")
        write_files(self.subjects.models[A].document.files(path), overwrite=True)  # type: ignore[attr-defined]
        return str(path)

    @cached_property
    def _calibration(self) -> list[dict[str, str]]:
        """The files of some samples' inputs, by input name."""
        network, found = self.subjects.models[A].network, list[dict[str, str]]()
        for number, feed in enumerate(islice(self.subjects.samples.feeds(), _CALIBRATION_SAMPLES)):
            found.append({})
            for place, (ref, value) in enumerate(feed.items()):
                if isinstance(value, np.ndarray):
                    found[-1][network.slot(ref).name] = path = str(self._folder.path / f"{number}_{place}.npy")
                    np.save(path, value.astype(str) if value.dtype.hasobject else value)
        return found


def _ports(model: LoadedModel) -> list[tuple[str, str | None]]:
    slots = map(model.network.slot, (*model.network.required_inputs, *model.network.output_positions))
    return [(slot.name, slot.dtype) for slot in slots]
