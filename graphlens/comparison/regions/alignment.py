"""Two models as pairs of regions: each model computes a cut from earlier cuts by a few nodes of its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ...graph.grouping import grouped
from ...graph.reach import reached
from ...graph.records import Graph, TensorId
from ...graph.region import Region, region_of
from ..matching.by_name import Pair
from ..matching.matching import Matching
from .cuts import SIDES, A, B, Cut, cut_between


class RegionPair(NamedTuple):
    """What a and b each do to compute one cut. A region has no nodes where the tensor is an earlier cut's."""

    cut: Cut
    regions: tuple[Region, Region]
    sources: tuple[dict[TensorId, Cut], dict[TensorId, Cut]]
    """The earlier cuts that each region reads, by its own tensor."""


class Alignment:
    """The region pairs between `cuts`, and those that give the pairs of `outputs`.

    With `inner`, subgraphs and functions that both models have at the same node are divided into regions too.
    """

    def __init__(self, matching: Matching, cuts: Iterable[Cut], outputs: list[Pair], *, inner: bool) -> None:
        self.matching, self._output_refs, self._inner = matching, outputs, inner
        self.networks = matching.a.network, matching.b.network
        self._build(list(cuts))

    def without(self, dropped: set[Cut]) -> Alignment:
        """The alignment in which the regions on both sides of these cuts are one."""
        kept = (cut for cut in self.cuts if cut not in dropped and cut.rounds not in dropped)
        return Alignment(self.matching, kept, self._output_refs, inner=self._inner)

    def graph(self, cut: Cut) -> int:
        """The graph of a that holds the cut. The main one is 0."""
        return self.networks[A].nodes[cut.refs[A][0]].graph

    def inside(self, pair: RegionPair) -> list[Cut]:
        """The cuts in the subgraphs and functions of a pair's nodes, at any depth. Their inputs are among them."""
        nodes, graphs = self.networks[A].nodes, self.networks[A].graphs

        def bodies(holders: Iterable[int]) -> list[int]:
            return [body for node in holders for body in nodes[node].bodies if body in self.bodies]

        held = reached(bodies(pair.regions[A].nodes), lambda graph: bodies(graphs[graph].nodes)) if self.bodies else ()
        return [cut for graph in sorted(held) for cut in self._by_graph.get(graph, ())]

    def before(self, cuts: Iterable[Cut]) -> set[Cut]:
        """These cuts, and all that either model computes them from."""
        return reached(cuts, lambda cut: self._earlier.get(cut, ()))

    def after(self, cuts: Iterable[Cut]) -> set[Cut]:
        """These cuts, and all that either model computes from them."""
        return reached(cuts, lambda cut: self.readers.get(cut, ()))

    def _build(self, cuts: list[Cut]) -> None:
        self._index(cuts)
        self.bodies = dict(self._paired_bodies(self.networks[A].main)) if self._inner else {}
        """b's graph for each of a's that is divided, other than the main one."""
        graphs = {0: 0} | self.bodies
        self._index([c for c in cuts if graphs.get(self.graph(c)) == self.networks[B].nodes[c.refs[B][0]].graph])
        self.outputs = [self._shared(*refs) or cut_between(self.matching, *refs) for refs in self._output_refs]
        computed = (cut for cut in self.cuts if cut.rounds or self.networks[A].nodes[cut.refs[A][0]].kind == "op")
        pairs = {cut: self._traced(cut) for cut in (*computed, *(c for c in self.outputs if c not in self.cuts))}
        self._earlier = {
            cut: [*pair.sources[A].values(), *pair.sources[B].values(), *self.inside(pair)]
            for cut, pair in pairs.items()
        }
        try:
            TopologicalSorter(self._earlier).prepare()
        except CycleError as cycle:  # b does some things in another order, so they can be exchanged only together.
            looped = set(cycle.args[1])
            return self._build([cut for cut in self.cuts if cut not in looped and cut.rounds not in looped])
        self.pairs = {cut: pairs[cut] for cut in _depth_first([*self.outputs, *pairs], self._earlier) if cut in pairs}
        """Each after those that it reads. The inputs of a graph are cuts without a pair."""
        self.readers: dict[Cut, list[Cut]] = {}
        for cut, sources in self._earlier.items():
            for source in dict.fromkeys(sources):
                self.readers.setdefault(source, []).append(cut)
        return None

    def _index(self, cuts: list[Cut]) -> None:
        self.cuts = dict.fromkeys(cuts)
        self.ends = {cut.refs[A]: cut for cut in cuts}, {ref: c for c in cuts for ref in (c.refs[B], *c.copies)}
        """For each model, the cut that a tensor's readers get. A rounding comes after the cut that it rounds."""
        self._by_graph = grouped(cuts, self.graph)

    def _shared(self, left: TensorId | None, right: TensorId | None) -> Cut | None:
        cut = left and self.ends[A].get(left)
        return cut if cut and right and cut is self.ends[B].get(right) else None

    def _paired_bodies(self, graph: Graph, callers: frozenset[int] = frozenset()) -> Iterator[tuple[int, int]]:
        """Those whose node gives a cut, and whose inputs and outputs are all cuts."""
        a, b = self.networks
        for node in (node for node in a.nodes_of(graph) if node.bodies):
            cut = next(filter(None, map(self.ends[A].get, node.refs)), None)
            other = b.nodes[(cut.rounds or cut).refs[B][0]] if cut else None
            theirs = {b.graphs[body].role: b.graphs[body] for body in other.bodies} if other else {}
            for mine in (a.graphs[body] for body in node.bodies if body not in callers):
                twin = theirs.get(mine.role)
                if twin and (len(mine.inputs), len(mine.outputs)) == (len(twin.inputs), len(twin.outputs)):
                    ports = zip((*mine.inputs, *mine.outputs), (*twin.inputs, *twin.outputs), strict=True)
                    if all(self._shared(left.source, right.source) for left, right in ports):
                        yield mine.id, twin.id
                        yield from self._paired_bodies(mine, callers | {mine.id})

    def _traced(self, cut: Cut) -> RegionPair:
        regions, sources = [], []
        for side in SIDES:
            ref, ends = cut.refs[side], self.ends[side]
            earlier = cut.rounds if cut.rounds and cut.rounds.refs[side] == ref else None
            if earlier := earlier or (ends.get(ref) if cut not in self.cuts else None):
                regions.append(Region(frozenset(), (ref,), (ref,)))
                sources.append({ref: earlier})
            else:
                regions.append(region_of(self.networks[side], [ref], ends))
                sources.append({each: ends[each] for each in regions[-1].inputs if each in ends})
        return RegionPair(cut, (regions[A], regions[B]), (sources[A], sources[B]))


def _depth_first(ends: list[Cut], earlier: dict[Cut, list[Cut]]) -> list[Cut]:
    """Each cut after those that it needs, with the cuts of one branch next to each other."""
    done: dict[Cut, None] = {}
    pending = ends[::-1]
    while pending:
        if waiting := [cut for cut in earlier.get(pending[-1], ()) if cut not in done]:
            pending += waiting[::-1]
        else:
            done.setdefault(pending.pop())
    return list(done)
