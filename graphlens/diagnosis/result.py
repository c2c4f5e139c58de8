"""The outcome of a diagnosis, and what more can be asked of it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Literal, NamedTuple

from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..execution.progress import Progress
from ..graph.records import TensorId
from ..model import LoadedModel
from .reproducer import FaultyPart
from .samples import Samples, Steps

CauseKind = Literal["operator", "weight", "activation", "pass"]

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
    """Its part of the sum of all squared errors, since independent errors add in quadrature."""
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
    """Whether no experiment was possible, so that the causes come from the comparison alone."""
    can_restore = True
    """Whether the error can be measured with some nodes restored."""

    def __init__(self, a: LoadedModel, b: LoadedModel, samples: Samples, compare: Callable[[], ComparisonResult]):
        self.a, self.b, self.samples, self._compare = a, b, samples, compare
        self.titles = a.network.label, b.network.label
        self.error = 0.0
        """Of b as it is."""
        self.differs = False
        """Whether the outputs differ by more than float32's rounding, whatever the metric."""
        self.causes: list[Cause] = []
        """Worst first."""
        self.passes: list[str] = []
        """Those of b's runtime whose removal cures it."""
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
        return self._remedy(nodes, error, Steps(progress))

    def remedy_for(self, nodes: Sequence[int], progress: Progress | None = None) -> MeasuredRemedy:
        """The remedy that restores just these nodes."""
        return self._remedy_for(list(nodes), Steps(progress))

    def reproducer(self, rank: int = 0, progress: Progress | None = None) -> FaultyPart:
        """For the cause at this place in `causes`."""
        if not isinstance(rank, Integral) or not 0 <= rank < len(self.causes):
            raise GraphLensError(f"{self.b.network.label}: there is no cause {rank!r}; {len(self.causes)} were found.")
        return self._reproducer(self.causes[rank], Steps(progress))

    def explained(self, tensor_a: TensorId, tensor_b: TensorId | None, text: str) -> str:
        """An explanation, followed by the node's module and line of source if either model has them."""
        places = ((self.a.network, tensor_a), (self.b.network, tensor_b))
        origins = (network.origin(network.nodes[ref[0]]) for network, ref in places if ref)
        # A module that was only read off the node's name would repeat that name.
        return next((f"{text} From {each}." for each in origins if each and (each.module_class or each.source)), text)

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


def node_names(model: LoadedModel, nodes: Iterable[int]) -> list[str]:
    """As the tools that take lists of nodes want them. A node without a name cannot be in such a list."""
    return list(dict.fromkeys(filter(None, (model.network.nodes[node].name for node in nodes))))
