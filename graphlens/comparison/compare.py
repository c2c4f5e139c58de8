"""From two models or runs to a Comparison, running the models if asked to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ..backends.runtime import Python, RuntimeLike
from ..errors import GraphLensError
from ..execution.capture import RunArguments
from ..execution.inputs import Inputs
from ..execution.progress import Progress
from ..graph.text import listed
from ..model import LoadedModel
from ..ports.pairing import Pairing
from ..values.run import RunValues
from .compared_model import ComparedModel
from .coverage import changes_not_run, optimiser_fault, refusal
from .divergence.blame import Blame
from .divergence.measures import Measures
from .matching.matcher import match
from .paired_runs import first_runs, has_inputs, runs_on, unrun_ports
from .result import ComparisonResult, SampleResult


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
    progress: Progress | None = None
    ports: Pairing | None = None
    """Which port is which, if that is known."""


def compare_models(a: ComparedModel, b: ComparedModel, arguments: CompareArguments) -> ComparisonResult:
    """The work of `gl.compare`. The models are aligned on the first sample, and samples are not kept."""
    _require_valid(a, b, arguments)
    is_asked = arguments.run or any(
        each is not None for each in (arguments.inputs, arguments.samples, *arguments.runtimes)
    )
    settings = replace(arguments, inputs=None, samples=None, progress=None, ports=None)
    if not (is_asked or a.run or b.run):
        return ComparisonResult(match(a, b, unrun_ports(a, b)), settings=settings)
    if not is_asked and not (a.run and b.run):
        raise GraphLensError(f"{b.network.label}: one side is a run and the other a model. Pass run=True to run it.")

    def run(which: int, given: RunArguments) -> RunValues[LoadedModel]:
        return (a, b)[which].model.run(given, arguments.runtimes[which], arguments.pythons[which], arguments.progress)

    is_default = (not a.run and arguments.runtimes[0] is None, not b.run and arguments.runtimes[1] is None)
    measures, objection, rows = None, None, list[SampleResult]()
    for sample in [arguments.inputs] if arguments.samples is None else arguments.samples:
        given = RunArguments(sample, dims=arguments.dims)
        if measures:
            measured = measures.add(*runs_on(measures.matching.ports, a, b, given, run))
        else:
            ports, runs, failure = first_runs(a, b, given, run, arguments.ports)
            if failure:
                raise failure
            measures = Measures(match(*runs, ports), arguments.rtol, arguments.atol)
            measured = measures.worst
            del runs
        fault = None  # Each check costs another session, so they are made only before an all-clear.
        if measures.outputs_agree is not False:
            fault = refusal(measured.matching.b) or optimiser_fault(measured, is_default)
        objection = objection or fault
        rows.append(SampleResult.of(len(rows), measured, is_objected=bool(fault)))
        del measured
    if measures is None:
        raise GraphLensError(f"{b.network.label}: samples is empty. Give at least one set of inputs.")
    blame = Blame(measures)
    objections, untested = [objection] if objection else [], list(changes_not_run(measures))
    if not measures.is_conclusive:
        rows = [row._replace(agrees=row.agrees and None) for row in rows]
    doubts = list(_doubts(blame, were_fed=not (a.run or b.run)))
    return ComparisonResult(measures.matching, blame, doubts, settings, objections, untested, rows)


def _require_valid(a: ComparedModel, b: ComparedModel, arguments: CompareArguments) -> None:
    label, samples = b.network.label, arguments.samples
    if any(tolerance is not None and not tolerance >= 0 for tolerance in (arguments.rtol, arguments.atol)):
        raise GraphLensError(f"{label}: rtol and atol cannot be negative.")
    if samples is not None and (a.run or b.run or arguments.inputs is not None):
        raise GraphLensError(f"{label}: samples= gives the inputs of two models. It goes with no run and no inputs=.")
    if arguments.inputs is not None and ((a.run and b.run) or has_inputs(a) or has_inputs(b)):
        raise GraphLensError(f"{label}: a run has its inputs already. Leave inputs= out, or pass models.")
    for side, other in ((a, b), (b, a)):
        lacking = [side.network.key(ref) for ref in side.inputs if side.run and not side.run.has(ref)]
        if lacking and side.is_dict and not other.run and arguments.inputs is None:
            raise GraphLensError(
                f"{label}: the dict of values lacks the inputs that gave them: {listed(map(repr, lacking))}. "
                "Add them to it, or pass inputs=."
            )


def _doubts(blame: Blame, *, were_fed: bool) -> Iterator[str]:
    """Reasons why a difference may not be the model's fault."""
    differences, matching = blame.measures.differences, blame.measures.matching
    sides = a, b = matching.a, matching.b
    may_lack = were_fed or a.is_dict or b.is_dict
    shared = (ref for ref in b.inputs if ref not in matching.ports.given)
    unlike = [ref for ref in shared if (differences[ref].diverges if ref in differences else not may_lack)]
    if unlike:
        yield f"The runs had different inputs, or one lacks them: {listed(repr(b.network.key(ref)) for ref in unlike)}."
    if blame.first_divergence and any(each.is_guess for each in matching.ports.partners["input"].values()):
        yield "Only their positions told which input is which. If b has them in another order, run it yourself."
    if random := dict.fromkeys(node.op for side in sides for node in side.nodes if side.network.op_info(node).random):
        yield f"There are random operators ({listed(random)}), so what follows them may differ from run to run."
