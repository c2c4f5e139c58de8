"""What a plain run of two models does not test: the file as it is served, and the branches that were not taken."""

from __future__ import annotations

from collections.abc import Iterator

from ..backends.runtime import Runtime, with_options
from ..execution.capture import RunArguments, RuntimeRefused
from ..graph.text import clause, element_text, listed
from .compared_model import ComparedModel
from .divergence.measures import Measures
from .divergence.reasons import error_text
from .divergence.sample import Sample
from .numerics.difference import difference


def deployed(side: ComparedModel) -> Runtime | None:
    """The runtime of a live run with the options that it has outside graphlens, if those are other ones."""
    runtime, backend = side.runtime, side.backend
    return with_options(runtime, **backend.own_defaults) if runtime and backend and backend.own_defaults else None


def refusal(side: ComparedModel) -> str | None:
    """A sentence, if the runtime ran the model only as a corrected copy."""
    if not side.run or side.run.store.failures or not side.runtime or not (message := side.model.refusal(side.runtime)):
        return None
    return f"{side.runtime.name} refuses b: {clause(message)}. The values are those of a corrected copy."


def optimiser_fault(sample: Sample, is_default: tuple[bool, bool]) -> str | None:
    """A sentence, if outputs that agree in this sample differ once the runtime's own defaults apply.

    `is_default` tells the sides whose runtime was left to graphlens. An a that fails so is taken as it ran.
    """
    sides = [sample.matching.a, sample.matching.b]
    runtimes = [deployed(side) if asked else None for side, asked in zip(sides, is_default, strict=True)]
    if not (runtime := runtimes[1]):
        return None
    opening = f"With the optimisation that {runtime.name} has on by default"
    advice = f"Without it the outputs agree, so the optimiser is why: diagnose b with {runtime!r}."
    for which in (1, 0) if runtimes[0] else (1,):
        try:
            sides[which] = _outputs_on(sides[which], runtimes[which])
        except RuntimeRefused as error:
            if which:
                return f"{opening}, b fails: {clause(error.cause)}. {advice}"
    for output in (each for each in sample.outputs if not each.measured.is_noise):
        mine, theirs = sides[0].values(output.left), sides[1].values(output.ref)
        tolerance, allowed = sample.tolerance(output.left, output.ref), sample.matching.layout_changes(*output[2:4])
        measured = mine and theirs and difference(mine, theirs, tolerance.for_other_kernels(), allowed)
        # An error that was just within the tolerance is not the optimiser's.
        if measured and measured.diverges and measured.rel_l2 > 2 * output.measured.rel_l2:
            before = element_text(output.measured.rel_l2, 2)
            return f"{opening}, output {output.position_b} has {error_text(measured)}, up from {before}. {advice}"
    return None


def changes_not_run(measures: Measures) -> Iterator[str]:
    """A sentence for each subgraph that differs, and that no sample made b run."""
    matching, found = measures.matching, dict[str, list[str]]()
    ran = {matching.b.node(ref).graph for ref in measures.differences if not matching.b.is_fixed(ref)}
    graphs = (
        {matching.a.node(left).graph: matching.b.node(right).graph for left, right in matching.how},
        range(len(matching.b.network.graphs)),
    )
    for change in (each for each in measures.changes if each.kind != "renamed" and not each.is_rounding):
        side, ref = (matching.b, change.b) if change.b else (matching.a, change.a)
        assert ref
        graph = graphs[1][side.node(ref).graph] if change.b else graphs[0].get(side.node(ref).graph)
        is_step = change.what != "tensor" or (side.node(ref).kind == "op" and side.computes(side.node(ref)))
        if (
            graph
            and graph not in ran
            and is_step
            and matching.b.runtime
            and matching.b.network.graphs[graph].owner is not None
        ):
            op = side.node(ref).op
            what = {"tensor": f"{op} {change.kind}", "operator": f"{op} for {change.old}"}.get(change.what)
            found.setdefault(matching.b.network.graphs[graph].title, []).append(what or f"{op}'s {change}")
    for title, changes in found.items():
        yield f"Not tested: {title} did not run, and differs ({listed(changes, 3)}). Give inputs that take that branch."


def _outputs_on(side: ComparedModel, runtime: Runtime | None) -> ComparedModel:
    assert side.run
    inputs = RunArguments.repeating(side.run).inputs
    only = list(side.network.output_positions)
    return side.with_run(side.model.run(RunArguments(inputs, only=only), runtime, progress=lambda *_: None))
