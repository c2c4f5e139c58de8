"""A loaded model with everything that is derived from it: the one place that joins the lower layers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from .backends.equivalence import keeps_values
from .backends.load_check import with_runtime_findings
from .backends.refusal import OriginalFile, refusal
from .backends.runtime import Python, RuntimeLike, as_deployed, engine_for, profiling, runtime_of
from .diagram import summary
from .diagram.drawing import Drawing
from .errors import Advice, GraphLensError, ValueUnavailable
from .execution.capture import RunArguments, ask, capture, replay
from .execution.inputs import as_array
from .execution.pool import WorkerPool
from .execution.profile import profile
from .execution.progress import Progress
from .execution.protocol import Profile
from .formats import registry
from .formats.base import Document, Format
from .formats.recordings import read_values
from .formats.runtime_errors import without_folders
from .formats.source import Source
from .graph.records import TensorId, Type
from .graph.region import Region
from .graph.types import Value
from .hierarchy.costs import Costs
from .naming import repair
from .naming.check import check
from .naming.findings import Finding
from .naming.plan import Plan
from .naming.targets import Target
from .values.fingerprint import Fingerprint, fingerprint, mismatch
from .values.quantization import Encoding
from .values.recorded import store_named
from .values.run import RunValues


class LoadedModel:
    """A document and its format, with the results that are worth keeping. It is the inner object of `gl.Model`.

    Variants of one model, which are run in turn, can share a pool of `workers`.
    """

    def __init__(
        self, format: Format, document: Document, path: Path | None = None, workers: WorkerPool | None = None
    ) -> None:
        self.format, self.document, self.path, self.network = format, document, path, document.network
        self.workers = workers or WorkerPool()
        self._original: OriginalFile | None = None
        self._refusals: dict[tuple[str, str | None, str], str | None] = {}
        self._is_view = False
        self.signature: str | None = None
        """The signature that it was loaded with, which its file does not record."""

    @classmethod
    def read(cls, source: Source, format: str | None = None) -> LoadedModel:
        model = cls(*registry.read(source, format), source.path)
        model._original = OriginalFile.of(source, model.format)
        model.signature = source.signature
        return model

    def constant(self, ref: TensorId) -> Value:
        if self.network.nodes[ref[0]].kind != "constant":
            raise ValueUnavailable(
                f"{self.network.label}: {self.network.key(ref)!r} has no stored value.",
                Advice(
                    "Get it from model.run() or, if it is a weight, load the model with its weights file.",
                    screen="Press Run or, if it is a weight, open the model with its weights file.",
                ),
            )
        return self.document.constant(ref)

    def run(
        self,
        arguments: RunArguments,
        runtime: RuntimeLike = None,
        python: Python = None,
        progress: Progress | None = None,
    ) -> RunValues[LoadedModel]:
        engine = engine_for(self.format, self.network.label, runtime, python)
        store = capture(self.document, engine, self.workers, arguments, progress)
        store.made_by, store.seed = runtime_of(engine), int(arguments.seed)
        return RunValues(self, store)

    def run_region(
        self, region: Region, feed: Mapping[TensorId, Value], runtime: RuntimeLike = None
    ) -> RunValues[LoadedModel]:
        """What the region's nodes compute from the values in `feed`. The runtime's backend must have `runs_regions`."""
        engine = engine_for(self.format, self.network.label, runtime)
        return RunValues(self, replay(self.document, engine, self.workers, region, feed))

    def refusal(self, runtime: RuntimeLike = None, python: Python = None) -> str | None:
        """The bare runtime's message if it will not load the file as it is. It costs one load, the first time.

        None means that it loads, or that the runtime cannot be asked (its backend has no `try_loading`).
        """
        engine = engine_for(self.format, self.network.label, runtime, python)
        if (key := (engine.backend.name, engine.python, engine.settings)) not in self._refusals:
            self._refusals[key] = refusal(self.format, self.document, self._original, engine, self.workers)
        return self._refusals[key]

    def optimizer_passes(self, runtime: RuntimeLike = None, progress: Progress | None = None) -> dict[str, bool]:
        """The names that the runtime's option `disable` takes, each with whether that pass may have changed the model.

        Those with a narrow purpose come first. It is empty for a runtime that has no such passes.
        """
        engine = engine_for(self.format, self.network.label, runtime)
        procedure = engine.backend.optimizer_passes
        return ask(self.document, engine, self.workers, procedure, progress) if procedure else {}

    def profile(
        self, arguments: RunArguments, runtime: RuntimeLike = None, progress: Progress | None = None
    ) -> Profile:
        engine = engine_for(self.format, self.network.label, runtime, None)
        return profile(self.document, engine, self.workers, arguments, progress)

    def profile_like(self, run: RunValues[LoadedModel] | None) -> Profile:
        """Profile on the run's inputs and, if that has a profiler, its runtime. With no run, inputs are generated."""
        if run is None:
            return self.profile(RunArguments())
        return self.profile(RunArguments.repeating(run), profiling(run.store.made_by))

    def costs(self, run: RunValues[LoadedModel] | None = None, profile: Profile | None = None) -> Costs:
        """The costs of its nodes, with the shapes that the profile or the run saw, and the profile's times."""
        if run is None and profile is None:
            return self.drawing.costs
        seen = profile.types if profile else {}

        def types(ref: TensorId) -> Type:
            return seen.get(ref) or (run.type(ref) if run else self.network.slot(ref).type)

        def executions(ref: TensorId) -> int | None:
            return run.count(ref) if run and run.has(ref) else None

        if profile:
            basis = (
                f"from {without_folders(profile.runtime)}" + ", on generated inputs" * profile.is_on_generated_inputs
            )
        else:  # Where the file fixes every size, the inputs cannot matter.
            is_made_up = run and run.store.generated and self.drawing.costs.need_a_run
            basis = "on generated inputs, which real ones may change" if is_made_up else ""
        inlined = self.drawing.tree(False).inlined
        return Costs(self.network, inlined, types, executions, profile and profile.seconds, basis)

    def read_run(self, path: str | os.PathLike[str] | Mapping[Any, Any]) -> RunValues[LoadedModel]:
        if isinstance(path, Mapping):
            arrays = ((name, as_array(value)) for name, value in path.items())
            return RunValues(self, store_named(arrays, self.network, None))
        return RunValues(self, read_values(self.format, self.document, Source(path), self.fingerprint))

    def fingerprint(self) -> Fingerprint:
        return fingerprint(self.network, self.document.constant, self.format.checkpoint(self.document))

    def adopt(self, run: RunValues[LoadedModel] | None) -> RunValues[LoadedModel] | None:
        """The run as one of this model. Raises unless it is of this model, or of another load of the same."""
        if run is None or run.network is self.network:
            return run
        if differs := mismatch(run.model.fingerprint(), self.fingerprint()):
            raise GraphLensError(
                f"{self.network.label}: this run belongs to another model, {run.network.label}, whose {differs}."
            )
        return RunValues(self, run.store)

    def target(self, name: str) -> Target:
        return registry.target_for(self.format, name, self.network.label)

    def targets(self, name: str | None) -> list[Target]:
        """The format's own runtimes, and the named target if there is one."""
        return list(dict.fromkeys([*self.format.targets, *([] if name is None else [self.target(name)])]))

    def check(
        self, target: str | None, run: RunValues[LoadedModel] | None, runtime: RuntimeLike = None
    ) -> list[Finding]:
        if runtime is not None:
            asked = runtime_of(engine_for(self.format, self.network.label, runtime))
            messages = {each: self.refusal(each) for each in (asked, as_deployed(asked))}
            return with_runtime_findings(self.check(target, run), self.format, self.document, messages, self.workers)
        if target is None and run is None:
            return self.findings
        return check(self.document, self.targets(target), run.shape if run else None)

    def fix(
        self, target: str | None, choices: dict[str, Any], run: RunValues[LoadedModel] | None, also: set[str]
    ) -> RepairedModel:
        observed = run.shape if run else None
        by_run = partial(keeps_values, self.format)
        return RepairedModel(self, repair.fix(self._editable(), self.targets(target), choices, observed, also, by_run))

    def rename(self, tensors: dict[TensorId, str], nodes: dict[int, str]) -> RepairedModel:
        return RepairedModel(self, repair.rename(self._editable(), self.targets(None), tensors, nodes))

    def edited(self, plan: Plan) -> RepairedModel:
        return RepairedModel(self, repair.carry_out(self._editable(), self.targets(None), plan))

    def extract(
        self, outputs: list[TensorId], inputs: list[TensorId], run: RunValues[LoadedModel] | None
    ) -> LoadedModel:
        if self.format.extract is None:
            raise GraphLensError(f"{self.network.label}: parts cannot be cut out of {self.format.title} models.")
        return LoadedModel(self.format, self.format.extract(self.document, outputs, inputs, run))

    @cached_property
    def stateless(self) -> LoadedModel:
        """The model with its variables as inputs, if it has any and its format can do that. Otherwise itself."""
        if not (self.network.state_tensors and self.format.stateless):
            return self
        view = LoadedModel(self.format, self.format.stateless(self.document), workers=self.workers)
        view._is_view = True
        return view

    def require_writable(self) -> None:
        """Raises GraphLensError for what `stateless` made: a file of it would not take the model's place."""
        if self._is_view:
            raise GraphLensError(
                f"{self.network.label}: here its variables are shown as inputs. To change or save it, load the model."
            )

    @cached_property
    def summary(self) -> list[tuple[str, str]]:
        """A few labelled lines about the model."""
        return summary.summary_lines(self.network, self.format.title, self.document.facts)

    @property
    def is_editable(self) -> bool:
        return isinstance(self.document, repair.Editable) and not self._is_view

    @cached_property
    def findings(self) -> list[Finding]:
        """What `check` finds without a target or a run."""
        return check(self.document, self.targets(None))

    @cached_property
    def encodings(self) -> Mapping[TensorId, Encoding]:
        return self.format.encodings(self.network)

    @cached_property
    def drawing(self) -> Drawing:
        return Drawing(self.network, self.document.constant)

    def _editable(self) -> Any:
        self.require_writable()
        if not self.is_editable:
            raise GraphLensError(
                f"{self.network.label}: graphlens reads {self.format.title} models, but does not edit them. "
                "Change the names where the model is made."
            )
        return self.document


class RepairedModel:
    """The outcome of a repair, with the model that it gives. It is the inner object of `gl.Repair`."""

    def __init__(self, original: LoadedModel, outcome: repair.Outcome[Any]) -> None:
        self.changes, self.unresolved = outcome.changes, outcome.unresolved
        self.lineage, self.redirections = outcome.lineage, outcome.redirections
        self.model = LoadedModel(original.format, outcome.document) if outcome.changes else original
