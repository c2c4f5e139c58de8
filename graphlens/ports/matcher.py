"""The way into this package: from two models to a `Pairing`, with as much evidence as there is.

If names and outputs agree, nothing more runs. Otherwise the evidence is types, connected weights and operators, output
values, and how the outputs respond to each input, at up to two more runs for each.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

from ..graph.records import SIDES
from ..model import LoadedModel
from .bench import Bench, Run, Runner
from .by_name import pair_by_name
from .by_structure import Structure
from .by_value import best_trial, from_two_runs, is_unexpected, with_guesses_tested
from .interface import Interface
from .pairing import Pairing, Partner
from .similarity import EQUAL

_MOST_PORTS = 2000
"""Every port is set against every other in memory. With more on one side, names are taken on trust."""


class PortMatcher:
    """Pairs the inputs and outputs of two models by what they do. Names break ties.

    An output that neither its name nor its value places is left without a partner, for a match of the whole graphs.
    """

    def __init__(self, a: LoadedModel, b: LoadedModel) -> None:
        self._a, self._b = Interface(a), Interface(b)
        self._structure = Structure(self._a, self._b)
        self._is_one_model = a.document is b.document
        counts = [count for each in (self._a, self._b) for count in (len(each.required), len(each.ports["output"]))]
        self._is_testable = not self._is_one_model and 1 < max(counts) <= _MOST_PORTS

    @cached_property
    def assumed(self) -> Pairing:
        """The pairing to run with first, which takes the names on trust."""
        return self._structure.completed(self._named)

    @cached_property
    def structural(self) -> Pairing:
        """The best pairing that the files alone give."""
        return self._structure.completed(self._structure.corrected(self._named)) if self._is_testable else self.assumed

    def tested(
        self, run_a: Run, run_b: Run | None, runners: tuple[Runner, Runner] | None = None, fed: Pairing | None = None
    ) -> Pairing:
        """The pairing that the values bear out.

        The runs had the same inputs, paired as `fed` or else as `assumed`. b's is None if it failed. `runners` run a
        and b for further experiments, whose number grows linearly with the inputs. None is made if the names and the
        outputs agree.
        """
        assumed = fed or self.assumed
        if not self._is_testable or not all(each.ports["output"] for each in (self._a, self._b)):
            return assumed
        bench = Bench(assumed, (run_a, run_b), runners)
        first = bench.trial(assumed)
        is_plain = first.worst <= EQUAL and bench.is_telling and not is_unexpected(first.pairing, self._named)
        structural = assumed if is_plain else self.structural
        if fed and not _pairs_the_same_inputs(structural, fed):
            structural = fed
        structural = replace(structural, given=assumed.given)
        bench.presumed = structural.partners["output"]
        if runners is None:
            assert run_b
            return from_two_runs(bench, assumed, structural, (run_a, run_b))
        if is_plain:
            return first.pairing
        best = best_trial(bench, assumed, structural)
        if any(is_unexpected(each, self._named) for each in (best.pairing, structural)) and bench.add_probes():
            best = best_trial(bench, assumed, structural)
        return with_guesses_tested(bench, best)

    def like(self, other: Pairing) -> Pairing:
        """Another pairing of a, carried over to this b, which is a variant of that one's with the same port names."""
        partners = {}
        for side in SIDES:
            places = {port.label: port.position for port in self._b.ports[side]}
            labels = {at: (other.b.ports[side][to].label, how) for at, (to, how) in other.partners[side].items()}
            partners[side] = {at: Partner(places[name], how) for at, (name, how) in labels.items() if name in places}
        return other if other.b.model is self._b.model else Pairing(self._a, self._b, partners)

    @cached_property
    def _named(self) -> Pairing:
        if not self._is_one_model:
            return pair_by_name(self._a, self._b)
        same = {side: {at: Partner(at, "name") for at in range(len(self._a.ports[side]))} for side in SIDES}
        return Pairing(self._a, self._b, same)


def _pairs_the_same_inputs(one: Pairing, other: Pairing) -> bool:
    """Whether each is the other in some order."""
    mine, theirs = one.positions("input"), other.positions("input")
    return mine.keys() == theirs.keys() and set(mine.values()) == set(theirs.values())
