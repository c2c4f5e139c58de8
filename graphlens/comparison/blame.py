"""Measuring the matched pairs, and finding the nodes where error begins and where it grows most."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ..graph.records import Ref
from ..graph.text import element_text, listed
from ..values.store import LEFT_OUT
from .changes import output_map, same_inputs
from .difference import Difference, default_rtol, difference
from .matching import Matching
from .side import Side


class Output(NamedTuple):
    position_a: int
    position_b: int
    ref: Ref
    measured: Difference
    is_result: bool
    """Whether an operator gives it."""


class Incoming(NamedTuple):
    """The largest relative error among a node's inputs."""

    error: float = 0.0
    since: Ref | None = None
    """Where it was measured: at an input itself, or before the nodes that have no counterpart."""
    is_inferred: bool = False
    """Whether an input could not be measured, so that the error may be larger."""


class Blame:
    """All in terms of b's tensors."""

    def __init__(self, matching: Matching, rtol: float | None, atol: float | None) -> None:
        self._matching, self._a, self._b = matching, matching.a, matching.b
        assert self._b.run
        self._store, self._rtol, self._atol = self._b.run._store, rtol, atol
        self._rtols = _default_rtols(self._a, matching.loose), _default_rtols(self._b, matching.loose)
        self._is_broken = bool(self._store.failures or self._b.network.unbound())
        self._inserted = dict(self._insertions())
        pairs = (matching.partners[1] | self._inserted).items()
        self.differences = {right: found for right, left in pairs if (found := self._measure(left, right))}
        order = dict.fromkeys([*self._store.values, *(ref for node in self._b.nodes for ref in node.refs)])
        self.results = [ref for ref in order if ref in self.differences and self._b.node(ref).kind == "op"]
        """The measured operator outputs, in execution order."""
        self.outputs = {output.position_b: output for output in self._outputs()}
        """The measured outputs of the model. A node that only one side has may lie between them and any pair."""
        self._incoming = self._incoming_errors()

    @cached_property
    def first_divergence(self) -> Ref | None:
        inner = (ref for ref in self.results if self.differences[ref].diverges)
        outer = (out.ref for out in self.outputs.values() if out.measured.diverges and out.is_result)
        return next(chain(inner, outer), None)

    @cached_property
    def culprit(self) -> Ref | None:
        """Among the nodes that can add error. One that is the same in both models only magnifies what it is handed."""
        if (first := self.first_divergence) is None:
            return None
        grown = (ref for ref in self.results if self.growth(ref) > 0 and self.differences[ref].diverges)
        return max(filter(self._can_add_error, grown), key=self.growth, default=first)

    def growth(self, ref: Ref) -> float:
        """By how much the output's relative error exceeds the largest among its inputs."""
        incoming = self._incoming[ref].error
        return 0.0 if incoming == math.inf else self.differences[ref].rel_l2 - incoming

    def explain(self, ref: Ref) -> str:
        title, (error, since, is_inferred) = self._b.node(ref).title, self._incoming[ref]
        if not (ref in self.differences and self.differences[ref].diverges):
            out = next(out for out in self.outputs.values() if out.ref == ref and out.measured.diverges)
            return (
                f"{title} gives output {out.position_b}, which has {_error_text(out.measured)} against a's output "
                f"{out.position_a}. One of the models has further nodes before its output."
            )
        text = f"{title} has {_error_text(self.differences[ref])}"
        if not is_inferred:
            text += f", against {element_text(error, 2)} in its inputs." if error else "."
        else:
            start = (
                f"{self._b.network.key(since)!r}, whose error is {element_text(error, 2)}" if since else "the inputs"
            )
            text += f". Not all that it reads could be compared, so the cause may lie anywhere after {start}."
        causes = listed(dict.fromkeys(self._causes(ref)), 3)
        return f"{text} {causes[:1].upper()}{causes[1:]}." if causes else text

    def _can_add_error(self, ref: Ref) -> bool:
        """Across formats no node is known to be the same."""
        return self._matching.loose or not self._incoming[ref].error or any(self._causes(ref))

    def _measure(self, left: Ref, right: Ref) -> Difference | None:
        mine, theirs = self._a.values(left), self._b.values(right)
        if mine is not None and theirs is not None:
            rtol = max(self._rtols[0][left], self._rtols[1][right]) if self._rtol is None else self._rtol
            return difference(mine, theirs, rtol, self._atol, self._matching.is_loose(left, right))
        if mine is not None and self._is_broken and (reason := self._store.reasons.get(right, LEFT_OUT)) != LEFT_OUT:
            return Difference.total(f"no value: {reason}")
        return None

    def _outputs(self) -> Iterator[Output]:
        mine, theirs = self._a.network.main.outputs, self._b.network.main.outputs
        for at, to in output_map(self._matching):
            if at is not None and to is not None and (left := mine[at].source) and (right := theirs[to].source):
                is_pair = self._matching.partners[0].get(left) == right
                if measured := self.differences.get(right) if is_pair else self._measure(left, right):
                    yield Output(at, to, right, measured, self._b.node(right).kind == "op")

    def _causes(self, ref: Ref) -> Iterator[str]:
        """How the node differs from its counterpart, other than in the errors that other operators hand it."""
        b, partners = self._b, self._matching.partners
        if ref in self._inserted:
            yield f"it is not in a, where its readers get {self._a.network.key(self._inserted[ref])!r}"
            return
        theirs, mine = b.node(ref), self._a.node(partners[1][ref])
        for source in b.network.needs(theirs):
            origin, measured = b.node(source), self.differences.get(source)
            is_given = origin.kind == "constant" or (origin.kind == "input" and origin.graph == 0)
            if is_given and measured and measured.max_abs:
                yield f"its {origin.kind} {b.network.key(source)!r} differs from a's"
        if mine.op != theirs.op:
            yield f"its counterpart in a is {mine.op}"
        elif self._matching.loose:  # Each format has its own attributes and ways to hold a weight.
            return
        elif self._a.recipe(mine) != b.recipe(theirs):
            yield "its attributes differ from a's"
        elif not same_inputs(self._matching, mine, theirs):
            yield "it reads other tensors than in a"

    def _insertions(self) -> Iterator[tuple[Ref, Ref]]:
        """Each result that only b has, with the tensor that the same reader gets in a. They should agree."""
        a, b, partners, classes = self._a, self._b, self._matching.partners, self._matching.classes
        for left, right in self._matching.how:
            mine, theirs = a.node(left), b.node(right)
            for slot, use in theirs.inputs.items() if mine.op == theirs.op else ():
                ours = mine.inputs[slot].source if slot in mine.inputs else None
                if not (use.source and ours in partners[0]) or use.source in partners[1]:
                    continue
                # The same class, or else the reader may have its operands the other way round.
                if ours and b.node(use.source).kind == "op" and classes[1].get(use.source) == classes[0][ours]:
                    yield use.source, ours

    def _incoming_errors(self) -> dict[Ref, Incoming]:
        """Error passes unchanged through what has no counterpart. A bad constant or input is its reader's fault."""
        b, incoming, outgoing = self._b, dict[Ref, Incoming](), dict[Ref, Incoming]()
        for node in b.flow.nodes:
            # Other bodies come later in this order, so what they return and are handed is taken as measured.
            bodies = () if node.id in b.flow.calls else node.bodies
            returned = (use.source for body in bodies for use in b.network.graphs[body].outputs)
            inner = [Incoming(self.differences[ref].rel_l2, ref) for ref in returned if ref in self.differences]
            for ref in node.refs:
                handed = [*inner, *(outgoing[source] for source in b.flow.sources(ref) if source in outgoing)]
                worst = max(handed, key=lambda each: (each.error, each.since is not None), default=Incoming())
                incoming[ref] = worst._replace(is_inferred=any(each.is_inferred for each in handed))
                if node.kind == "constant" or (node.kind == "input" and node.graph == 0):
                    continue
                if ref in self.differences:
                    outgoing[ref] = Incoming(self.differences[ref].rel_l2, ref)
                else:
                    computes = node.kind == "op" and ref not in b.flow.origin and not b.is_fixed(ref)
                    outgoing[ref] = incoming[ref]._replace(is_inferred=computes or incoming[ref].is_inferred)
        return incoming


def _error_text(measured: Difference) -> str:
    if measured.rel_l2 == math.inf:
        return measured.note
    relative, absolute = element_text(measured.rel_l2, 2), element_text(measured.max_abs, 2)
    return f"a relative error of {relative} (at most {absolute} in one element)"


def _default_rtols(side: Side, across_formats: bool) -> dict[Ref, float]:
    """A float is no more exact than the coarsest float or quantised value that went into it."""
    rtols, carried = {}, dict[Ref, float]()
    for node in side.flow.nodes:
        for ref in node.refs:
            upstream = max((carried.get(source, 0) for source in side.flow.sources(ref)), default=0)
            own = default_rtol(side.type(ref)[0], bool(side.network.slot(ref).quantization), across_formats)
            carried[ref] = max(own, upstream)
            rtols[ref] = own and carried[ref]
    return rtols
