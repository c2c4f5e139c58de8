"""Running b on a's inputs, for its outputs in a's order."""

from __future__ import annotations

from collections.abc import Callable

from ..backends.runtime import RuntimeLike
from ..comparison.changes.changes import output_map
from ..comparison.compared_model import ComparedModel
from ..comparison.feeds import feeds_like
from ..comparison.result import ComparisonResult
from ..errors import GraphLensError
from ..graph.text import listed
from ..graph.types import Value
from ..model import LoadedModel
from ..values.run import RunValues
from ..values.store import Store
from .samples import Feed, Steps, outputs_of


class Ports:
    def __init__(self, aligned: ComparisonResult) -> None:
        self._a, self._b = aligned.a.model, aligned.b.model
        found = output_map(aligned.matching)
        self.outputs = [(left, right) for left, right in found if left is not None and right is not None]
        """The positions of the outputs that both have."""
        lone_a = [left for left, right in found if left is not None and right is None]
        lone_b = [right for left, right in found if right is not None and left is None]
        if len(lone_a) == len(lone_b) == 1:  # Such as one whose shape went wrong.
            self.outputs = sorted([*self.outputs, (lone_a.pop(), lone_b.pop())])
        if not self.outputs:
            raise GraphLensError(
                f"{self._b.network.label}: cannot tell which output of {self._a.network.label} is which."
            )
        self.notes = [
            f"Left out, for lack of a counterpart: {side}'s output{'s' * (len(lone) > 1)} {listed(lone)}."
            for side, lone in (("a", lone_a), ("b", lone_b))
            if lone
        ]

    def outputs_of(self, model: LoadedModel, runtime: RuntimeLike, steps: Steps) -> Callable[[Feed], list[Value]]:
        """`model` is b, or one with b's inputs and those of its outputs that a has too."""
        positions = [right for _, right in self.outputs]
        if model is not self._b:
            positions = [sorted(positions).index(position) for position in positions]

        def outputs(feed: Feed) -> list[Value]:
            store = Store()
            for ref, value in feed.items():
                store.add(ref, value)
            converted = feeds_like(ComparedModel(self._b, None), ComparedModel(self._a, RunValues(self._a, store)))
            if model is not self._b:
                given = (converted[ref] for ref in self._b.network.required_inputs)
                converted = dict(zip(model.network.required_inputs, given, strict=True))
            values = outputs_of(model, converted, runtime, steps)
            return [values[position] for position in positions]

        return outputs
