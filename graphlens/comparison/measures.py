"""How far apart the two runs are, at each pair of tensors and at the models' outputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..graph.records import TensorId
from ..values.store import LEFT_OUT
from .changes import output_map
from .compared_model import ComparedModel
from .difference import Difference, default_rtol, difference
from .matching import Matching


class Output(NamedTuple):
    position_a: int
    position_b: int
    ref: TensorId
    measured: Difference


class Measures:
    """All in terms of b's tensors."""

    def __init__(self, matching: Matching, rtol: float | None, atol: float | None) -> None:
        self.matching, self._a, self._b = matching, matching.a, matching.b
        assert self._b.run
        self._store, self._rtol, self._atol = self._b.run.store, rtol, atol
        self._rtols = _default_rtols(self._a, matching.loose), _default_rtols(self._b, matching.loose)
        self._is_broken = bool(self._store.failures or self._b.network.unbound())
        self.inserted = dict(self._insertions())
        """Each result that only b has, with the tensor that the same reader gets in a. They should agree."""
        pairs = (matching.partners[1] | self.inserted).items()
        self.differences = {right: found for right, left in pairs if (found := self.between(left, right))}
        order = dict.fromkeys([*self._store.values, *(ref for node in self._b.nodes for ref in node.refs)])
        self.results = [ref for ref in order if ref in self.differences and self._b.node(ref).kind == "op"]
        """The measured operator outputs, in execution order."""
        self.outputs = list(self._outputs())
        """The models' own outputs. A node that only one side has may lie between them and any pair."""
        self.unseen = self._unseen(0), self._unseen(1)
        """For a and b, the output positions that nothing was measured against."""

    @property
    def is_conclusive(self) -> bool:
        """Outputs that one model has in addition cast no doubt on those that both have."""
        counts = (len(side.network.main.outputs) for side in (self._a, self._b))
        return any(count and not unseen for count, unseen in zip(counts, self.unseen, strict=True))

    def between(self, left: TensorId, right: TensorId) -> Difference | None:
        mine, theirs = self._a.values(left), self._b.values(right)
        if mine is not None and theirs is not None:
            rtol = max(self._rtols[0][left], self._rtols[1][right]) if self._rtol is None else self._rtol
            return difference(mine, theirs, rtol, self._atol, self.matching.is_loose(left, right))
        if mine is not None and self._is_broken and (reason := self._store.reasons.get(right, LEFT_OUT)) != LEFT_OUT:
            return Difference.total(f"no value: {reason}")
        return None

    def _insertions(self) -> Iterator[tuple[TensorId, TensorId]]:
        a, b, partners, classes = self._a, self._b, self.matching.partners, self.matching.classes
        for left, right in self.matching.how:
            mine, theirs = a.node(left), b.node(right)
            for slot, use in theirs.inputs.items() if mine.op == theirs.op else ():
                ours = mine.inputs[slot].source if slot in mine.inputs else None
                if not (use.source and ours in partners[0]) or use.source in partners[1]:
                    continue
                # The same class, or else the reader may have its operands the other way round.
                if ours and b.node(use.source).kind == "op" and classes[1].get(use.source) == classes[0][ours]:
                    yield use.source, ours

    def _outputs(self) -> Iterator[Output]:
        mapped = output_map(self.matching)
        for at, to in mapped:
            if at is not None and to is not None:
                yield from self._output(at, to)
        # With no counterpart, as when an optimiser merged equal outputs, only agreement in place shows anything.
        for at in {at for at, to in mapped if to is None} & {to for at, to in mapped if at is None}:
            assert at is not None
            yield from (output for output in self._output(at, at) if not output.measured.diverges)

    def _output(self, at: int, to: int) -> Iterator[Output]:
        left, right = self._a.network.main.outputs[at].source, self._b.network.main.outputs[to].source
        if not (left and right):
            return
        if self.matching.partners[0].get(left) == right:
            measured = self.differences.get(right)
        elif self._has_namesake(0, left) or self._has_namesake(1, right):
            return  # One model is a part of the other.
        else:
            measured = self.between(left, right)
        if measured:
            yield Output(at, to, right, measured)

    def _has_namesake(self, which: int, ref: TensorId) -> bool:
        if (partner := self.matching.partners[which].get(ref)) is None:
            return False
        pair = (partner, ref) if which else (ref, partner)
        return self.matching.how[pair] == "name" and pair[1] in self.differences and not self._b.is_given(pair[1])

    def _unseen(self, which: int) -> list[int]:
        seen = {output[which] for output in self.outputs}
        outputs = enumerate((self._a, self._b)[which].network.main.outputs)
        return [at for at, use in outputs if not (at in seen or (use.source and self._has_namesake(which, use.source)))]


def _default_rtols(side: ComparedModel, across_formats: bool) -> dict[TensorId, float]:
    """A float is no more exact than the coarsest float or quantised value that went into it."""
    rtols, carried = {}, dict[TensorId, float]()
    for node in side.flow.nodes:
        for ref in node.refs:
            upstream = max((carried.get(source, 0) for source in side.flow.sources(ref)), default=0)
            own = default_rtol(side.type(ref)[0], bool(side.network.slot(ref).quantization), across_formats)
            carried[ref] = max(own, upstream)
            rtols[ref] = own and carried[ref]
    return rtols
