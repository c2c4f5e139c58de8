"""Finding the nodes where error begins and where it grows most."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ..graph.records import TensorId
from ..graph.text import element_text, listed
from .causes import causes, error_text, missing_step
from .measures import Measures


class Incoming(NamedTuple):
    """The largest relative error among a node's inputs."""

    error: float = 0.0
    since: TensorId | None = None
    """Where it was measured: at an input itself, or before the nodes that have no counterpart."""
    is_inferred: bool = False
    """Whether an input could not be measured, so that the error may be larger."""


class Blame:
    """All in terms of b's tensors."""

    def __init__(self, measures: Measures) -> None:
        self.measures, self._b = measures, measures.matching.b
        self._differences = measures.differences
        self._incoming = self._incoming_errors()

    @cached_property
    def first_divergence(self) -> TensorId | None:
        outputs = (output.ref for output in self.measures.outputs if output.measured.diverges)
        return next(chain(filter(self._diverges, self.measures.results), outputs), None)

    @cached_property
    def culprit(self) -> TensorId | None:
        """Among the nodes that can add error. One that is the same in both models only magnifies what it is handed."""
        grown = (ref for ref in self.measures.results if self._diverges(ref) and self.growth(ref) > 0)
        return max(filter(self._can_add_error, grown), key=self.growth, default=self.first_divergence)

    def growth(self, ref: TensorId) -> float:
        """By how much the output's relative error exceeds the largest among its inputs."""
        incoming = self._incoming[ref].error
        return 0.0 if incoming == math.inf else self._differences[ref].rel_l2 - incoming

    def explain(self, ref: TensorId) -> str:
        title, (error, since, is_inferred) = self._b.node(ref).title, self._incoming[ref]
        if not self._diverges(ref):
            output = next(each for each in self.measures.outputs if each.ref == ref and each.measured.diverges)
            return (
                f"{title} gives output {output.position_b}, which has {error_text(output.measured)} against a's "
                f"output {output.position_a}. One of the models has further nodes before its output."
            )
        text = f"{title} has {error_text(self._differences[ref])}"
        if step := missing_step(self.measures, ref):
            return f"{text}. {step}"
        if is_inferred:
            start = (
                f"{self._b.network.key(since)!r}, whose error is {element_text(error, 2)}" if since else "the inputs"
            )
            text += f". Not all that it reads could be compared, so the cause may lie anywhere after {start}."
        else:
            text += f", against {element_text(error, 2)} in its inputs." if error else "."
        reasons = listed(dict.fromkeys(causes(self.measures, ref)), 3)
        return f"{text} {reasons[:1].upper()}{reasons[1:]}." if reasons else text

    def _diverges(self, ref: TensorId) -> bool:
        return ref in self._differences and self._differences[ref].diverges

    def _can_add_error(self, ref: TensorId) -> bool:
        """Across formats no node is known to be the same."""
        return self.measures.matching.loose or not self._incoming[ref].error or any(causes(self.measures, ref))

    def _incoming_errors(self) -> dict[TensorId, Incoming]:
        """Error passes unchanged through what has no counterpart. A bad constant or input is its reader's fault."""
        b, differences = self._b, self._differences
        incoming, outgoing = dict[TensorId, Incoming](), dict[TensorId, Incoming]()
        for node in b.flow.nodes:
            # Other bodies come later in this order, so what they return and are handed is taken as measured.
            bodies = () if node.id in b.flow.calls else node.bodies
            returned = (use.source for body in bodies for use in b.network.graphs[body].outputs)
            inner = [Incoming(differences[ref].rel_l2, ref) for ref in returned if ref in differences]
            for ref in node.refs:
                handed = [*inner, *(outgoing[source] for source in b.flow.sources(ref) if source in outgoing)]
                worst = max(handed, key=lambda each: (each.error, each.since is not None), default=Incoming())
                incoming[ref] = worst._replace(is_inferred=any(each.is_inferred for each in handed))
                if b.is_given(ref):
                    continue
                if ref in differences:
                    outgoing[ref] = Incoming(differences[ref].rel_l2, ref)
                else:
                    computes = node.kind == "op" and ref not in b.flow.origin and not b.is_fixed(ref)
                    outgoing[ref] = incoming[ref]._replace(is_inferred=computes or incoming[ref].is_inferred)
        return incoming
