"""The outcome of a diagnosis, and what more can be asked of it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Literal, NamedTuple

from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..execution.progress import Progress
from ..graph.records import TensorId
from ..model import LoadedModel
from ..values.distance import Distance
from .differences import ChangedRegion
from .metrics import Metric
from .ranges import RangeUse
from .remedy.reproducer import FaultyPart
from .samples import Steps
from .subjects import Subjects

CauseKind = Literal["operator", "weight", "activation", "pass", "name", "input"]

_UNSEEN = 1e-9
"""A KL divergence that rounding alone can give."""


@dataclass(frozen=True)
class Cause:
    """One difference between a and b, and the error at the outputs with only that difference applied."""

    tensor_a: TensorId
    tensor_b: TensorId | None
    kind: CauseKind
    error_alone: float
    """NaN in an estimate."""
    share: float
    """Its part of the sum of all losses: see `Metric.loss`. NaN in an estimate."""
    explanation: str
    nodes: frozenset[int]
    """The nodes of a that have to be restored for it to go."""
    values: RangeUse | None = None
    """For a rounding: how the values lie in b's range."""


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
        self.differences: list[ChangedRegion] = []
        """All that were found, harmful or not."""
        self.losses: dict[frozenset[int], float] = {}
        """The loss that is predicted to go when all of some nodes are restored."""
        self.floor = 0.0
        """What the metric gives for a's own outputs."""
        self.passes: list[str] = []
        """Those of b's runtime whose removal fixes it."""
        self.opening: list[str] = []
        """What to say before the causes, such as which call or which size they are about."""
        self.picture = ""
        """HTML to show after the opening. It shows inputs, so it stays out of a report."""
        self.notes: list[str] = []

    @cached_property
    def comparison(self) -> ComparisonResult:
        """Over all samples. It is made when it is first asked for."""
        return self._compare()

    @property
    def acceptable_error(self) -> float:
        """What a remedy for rounding aims at unless told otherwise: a tenth of b's error."""
        return self.floor + min(self.error - self.floor, 1.0) / 10

    @property
    def misses_a_fault(self) -> bool:
        """Whether the metric is blind to a difference that shows in the outputs, as KL is to a shift of all logits."""
        seen = [nodes for nodes, loss in self.losses.items() if loss > _UNSEEN]
        edits = (each.nodes for each in self.differences if not each.is_rounding)
        return self.differs and (self.error <= _UNSEEN or any(not any(e <= nodes for nodes in seen) for e in edits))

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

    @abstractmethod
    def nodes_to_restore(self, nodes: int | None, error: float | None, steps: Steps) -> list[int]:
        """At most so many `nodes`, or the fewest found that reach an `error`, or those that remove most of it."""

    def restored(self, nodes: Collection[int]) -> LoadedModel | None:
        """b with these nodes as they are in a, or None if the two cannot be joined."""
        return None

    def reproducer(self, rank: int = 0, progress: Progress | None = None) -> FaultyPart:
        """For the cause at this place in `causes`."""
        if not isinstance(rank, Integral) or not 0 <= rank < len(self.causes):
            raise GraphLensError(f"{self.b.network.label}: there is no cause {rank!r}; {len(self.causes)} were found.")
        if what := {"name": "a swapped name", "input": "a wrong input"}.get(self.causes[rank].kind):
            raise GraphLensError(f"{self.b.network.label}: cause {rank} is {what}, which no part of it shows.")
        return self._reproducer(self._unscaled.get(self.causes[rank], self.causes[rank]), Steps(progress))

    def put_first(self, causes: list[Cause], rest: float) -> None:
        """List these causes before those found so far, which keep the share `rest` between them."""
        self._unscaled = {replace(cause, share=cause.share * rest): cause for cause in self.causes}
        self.causes = [*causes, *self._unscaled]

    def _order(self) -> list[int]:
        return self.nodes_of(self.causes)

    @abstractmethod
    def _error_left(self, nodes: frozenset[int], steps: Steps) -> float: ...

    @abstractmethod
    def _reproducer(self, cause: Cause, steps: Steps) -> FaultyPart: ...


def shares(errors: Sequence[float], metric: Metric) -> list[float]:
    total = math.fsum(map(metric.loss, errors))
    return [metric.loss(error) / total if total else 1 / len(errors) for error in errors]
