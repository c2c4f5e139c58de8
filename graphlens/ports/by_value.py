"""Testing a pairing by the models' values, with inputs fed crosswise if need be."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from ..graph.records import SIDES
from .bench import QUANTISED, Bench, Run, Trial, real_value
from .by_response import by_response
from .interface import Port, can_stand_for
from .pairing import Pairing, Partner, borne_out, overruled
from .similarity import RELATED, closest, is_numeric, output_errors


def best_trial(bench: Bench, assumed: Pairing, structural: Pairing) -> Trial:
    """The assumed way to feed b, unless the structure or an experiment gives a better one."""
    best = bench.trial(assumed)
    if structural.positions("input") != assumed.positions("input"):
        other = bench.trial(structural)
        # Where a fault spoils both, or the exchanged inputs are equal, the structure is the only evidence.
        is_spoilt = best.worst >= RELATED and other.worst < np.inf and not best.improves(other, RELATED)
        if other.beats(best, RELATED):
            best = other._replace(pairing=other.pairing.having("input", borne_out(structural.partners["input"])))
        elif is_spoilt or bench.feeds_alike(assumed, structural):
            best = other
    for pairing in _candidates(bench, best) if best.worst > bench.tolerance else ():
        if (other := bench.trial(pairing)).beats(best, bench.explained):
            best = other
        if best.worst <= bench.tolerance:
            break
    return best


def _candidates(bench: Bench, trial: Trial) -> Iterator[Pairing]:
    """Other ways to feed b. They number at most one more than the inputs."""
    pairing, current = trial.pairing, trial.pairing.partners["input"]
    yield pairing.having("input", overruled(current, by_response(bench, trial), len(pairing.b.ports["input"])))
    # Inputs of different shapes cannot be given one value, but b may declare them alike.
    values = {port.position: bench.feeds[0].get(port.ref) for port in pairing.a.used if port.ref}
    types = {
        at: (x.dtype.name, x.shape) for at, x in values.items() if x is not None and is_numeric(x) and at in current
    }

    def fits(one: int, other: int) -> bool:
        return can_stand_for(types[one], pairing.b.type(pairing.b.ports["input"][current[other].position]))

    exchanges = ((x, y) for x, y in combinations(types, 2) if types[x] != types[y] and fits(x, y) and fits(y, x))
    for x, y in islice(exchanges, len(types)):
        exchanged = {x: Partner(current[y].position, "value"), y: Partner(current[x].position, "value")}
        yield pairing.having("input", current | exchanged)


def with_guesses_tested(bench: Bench, trial: Trial) -> Pairing:
    """If inputs that were paired by position give a's outputs, find out whether another order would too."""
    pairing, current = trial.pairing, trial.pairing.partners["input"]
    guessed = [at for at, partner in current.items() if partner.is_guess]
    if not guessed or trial.worst > bench.explained:
        return pairing
    found = by_response(bench, trial, guessed)
    confirmed = {at: found[at] for at in guessed if at in found and found[at].position == current[at].position}
    if trial.worst <= bench.tolerance:
        confirmed = {at: Partner(current[at].position, "value") for at in guessed} | confirmed
    return pairing.having("input", current | confirmed)


def from_two_runs(bench: Bench, assumed: Pairing, structural: Pairing, runs: tuple[Run, Run]) -> Pairing:
    """With no way to run the models again, pair the inputs by the values that the runs were given."""
    trial = bench.trial(assumed)
    agrees = trial.worst <= bench.tolerance
    inputs = (assumed if agrees else structural).partners["input"]
    firm = {at: partner for at, partner in inputs.items() if not partner.is_guess}

    def given(run: Run, ports: list[Port]) -> list[list[object]]:
        return [[None if port.has_default else real_value(run, port.ref) for port in ports]]

    errors = output_errors(given(runs[0], assumed.a.ports["input"]), given(runs[1], assumed.b.ports["input"]))
    if not agrees:  # Then the runs may well have been given their inputs crosswise by mistake.
        errors[list(firm)] = errors[:, [partner.position for partner in firm.values()]] = np.inf
    found = closest(np.where(errors < QUANTISED, errors, np.inf), firm)
    return trial.pairing.having("input", overruled(inputs, found, len(assumed.b.ports["input"])))


def is_unexpected(pairing: Pairing, named: Pairing) -> bool:
    """Whether it contradicts a name, moves a port that has none, or rests on more than names and structure can show."""
    for side in SIDES:
        positions, claimed = pairing.positions(side), named.positions(side)
        if any(positions.get(at) != to for at, to in claimed.items()):
            return True
        for at, (to, evidence) in pairing.partners[side].items():
            if evidence in ("position", "interchangeable") or (evidence == "value" and at != to):
                return True
    return False
