"""From two models or runs to a Comparison, running the models if asked to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..backends.runtime import Python, RuntimeLike
from ..errors import GraphLensError
from ..execution.capture import RunArguments
from ..execution.inputs import Inputs
from ..graph.text import listed
from .blame import Blame
from .compared_model import ComparedModel
from .feeds import feeds_like, input_matching
from .matching import Matching
from .measures import Measures
from .result import ComparisonResult


@dataclass(frozen=True)
class CompareArguments:
    """The arguments of `gl.compare`, which describes them."""

    inputs: Inputs = None
    samples: Iterable[Inputs] | None = None
    run: bool = False
    rtol: float | None = None
    atol: float | None = None
    dims: Mapping[str, int] | None = None
    pythons: tuple[Python, Python] = (None, None)
    runtimes: tuple[RuntimeLike, RuntimeLike] = (None, None)


def compare_models(a: ComparedModel, b: ComparedModel, arguments: CompareArguments) -> ComparisonResult:
    """The work of `gl.compare`."""
    label, pythons, runtimes = b.network.label, arguments.pythons, arguments.runtimes
    inputs = arguments.inputs if arguments.samples is None else next(iter(arguments.samples))
    if any(tolerance is not None and not tolerance >= 0 for tolerance in (arguments.rtol, arguments.atol)):
        raise GraphLensError(f"{label}: rtol and atol cannot be negative.")
    if inputs is not None and (a.run or b.run):
        raise GraphLensError(f"{label}: a run has its inputs already. Leave inputs= out, or pass models.")
    was_fed = not (a.run and b.run)
    if arguments.run or inputs is not None or any(runtimes):
        if not a.run:
            given = RunArguments(feeds_like(a, b)) if b.run else RunArguments(inputs, dims=arguments.dims)
            a = ComparedModel(a.model, a.model.run(given, runtimes[0], pythons[0]))
        if not b.run:
            b = ComparedModel(b.model, b.model.run(RunArguments(feeds_like(b, a)), runtimes[1], pythons[1]))
    elif bool(a.run) != bool(b.run):
        raise GraphLensError(f"{label}: one side is a run and the other a model. Pass run=True to run it.")
    matching = Matching(a, b)
    matching.match()
    blame = Blame(Measures(matching, arguments.rtol, arguments.atol)) if a.run else None
    doubts = list(_doubts(matching, blame, was_fed)) if blame else []
    return ComparisonResult(matching, blame, doubts)


def _doubts(matching: Matching, blame: Blame, was_fed: bool) -> Iterator[str]:
    """Reasons why a difference may not be the model's fault."""
    b = matching.b
    differences = blame.measures.differences
    unlike = [ref for ref in b.inputs if ref not in differences or differences[ref].diverges]
    if unlike:
        yield f"The runs had different inputs, or one lacks them: {listed(repr(b.network.key(ref)) for ref in unlike)}."
    if was_fed and blame.first_divergence and input_matching(matching.a, b).inputs_by_position:
        yield "Only their positions told which input is which. If b has them in another order, run it yourself."
    sides = matching.a, b
    if random := dict.fromkeys(node.op for side in sides for node in side.nodes if side.network.op_info(node).random):
        yield f"There are random operators ({listed(random)}), so what follows them may differ from run to run."
