"""Running two models on the same inputs, which first takes finding out which input is which."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..errors import GraphLensError
from ..execution.capture import RunArguments
from ..model import LoadedModel
from ..ports.feeds import Feed, feed_for_a, feed_for_b, feed_of
from ..ports.matcher import PortMatcher
from ..ports.pairing import Pairing
from ..values.run import RunValues
from .compared_model import ComparedModel
from .matching.by_origin import is_export

Run = Callable[[int, RunArguments], RunValues[LoadedModel]]
"""Runs a (0) or b (1)."""
Sides = tuple[ComparedModel, ComparedModel]


class PairedRuns(NamedTuple):
    """The pairing of ports, and both models with their runs. If one could not run, `failure` says why."""

    ports: Pairing
    sides: Sides
    failure: GraphLensError | None = None


def unrun_ports(a: ComparedModel, b: ComparedModel) -> Pairing:
    """The pairing that the files alone give."""
    return _trusted(PortMatcher(a.model, b.model).structural, a, b)


def first_runs(
    a: ComparedModel, b: ComparedModel, sample: RunArguments, run: Run, known: Pairing | None = None
) -> PairedRuns:
    """Run each side that has no run yet, and test the names of the ports on that sample, unless they are `known`."""
    matcher = PortMatcher(a.model, b.model)
    if a.run and b.run:
        return PairedRuns(known or _trusted(matcher.tested(a.run, b.run), a, b), (a, b))
    given = (a, b) if a.run or b.run else (a.with_run(run(0, sample)), b)

    def attempt(ports: Pairing) -> PairedRuns:
        try:
            return PairedRuns(ports, runs_on(ports, *given, sample, run))
        except GraphLensError as error:
            return PairedRuns(ports, given, error)

    def outputs(which: int, feed: Feed) -> RunValues[LoadedModel]:
        return run(which, RunArguments(feed, only=list(given[which].network.output_positions)))

    if known:
        return attempt(known)
    first = attempt(matcher.assumed)
    run_a, run_b = (side.run for side in first.sides)
    if run_a is None or (first.failure and len(matcher.assumed.a.used) < 2):
        ports = matcher.structural
    else:
        is_repeatable = any(map(has_inputs, given)) or run_b is None
        ports = matcher.tested(run_a, run_b, (partial(outputs, 0), partial(outputs, 1)) if is_repeatable else None)
    ports = _trusted(ports, a, b)
    return first._replace(ports=ports) if ports.tensors("input") == first.ports.tensors("input") else attempt(ports)


def runs_on(ports: Pairing, a: ComparedModel, b: ComparedModel, sample: RunArguments, run: Run) -> Sides:
    """Each side that has no run gets the other's inputs, or else the sample."""

    def ran(which: int, side: ComparedModel, other: ComparedModel) -> ComparedModel:
        if side.run:
            return side
        if other.run and (sample.inputs is None or has_inputs(other)):
            return side.with_run(run(which, RunArguments((feed_for_a, feed_for_b)[which](ports, feed_of(other.run)))))
        return side.with_run(run(which, sample))

    a = ran(0, a, b)
    return a, ran(1, b, a)


def has_inputs(side: ComparedModel) -> bool:
    return bool(side.run and any(map(side.run.has, side.inputs)))


def _trusted(ports: Pairing, a: ComparedModel, b: ComparedModel) -> Pairing:
    """Editors and PyTorch's exporter keep the order of inputs. Converters do not, so there a position is no guide."""
    if a.vocabulary == b.vocabulary or is_export(a, b):
        return ports
    return ports.having("input", {at: each for at, each in ports.partners["input"].items() if not each.is_guess})
