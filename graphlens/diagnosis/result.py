"""The outcome of a diagnosis, and what more can be asked of it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, NamedTuple

from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..execution.progress import Progress
from ..graph.records import TensorId
from ..model import LoadedModel
from ..ports.matcher import PortMatcher
from ..ports.repair import repair_ports
from ..values.distance import Distance
from .remedy.reproducer import FaultyPart
from .samples import Steps
from .subjects import Subjects

CauseKind = Literal["operator", "weight", "activation", "pass", "name"]

_HUGE = 1e100
"""Stands for an infinite error where errors are added."""


@dataclass(frozen=True)
class Cause:
    """One difference between a and b, and the error at the outputs with only that difference applied."""

    tensor_a: TensorId
    tensor_b: TensorId | None
    kind: CauseKind
    error_alone: float
    """NaN in an estimate."""
    share: float
    """Its part of the sum of all squared errors, since independent errors add in quadrature. NaN in an estimate."""
    explanation: str
    nodes: frozenset[int]
    """The nodes of a that have to be restored for it to go."""


@dataclass(frozen=True)
class MeasuredRemedy:
    """A way to bring b's outputs closer to a's. It is the inner object of `gl.Remedy`."""

    error_before: float
    error: float
    nodes: Sequence[int] = ()
    exclude: Sequence[str] = ()
    disable: Sequence[str] = ()
    model: LoadedModel | None = None
    code: str = ""
    notes: Sequence[str] = ()
    fixes_names: bool = False


class CurvePoint(NamedTuple):
    """The error that was measured with these nodes of a restored."""

    nodes: tuple[int, ...]
    error: float


class DiagnosisResult(ABC):
    """The causes of the difference between a's outputs and b's. It is the inner object of `gl.Diagnosis`.

    Nodes are a's, by id. A method that takes `progress` runs experiments, and the callback may raise to stop them.
    With two runtimes, `a` and `b` are the same model.
    """

    is_estimate = False
    """Whether no experiment was possible, so that the causes are hints from the comparison alone."""

    def __init__(
        self, subjects: Subjects, measured: tuple[float, list[Distance]], compare: Callable[[], ComparisonResult]
    ) -> None:
        """`measured` is b's error, and its distance from a on each sample."""
        self.subjects, self.samples, self._compare = subjects, subjects.samples, compare
        self.a, self.b = subjects.models
        runtime = f"the same on {subjects.runtimes[1]!r}"
        self.titles = self.a.network.label, runtime if subjects.is_one_model else self.b.network.label
        self.error, distances = measured
        self.error_by_name: float | None = None
        """If names are swapped: the error that a's callers get. `error` is then what is left with the names fixed."""
        self.differs = any(each.exceeds_rounding for each in distances)
        """Whether the outputs differ by more than float32's rounding, whatever the metric."""
        self.worst = max(range(len(distances)), key=lambda at: (distances[at].exceeds_rounding, distances[at].rel_l2))
        """The number of the sample whose outputs differ most."""
        self.untested: list[str] = []
        """If the outputs agree: the differences that no sample reached."""
        self.causes: list[Cause] = []
        """Worst first."""
        self._unscaled: dict[Cause, Cause] = {}
        self.passes: list[str] = []
        """Those of b's runtime whose removal fixes it."""
        self.notes: list[str] = []

    @cached_property
    def comparison(self) -> ComparisonResult:
        """Over all samples. It is made when it is first asked for."""
        return self._compare()

    def nodes_of(self, causes: Iterable[Cause]) -> list[int]:
        """What to restore for these causes to go."""
        return list(dict.fromkeys(node for cause in causes for node in sorted(cause.nodes)))

    def error_left(self, nodes: Collection[int], progress: Progress | None = None) -> float:
        """The error that is measured with these nodes restored."""
        return self._error_left(frozenset(nodes), Steps(progress)) if nodes else self.error

    def curve(self, progress: Progress | None = None, points: int = 12) -> list[CurvePoint]:
        """The error left as more and more nodes are restored, the most useful first. It starts with none."""
        order, steps = self._order(), Steps(progress)
        spread = (round(len(order) ** (point / points)) for point in range(points + 1))
        counts = sorted(count for count in {*range(1, points // 2 + 1), *spread} if 0 < count <= len(order))
        steps.expect(len(counts))
        measured = (CurvePoint(tuple(order[:n]), self._error_left(frozenset(order[:n]), steps)) for n in counts)
        return [CurvePoint((), self.error), *measured]

    def remedy(
        self, nodes: int | None = None, error: float | None = None, progress: Progress | None = None
    ) -> MeasuredRemedy:
        """The best remedy found with at most so many `nodes`, or the smallest that reaches an `error`."""
        if nodes is not None and (isinstance(nodes, bool) or not isinstance(nodes, Integral) or nodes < 0):
            raise GraphLensError(f"{self.b.network.label}: nodes is a whole number from 0 up, not {nodes!r}.")
        if error is not None and not (isinstance(error, Real) and error >= 0):
            raise GraphLensError(f"{self.b.network.label}: error is a number from 0 up, not {error!r}.")
        return self._with_names_fixed(self._remedy(nodes, error, Steps(progress)))

    def remedy_for(self, nodes: Sequence[int], progress: Progress | None = None) -> MeasuredRemedy:
        """The remedy that restores just these nodes."""
        return self._with_names_fixed(self._remedy_for(list(nodes), Steps(progress)))

    def reproducer(self, rank: int = 0, progress: Progress | None = None) -> FaultyPart:
        """For the cause at this place in `causes`."""
        if not isinstance(rank, Integral) or not 0 <= rank < len(self.causes):
            raise GraphLensError(f"{self.b.network.label}: there is no cause {rank!r}; {len(self.causes)} were found.")
        if self.causes[rank].kind == "name":
            raise GraphLensError(f"{self.b.network.label}: cause {rank} is a swapped name, which no part of it shows.")
        return self._reproducer(self._unscaled.get(self.causes[rank], self.causes[rank]), Steps(progress))

    def put_first(self, causes: list[Cause], rest: float) -> None:
        """List these causes before those found so far, which keep the share `rest` between them."""
        self._unscaled = {replace(cause, share=cause.share * rest): cause for cause in self.causes}
        self.causes = [*causes, *self._unscaled]

    def _with_names_fixed(self, remedy: MeasuredRemedy) -> MeasuredRemedy:
        """Every error is measured with the ports uncrossed, so a remedy's model must have them so."""
        if self.error_by_name is None:
            return remedy
        ports, model = self.subjects.ports, remedy.model or (None if remedy.nodes or remedy.disable else self.b)
        if model and model.is_editable:
            model = repair_ports(PortMatcher(self.a, model).like(ports)).model
        code = f"{remedy.code}\n# Then fix the names: gl.compare(a, b, inputs=inputs).fix().save(path)".strip()
        model = model if model and model.is_editable else None
        return replace(remedy, error_before=self.error_by_name, model=model, code=code, fixes_names=True)

    def _order(self) -> list[int]:
        return self.nodes_of(self.causes)

    @abstractmethod
    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float: ...

    @abstractmethod
    def _remedy(self, nodes: int | None, error: float | None, steps: Steps) -> MeasuredRemedy: ...

    @abstractmethod
    def _remedy_for(self, nodes: list[int], steps: Steps) -> MeasuredRemedy: ...

    @abstractmethod
    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart: ...


def squared(error: float) -> float:
    return min(max(error, 0.0), _HUGE) ** 2


def shares(errors: Sequence[float]) -> list[float]:
    total = math.fsum(map(squared, errors))
    return [squared(error) / total if total else 1 / len(errors) for error in errors]
