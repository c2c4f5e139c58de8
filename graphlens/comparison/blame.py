"""Measuring the matched pairs, and finding the nodes where error begins and where it grows most."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property

from ..graph.records import Ref
from ..graph.text import element_text, listed
from ..values.store import LEFT_OUT
from .changes import same_inputs
from .difference import Difference, default_rtol, difference
from .matching import Matching
from .side import Side


class Blame:
    """All in terms of b's tensors."""

    def __init__(self, matching: Matching, rtol: float | None, atol: float | None) -> None:
        self._matching, self._a, self._b = matching, matching.a, matching.b
        assert self._b.run
        store = self._b.run._store
        listed_refs = [ref for node in self._b.nodes for ref in node.refs]
        rtols = _default_rtols(self._a), _default_rtols(self._b)
        self.differences: dict[Ref, Difference] = {}
        self._inserted = dict(self._insertions())
        is_broken = bool(store.failures or self._b.network.unbound())
        for right, left in (matching.partners[1] | self._inserted).items():
            mine, theirs = self._a.values(left), self._b.values(right)
            if mine is not None and theirs is not None:
                tolerance = max(rtols[0][left], rtols[1][right]) if rtol is None else rtol
                self.differences[right] = difference(mine, theirs, tolerance, atol, matching.is_loose(left, right))
            elif mine is not None and is_broken and (reason := store.reasons.get(right, LEFT_OUT)) != LEFT_OUT:
                self.differences[right] = Difference.total(f"no value: {reason}")
        order = dict.fromkeys([*store.values, *listed_refs])
        self.results = [ref for ref in order if ref in self.differences and self._b.node(ref).kind == "op"]
        """The measured operator outputs, in execution order."""
        self.incoming = self._incoming_errors(listed_refs)

    @cached_property
    def first_divergence(self) -> Ref | None:
        return next((ref for ref in self.results if self.differences[ref].diverges), None)

    @cached_property
    def culprit(self) -> Ref | None:
        """Among the nodes that can add error. One that is the same in both models only magnifies what it is handed."""
        if (first := self.first_divergence) is None:
            return None
        suspects = [
            ref for ref in self.results if self.growth(ref) > 0 and (not self.incoming[ref] or any(self.causes(ref)))
        ]
        return max(suspects, key=self.growth, default=first)

    def growth(self, ref: Ref) -> float:
        """By how much the output's relative error exceeds the largest among its inputs."""
        return 0.0 if self.incoming[ref] == math.inf else self.differences[ref].rel_l2 - self.incoming[ref]

    def explain(self, ref: Ref) -> str:
        measured = self.differences[ref]
        relative, absolute = element_text(measured.rel_l2, 2), element_text(measured.max_abs, 2)
        error = f"a relative error of {relative} (at most {absolute} in one element)"
        text = f"{self._b.node(ref).title} has {error if measured.rel_l2 < math.inf else measured.note}"
        text += f"; its inputs' is {element_text(self.incoming[ref], 2)}." if self.incoming[ref] else "."
        causes = listed(dict.fromkeys(self.causes(ref)), 3)
        return f"{text} {causes[:1].upper()}{causes[1:]}." if causes else text

    def causes(self, ref: Ref) -> Iterator[str]:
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
        if self._a.recipe(mine) != b.recipe(theirs):
            yield f"in a it is {mine.op}" if mine.op != theirs.op else "its attributes differ from a's"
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

    def _incoming_errors(self, refs: list[Ref]) -> dict[Ref, float]:
        """Error passes unchanged through what has no counterpart. A bad constant or input is its reader's fault."""
        incoming: dict[Ref, float] = {}
        outgoing: dict[Ref, float] = {}
        network = self._b.network
        for ref in refs:
            node = self._b.node(ref)
            # Bodies come later in this order, so what they return and are handed is taken as measured.
            returned = [use.source for body in node.bodies for use in network.graphs[body].outputs if use.source]
            inner = [self.differences[source].rel_l2 for source in returned if source in self.differences]
            incoming[ref] = max([*inner, *(outgoing.get(source, 0) for source in network.needs(node))], default=0)
            if node.kind == "op" or (node.kind == "input" and node.graph):
                outgoing[ref] = self.differences[ref].rel_l2 if ref in self.differences else incoming[ref]
        return incoming


def _default_rtols(side: Side) -> dict[Ref, float]:
    """A float is no more exact than the coarsest float or quantised value that went into it."""
    rtols, carried = {}, dict[Ref, float]()
    for node in side.nodes:
        upstream = max((carried.get(source, 0) for source in side.network.needs(node)), default=0)
        for ref in node.refs:
            own = default_rtol(side.type(ref)[0], bool(side.network.slot(ref).quantization))
            carried[ref] = max(own, upstream)
            rtols[ref] = own and carried[ref]
    return rtols
