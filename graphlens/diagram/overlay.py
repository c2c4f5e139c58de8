"""What is known about tensors beyond the file: shapes from a run, problems, costs, and a number to colour by."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, cast, get_args

from ..errors import GraphLensError
from ..graph.records import TensorId, Type
from ..hierarchy.costs import Costs, Measure
from .user_data import UserData

Types = Callable[[TensorId], Type]

Mark = Literal["added", "removed", "removed after", "rewired", "changed"]
MARK_SIGNS: dict[Mark, str] = {"added": "+", "removed": "\u2212", "rewired": "\u2194", "changed": "~"}

HEAT_STEPS = 5

Direction = Literal["TB", "LR"]
"""Whether data flows from top to bottom, or from left to right."""


def counted_marks(marks: Iterable[Mark]) -> Counter[Mark]:
    """Return how many there are of each of `MARK_SIGNS`."""
    return Counter("removed" if mark == "removed after" else mark for mark in marks)


def checked_direction(direction: object) -> Direction:
    """Return a user's `direction` argument. Raises GraphLensError if it is none."""
    if not (isinstance(direction, str) and direction in get_args(Direction)):
        raise GraphLensError(f'direction is "TB" (top to bottom) or "LR" (left to right), not {direction!r}.')
    return cast(Direction, direction)


@dataclass(frozen=True)
class Heat:
    """A number for each tensor. The larger its magnitude the worse, and infinity is worst of all."""

    title: str
    values: Mapping[TensorId, float]
    agreeing: Collection[TensorId] | None = None
    """In a comparison, the tensors that are within the tolerance. They get no colour, and all others get one."""
    note: str = ""
    """What the legend adds, where the colours alone would mislead."""

    @cached_property
    def bounds(self) -> list[float]:
        """Where each step after the first begins. Steps are equal in ratio, as such numbers span many decades."""
        values = (value for ref, value in self.values.items() if ref not in (self.agreeing or ()))
        sizes = [abs(value) for value in values if 0 < abs(value) < math.inf]
        high = max(sizes, default=1)
        low = max(min(sizes, default=1), high / 1e6)
        steps = {low * (high / low) ** (step / (HEAT_STEPS - 1)) for step in range(HEAT_STEPS - 1)}
        return sorted(steps) if sizes else [math.inf]

    def step(self, value: float) -> int:
        """Return the colour step of a value, from 0 up to `HEAT_STEPS - 1`."""
        passed = sum(abs(value) >= bound for bound in self.bounds)
        return passed and passed + HEAT_STEPS - 1 - len(self.bounds)

    def step_of(self, ref: TensorId) -> int:
        """Return the colour step of a tensor that has a value."""
        if self.agreeing is None:
            return self.step(self.values[ref])
        return 0 if ref in self.agreeing else self.step(max(self.values[ref], self.bounds[0]))


@dataclass(frozen=True)
class Harm:
    """The shares of the error at the outputs, each by the node, or the nodes together, that it is put down to."""

    shares: Mapping[frozenset[int], float]

    def of(self, nodes: Iterable[int]) -> float:
        """Return the sum of the shares in which these nodes have a part."""
        among = set(nodes)
        return math.fsum(share for site, share in self.shares.items() if not site.isdisjoint(among))

    def is_shared(self, nodes: Iterable[int]) -> bool:
        """Return whether some of that takes other nodes too."""
        among = set(nodes)
        return any(not (site.isdisjoint(among) or site <= among) for site in self.shares)


@dataclass(frozen=True)
class Overlay:
    """What a picture adds to the file's facts: types from a run, problems, costs, colours, marks and a direction."""

    types: Types | None = None
    flagged: Collection[TensorId] = ()
    """The tensors that have a naming problem."""
    heat: Heat | None = None
    costs: Costs | None = None
    """What groups show. Without it they show the file's own costs, unless the model is too large to wait for them."""
    measure: Measure | None = None
    """The cost whose share colours each box."""
    marks: Mapping[int, Sequence[Mark]] = field(default_factory=dict)
    """How nodes differ from another model's. "removed" is on the next node, and "removed after" on the last."""
    harm: Harm | None = None
    data: UserData | None = None
    direction: Direction = "TB"
