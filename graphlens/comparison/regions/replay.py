"""The error of each region alone: one model's regions run on the values that the other's read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

from ...graph.reach import reached
from ...graph.records import Node, TensorId
from ...graph.types import Value, spread
from ...values.distance import Distance
from ..compared_model import ComparedModel
from ..numerics.difference import Difference, difference
from ..numerics.layouts import AGREEING
from ..numerics.tolerance import Tolerance, own_rtol
from .alignment import Alignment, RegionPair
from .cuts import SIDES, A, B, Cut
from .running import Occurrences, run_from


class Replay:
    """The local errors on one sample. `sides` are a and b with their runs of it, and one of them must run regions.

    Error that a region is handed does not count, since both models then read the same.
    """

    def __init__(self, alignment: Alignment, sides: tuple[ComparedModel, ComparedModel]) -> None:
        self.alignment, self.sides = alignment, sides
        self.side = A if sides[A].runs_regions else B
        """The model that is replayed."""

    @cached_property
    def errors(self) -> dict[Cut, Difference]:
        """In the alignment's order, for the pairs whose inputs have values. Raises RuntimeRefused."""
        side, other = self.side, self.sides[1 - self.side].run
        pairs = [pair for pair in self.alignment.pairs.values() if self._has_inputs(pair)]
        found = {pair.cut: Difference(Distance()) if self._is_same(pair) else None for pair in pairs}
        pairs = [pair for pair in pairs if found[pair.cut] is None]
        run = self.run(pairs, (pair.cut.refs[side] for pair in pairs if pair.regions[side].nodes))
        for pair in pairs:
            failed = pair.regions[1 - side].nodes.intersection(other.store.failures if other else ())
            if other and failed and (run.has(pair.cut.refs[side]) or not pair.regions[side].nodes):
                found[pair.cut] = Difference.total(other.store.failures[min(failed)])
            else:
                found[pair.cut] = self.error(pair, run)
        return {cut: measured for cut, measured in found.items() if measured}

    def run(
        self, pairs: list[RegionPair], wanted: Iterable[TensorId], changed: Occurrences | None = None
    ) -> ComparedModel:
        """The replayed model, with the `wanted` tensors of some pairs. Their readers get the `changed` values."""
        side, model = self.side, self.sides[self.side]
        assert model.run
        feed = {ref: model.occurrences(ref) for ref in model.network.input_positions if ref in model.run.store.values}
        read: dict[TensorId, Cut] = {}
        for pair in pairs:
            read |= pair.sources[side] | {cut.refs[side]: cut for cut in self.alignment.inside(pair)}
        for ref, cut in read.items():
            if not self._is_input(cut) and (values := self.recorded(cut)):
                feed[ref] = [cut.given(side, ref, value) for value in values]
        return model.with_run(run_from(model.model, model.runtime, wanted, feed | dict(changed or {})))

    def error(self, pair: RegionPair, run: ComparedModel) -> Difference | None:
        """Between what a `run` of the pair's region gave and what the other model did. None if either is lacking."""
        cut, side = pair.cut, self.side
        if pair.regions[side].nodes:
            computed = [cut.taken(side, value) for value in run.occurrences(cut.refs[side])]
        else:
            computed = self.recorded(pair.sources[side][cut.refs[side]])
        if not (computed and (recorded := self.recorded(cut))):
            return None
        left, right = (computed, recorded) if side == A else (recorded, computed)
        return difference(spread(left), spread(right), Tolerance(self.rtol(pair)), "port")

    def recorded(self, cut: Cut, side: int | None = None) -> list[Value]:
        """A cut's values in one model's run: by default in that of the model which is not replayed."""
        if side is None:  # Each model keeps its own inputs, which a dict of values need not have.
            side = self.side if self._is_input(cut) else 1 - self.side
        return [cut.taken(side, value) for value in self.sides[side].occurrences(cut.refs[side])]

    def rtol(self, pair: RegionPair) -> float:
        """The tolerance of the coarsest format in either region."""
        across = self.alignment.matching.across_formats
        return max(
            own_rtol(self.sides[side], ref, across)
            for side in SIDES
            for ref in (*pair.regions[side].inputs, *(ref for node in self.nodes(pair, side) for ref in node.refs))
        )

    def nodes(self, pair: RegionPair, side: int) -> list[Node]:
        """Those of one model's region, in order."""
        return self.sides[side].in_order(pair.regions[side].nodes)

    def checked(self) -> Replay:
        """The replay without the cuts that no evidence supports. A false cut makes both its neighbours look wrong.

        The evidence is a shared name, values that are near in the plain runs, or a region beside it that agrees.
        """
        agreeing = {cut for cut, measured in self.errors.items() if not measured.diverges}
        supported, through_views = set[Cut](), dict[Cut, list[Cut]]()
        for pair in map(self.alignment.pairs.__getitem__, agreeing):
            ends = [pair.cut, *pair.sources[A].values(), *pair.sources[B].values()]
            if any(self.sides[side].computes(node) for side in SIDES for node in self.nodes(pair, side)):
                supported.update(ends)
            for end in ends:  # Two views of unrelated tensors agree too, so those only pass evidence on.
                through_views.setdefault(end, []).extend(ends)
        supported.update(cut for cut in self.alignment.cuts if cut not in supported and self._is_plausible(cut))
        dropped = self.alignment.cuts.keys() - reached(supported, lambda cut: through_views.get(cut, ()))
        return Replay(self.alignment.without(dropped), self.sides).checked() if dropped else self

    def _is_plausible(self, cut: Cut) -> bool:
        matching, (a, b) = self.alignment.matching, self.sides
        is_namesake = matching.how.get(cut.refs) == "name" and a.node(cut.refs[A]).op == b.node(cut.refs[B]).op
        is_output = any(use.source == cut.refs[A] for use in a.network.graph_of(cut.refs[A]).outputs)
        if is_namesake or is_output or cut.converts or cut.rounds or cut not in self.errors:
            return True
        return difference(self.recorded(cut, A), self.recorded(cut, B), None, "port").rel_l2 < AGREEING

    def _is_same(self, pair: RegionPair) -> bool:
        """Whether one runtime does the very same in both regions, which then need no replay."""

        def steps(side: int) -> Iterator[object]:
            model, nodes = self.sides[side], self.nodes(pair, side)
            places, sources = {node.id: place for place, node in enumerate(nodes)}, pair.sources[side]
            yield [
                (node.op, node.bodies and side, model.network.slot(ref).dtype) for node in nodes for ref in node.refs
            ]
            for node in nodes:
                read = {slot: use.source for slot, use in node.inputs.items()}
                yield {
                    slot: ref and (sources.get(ref) or (places.get(ref[0], side - 2), ref[1]))
                    for slot, ref in read.items()
                }
                yield (
                    model.digest(node.refs[0])
                    if node.kind == "constant"
                    else (model.op_signature(node), model.version(node)[:1])
                )

        a, b = self.sides
        is_one_runtime = a.runtime == b.runtime and not any(
            side.run and side.run.store.overridden for side in self.sides
        )
        if pair.cut.refs[A][1] != pair.cut.refs[B][1] or any(
            cut.converts for cut in (pair.cut, *pair.sources[B].values())
        ):
            return False
        return (
            is_one_runtime
            and not self.alignment.matching.across_formats
            and all(x == y for x, y in zip(steps(A), steps(B), strict=False))
        )

    def _is_input(self, cut: Cut) -> bool:
        """Whether it is one of the models' own."""
        return cut not in self.alignment.pairs and not self.alignment.graph(cut)

    def _has_inputs(self, pair: RegionPair) -> bool:
        other, sources = 1 - self.side, (*pair.sources[A].values(), *pair.sources[B].values())
        return all(self.sides[other].has(cut.refs[other]) or self._is_input(cut) for cut in sources)
