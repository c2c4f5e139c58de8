"""The data that an explorer or a report shows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ..api.comparison import Comparison
from ..api.diagnosis import Diagnosis
from ..api.facade import unwrap, wrap
from ..api.model import Model, as_model
from ..api.run import Run, values_for
from ..comparison.changes.changes import Change
from ..comparison.changes.node_changes import COSMETIC
from ..comparison.numerics.difference import Difference
from ..comparison.result import ComparisonResult
from ..diagnosis.result import DiagnosisResult
from ..diagram.overlay import Heat, Overlay
from ..diagram.user_data import UserData
from ..errors import GraphLensError, ValueUnavailable
from ..execution.protocol import Profile
from ..graph.grouping import grouped
from ..graph.network import Network
from ..graph.records import TensorId, Type
from ..graph.text import listed, printable
from ..graph.types import Value
from ..hierarchy.costs import MEASURES, Costs
from ..model import LoadedModel
from ..naming.converters import CONVERTERS
from ..naming.findings import Finding
from ..values.nonfinite import first_nonfinite, unchecked
from ..values.run import RunValues
from ..values.statistics import STATISTICS
from ..values.store import GIVE_INPUTS
from .cause_rows import CauseRow, cause_rows, harm_done

ERROR = "error"
"""The colouring by relative error. The others are named after their cost or their statistic."""
TIME, HARM, CHANGES = "time", "harm", "changes"
DATA = "data"
"""The colouring by the series that the user gave."""


class Counterpart(NamedTuple):
    """The key of the matching tensor in a comparison's model a, and the difference from it. Either may be None."""

    key: str | None
    measured: Difference | None


class Fault(NamedTuple):
    """The tensor that First NaN or Culprit goes to, if any, and the text to show."""

    ref: TensorId | None
    text: str
    occurrence: int | None = None
    """For a NaN or Inf, the occurrence that has it."""


@dataclass(frozen=True)
class ExplorerState:
    """A model, with an optional run of it and an optional comparison or diagnosis in which it is model b."""

    model: Model
    run: Run | None = None
    comparison: ComparisonResult | None = None
    """Only one that measured this very run, so that no error is shown beside another run's values."""
    profile: Profile | None = None
    """The times of the nodes, once the user has asked for them."""
    alignment: ComparisonResult | None = None
    """The comparison, with or without values, for what does not depend on a run: a's names, and the changes."""
    diagnosis: DiagnosisResult | None = None
    data: UserData | None = None
    """The user's own figures."""
    is_comparing: bool = False
    """Whether the diagnosis's comparison is still being made. Until then there is no run and no alignment."""

    @classmethod
    def of(cls, source: Any, run: Run | None) -> ExplorerState:
        """Make the state for a comparison, a diagnosis or anything that `load` takes. Raises if `run` does not fit."""
        diagnosis = unwrap(source) if isinstance(source, Diagnosis) else None
        source = source.comparison if diagnosis else source
        alignment = unwrap(source) if isinstance(source, Comparison) else None
        model = wrap(Model, alignment.b.model) if alignment else as_model(source)
        measured = alignment.b.run if alignment else None
        values = values_for(unwrap(model), run) or measured
        comparison = alignment if measured and values is measured else None
        if diagnosis and not measured:  # b's runtime refuses the model, so there is no other side to run.
            alignment = None
        return cls(model, wrap(Run, values) if values else None, comparison, None, alignment, diagnosis)

    @classmethod
    def at_once(cls, source: Any, run: Run | None, color: Any) -> ExplorerState:
        """Like `of`, but it leaves a diagnosis's comparison for later, unless `run` or `color` may depend on it."""
        diagnosis = unwrap(source) if isinstance(source, Diagnosis) else None
        if not diagnosis or "comparison" in vars(diagnosis) or run is not None or isinstance(color, str):
            return cls.of(source, run)
        return cls(wrap(Model, diagnosis.b), diagnosis=diagnosis, is_comparing=True)

    def compared(self, result: ComparisonResult | None) -> ExplorerState:
        """Return the state with the diagnosis's comparison, or with no values if that failed or has none."""
        if not (result and result.b.run):
            return replace(self, is_comparing=False)
        return replace(self, run=wrap(Run, result.b.run), comparison=result, alignment=result, is_comparing=False)

    def coloured(self, color: Any) -> tuple[ExplorerState, str]:
        """Return the state with what a user's `color` argument needs, and the name of the colouring to start with."""
        if data := self.loaded.drawing.user_data(color):
            return replace(self, data=data), DATA
        if color == TIME:
            return replace(self, profile=self.loaded.profile_like(self.values)), TIME
        if color and color not in self.colourings:
            choices = f"Choose from {listed([*self.colourings, TIME], 20)}, or pass a pandas.Series."
            problem = "needs values. Pass a run." if color in STATISTICS else f"is not possible. {choices}"
            raise GraphLensError(f"{self.network.label}: colouring by {color!r} {problem}")
        first = CHANGES if self.changes_say_most and self.changes else next(iter(self.differences), "")
        return self, color or first

    @property
    def loaded(self) -> LoadedModel:
        return unwrap(self.model)

    @property
    def values(self) -> RunValues[LoadedModel] | None:
        return None if self.run is None else unwrap(self.run)

    @property
    def network(self) -> Network:
        return self.loaded.network

    @cached_property
    def costs(self) -> Costs:
        """The nodes' costs, with the shapes that the run saw."""
        return self.loaded.costs(self.values, self.profile)

    @cached_property
    def causes(self) -> list[CauseRow]:
        return cause_rows(self.diagnosis) if self.diagnosis else []

    @property
    def cause_label(self) -> str:
        """The label of the button that goes to the first cause."""
        return "First hint" if self.diagnosis and self.diagnosis.is_estimate else "Worst cause"

    @property
    def changes(self) -> list[Change]:
        return self.alignment.node_changes if self.alignment else []

    @property
    def edit_count(self) -> int:
        """The number of changes that do more than write the same computation in another way."""
        return sum(change.kind not in COSMETIC for change in self.changes)

    @property
    def has_changes_tab(self) -> bool:
        """Without values, even the lack of changes is worth telling."""
        return bool(self.changes or (self.alignment and not self.run))

    @cached_property
    def changes_at(self) -> dict[int | None, list[Change]]:
        """The changes by b's node."""
        return grouped(self.changes, lambda change: change.b[0] if change.b else None)

    @property
    def caveats(self) -> list[str]:
        """Why b may be wrong even where its values agree with a's, as sentences."""
        return [*self.alignment.objections, *self.alignment.untested] if self.alignment else []

    @property
    def findings(self) -> list[str]:
        """The lines of the comparison's verdict, less the `caveats`, which have a banner of their own."""
        caveats = set(map(printable, self.caveats))
        return [line for line in self.alignment.verdict.findings if line not in caveats] if self.alignment else []

    @property
    def changes_say_most(self) -> bool:
        """Whether there are no values, or they agree only as a changed branch did not run."""
        if self.comparison:
            return bool(self.comparison.untested) and self.comparison.agrees is None
        return self.alignment is not None and not self.run

    @property
    def differences(self) -> list[str]:
        """The colourings that tell b from a. The first is the one to start with."""
        applies = {
            HARM: self.diagnosis and not self.diagnosis.is_estimate and self.causes,
            ERROR: self.comparison,
            CHANGES: self.changes,
        }
        return [name for name, subject in applies.items() if subject]

    @property
    def colourings(self) -> list[str]:
        """The names of the numbers by which the diagram can be coloured, with what is known so far."""
        measures = [measure for measure in MEASURES if measure != TIME or self.profile]
        return [*measures, *self.differences, *(STATISTICS if self.run else ()), *[DATA] * bool(self.data)]

    @property
    def targets(self) -> list[str]:
        """The names of the runtimes and converters that the model's names can be checked against."""
        return [target.name for target in (*self.loaded.format.targets, *CONVERTERS)]

    def type(self, ref: TensorId) -> Type:
        """Return the dtype and shape that the run saw, or else the declared ones."""
        return unwrap(self.run).type(ref) if self.run else self.network.slot(ref).type

    def awaits_run(self, ref: TensorId) -> bool:
        """Return whether the tensor lacks a value only because there is no run yet."""
        return self.run is None and self.network.nodes[ref[0]].kind != "constant"

    def value(self, ref: TensorId, occurrence: int) -> Value:
        """Return one occurrence of a tensor's raw value. Raises ValueUnavailable with the reason."""
        if self.awaits_run(ref):
            key = self.network.key(ref)
            raise ValueUnavailable(f"{self.network.label}: {key!r} has no value yet. Press Run, or pass a run.")
        if self.run is None:
            return self.model.constant(ref)
        return unwrap(self.run).occurrence(ref, min(occurrence, unwrap(self.run).count(ref) - 1))

    def counterpart(self, ref: TensorId) -> Counterpart | None:
        """Return what the comparison knows of a tensor, or None if no values were compared."""
        if self.comparison is None or (blame := self.comparison.blame) is None:
            return None
        measures = blame.measures
        left = measures.matching.counterparts.get(ref)
        return Counterpart(left and measures.matching.a.network.key(left), measures.worst.differences.get(ref))

    def overlay(self, findings: Iterable[Finding], colouring: str, *, with_costs: bool = False) -> Overlay:
        """Return the diagram's overlay, which flags the tensors of `findings`. An empty `colouring` means none.

        A very large model shows costs only `with_costs`, a run or a colouring by one.
        """
        heat, measure = None, next((measure for measure in MEASURES if measure == colouring), None)
        if colouring == ERROR:
            heat = self.comparison.heat if self.comparison else None
        elif colouring in STATISTICS and self.run:
            heat = Heat(colouring, unwrap(self.run).statistic(colouring))
        flagged = {ref for finding in findings for ref in finding.refs}
        marks = self.alignment.marks if self.alignment and colouring == CHANGES else {}
        harm = harm_done(self.diagnosis, self.causes) if self.diagnosis and colouring == HARM else None
        costs = self.costs if with_costs or self.run or measure else None
        return Overlay(self.type, flagged, heat, costs, measure, marks, harm, self.data if colouring == DATA else None)

    def fault(self) -> Fault:
        """Find the worst cause, the comparison's culprit or the run's first NaN. The text says what was not checked."""
        if self.causes:
            return Fault(self.causes[0].tensor_b, "")
        if self.comparison:
            culprit = self.comparison.blame.culprit if self.comparison.blame else None
            return Fault(culprit or self.comparison.context.wrong_input, "\n".join(self.findings))
        if self.run is None:
            return Fault(None, "There are no values to check. Press Run.")
        gaps = unchecked(unwrap(self.run))
        if found := first_nonfinite(unwrap(self.run)):
            return Fault(found.ref, f"{found.explanation}\n{gaps}".strip(), found.occurrence)
        if gaps:
            return Fault(None, f"The values that this run has show no NaN or Inf, other than as a mask.\n{gaps}")
        return Fault(None, "No operator gives NaN or Inf, other than as a mask.")

    def failure(self, *, advise: bool = True) -> Fault | None:
        """Return the first node that failed in the run and the runtime's message, or None if none did.

        With `advise`, the text says what to try in the explorer.
        """
        if not (self.values and (failures := self.values.store.failures)):
            return None
        failed = listed((self.network.nodes[node].title for node in failures), 3)
        hint = f" The inputs were generated. {GIVE_INPUTS.worded('screen') * advise}" * bool(
            self.values.store.generated
        )
        text = f"{failed} failed; the values before that are there. {next(iter(failures.values()))}.{hint}"
        return Fault(next(iter(self.network.first_refs(failures)), None), text)

    def reason(self, error: GraphLensError) -> str:
        """Return an error's message without the model's name, which the page shows already."""
        return error.worded("screen").removeprefix(f"{self.network.label}: ")
