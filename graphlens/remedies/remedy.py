"""A remedy as users get it: its actions, its model and code, and its measured error, size and time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import NamedTuple

from ..backends.runtime import Runtime
from ..comparison.regions.cuts import A, B
from ..diagnosis.remedy import code
from ..diagnosis.remedy.passes import without
from ..diagnosis.result import DiagnosisResult
from ..diagnosis.samples import Steps
from ..errors import GraphLensError
from ..execution.progress import Progress
from ..graph.text import counted, listed, shortened
from ..model import LoadedModel
from ..ports.matcher import PortMatcher
from ..ports.repair import repair_ports
from .conversion import size_of
from .planners import Plan, restoring_plan
from .recipes.base import RESTORE, Recipe, Restored, name_list
from .search import search_of, too_small
from .trials import Trials


class AppliedAction(NamedTuple):
    """A row of `Remedy.actions`. The size and the error are those of the model after it."""

    action: str
    nodes: list[str]
    bytes: int | None
    error: float


class Figures(NamedTuple):
    """Of one model. What was not measured is NaN or None."""

    error: float
    size: int | None = None
    seconds: float = math.nan


@dataclass(frozen=True)
class MeasuredRemedy:
    """A way to bring b's outputs closer to a's. It is the inner object of `gl.Remedy`."""

    before: Figures
    after: Figures
    actions: Sequence[AppliedAction] = ()
    nodes: Sequence[int] = ()
    """Those of a that it restores."""
    exclude: Sequence[str] = ()
    disable: Sequence[str] = ()
    model: LoadedModel | None = None
    code: str = ""
    notes: Sequence[str] = ()


def best_remedy(
    diagnosis: DiagnosisResult,
    nodes: int | None = None,
    error: float | None = None,
    size: float | None = None,
    progress: Progress | None = None,
) -> MeasuredRemedy:
    """The work of `Diagnosis.remedy`, which describes the arguments."""
    _require_valid(diagnosis, nodes, error, size)
    search, steps = search_of(diagnosis), Steps(progress)
    if nodes is None and search.trades_size:
        # An error that was asked for may take all of a, and the casts that give it b's dtypes.
        limit = int(min(size or math.inf, (search.trials.sizes[A] or 0) * (1 if error is None else 2)))
        if size is not None and error is None:
            return remedy_by(diagnosis, search.within(limit, steps).plan, progress, limit)
        error = diagnosis.acceptable_error if error is None else error
        remedy = remedy_by(diagnosis, search.reaching(error, limit, steps).plan, progress, limit)
    elif diagnosis.passes and not (error is not None and diagnosis.error <= error):
        remedy = _disabling(diagnosis, search.trials, steps)
    else:
        chosen = diagnosis.nodes_to_restore(nodes, error, steps)
        while chosen and size is not None and (search.trials.outcome(Restored(tuple(chosen)), steps).size or 0) > size:
            chosen.pop()
        remedy = remedy_by(diagnosis, restoring_plan(chosen), progress, size or math.inf)
    if size is not None and remedy.after.size is None:
        raise GraphLensError(f"{diagnosis.b.network.label}: a remedy's size cannot be told for this format.")
    if size is not None and (remedy.after.size or 0) > size:
        raise too_small(diagnosis, int(size), remedy.after.size or 0)
    if error is not None and remedy.after.error > error:
        return replace(remedy, notes=[f"It does not reach an error of {error:.3g}.", *remedy.notes])
    return remedy


def remedy_by(
    diagnosis: DiagnosisResult, plan: Plan, progress: Progress | None = None, size: float = math.inf
) -> MeasuredRemedy:
    """The remedy that carries out a plan, with the model measured after each action. `size` is the user's limit."""
    trials, steps = search_of(diagnosis).trials, Steps(progress)
    plan = _by_the_tool(plan, size, trials, steps) or plan
    conversion, runtime = trials.conversion, diagnosis.subjects.runtimes[B]
    how = plan[-1].result if plan else Restored(())
    model, outcome = trials.model(how, steps), trials.outcome(how, steps)
    actions = [
        AppliedAction(action.text, conversion.names(action.nodes), after.size, after.error)
        for action in plan
        for after in [trials.outcome(action.result, steps)]
    ]
    nodes = [node for action in plan if action.text == RESTORE for node in action.nodes]
    recipe = how if isinstance(how, Recipe) else trials.recipe and trials.recipe.excluding(conversion, nodes)
    exclude = list(recipe.exclude) if recipe else conversion.names(nodes)
    source = f"# The nodes to compute as a does.\nexclude = {name_list(exclude)}\n"
    if recipe:
        source = recipe.code(str(diagnosis.a.path or "model.onnx"))
    notes = _notes(diagnosis, trials, plan, recipe, model, steps)
    if any(cause.kind == "input" for cause in diagnosis.causes):
        notes.insert(0, "No change to the model makes up for b's wrong inputs. Fix them in its program.")
    before = _figures_of_b(diagnosis, trials, runtime, steps) if model else Figures(diagnosis.error, trials.sizes[B])
    after = Figures(outcome.error, outcome.size, trials.seconds(model, runtime, steps) if model and plan else math.nan)
    remedy = MeasuredRemedy(before, after if plan else before, actions, nodes, exclude, (), model, source, notes)
    return _with_names_fixed(diagnosis, remedy)


def _by_the_tool(plan: Plan, size: float, trials: Trials, steps: Steps) -> Plan | None:
    """For nodes restored in b: leaving them out of a new conversion, if that is better, as when it adapts a range."""
    if not (plan and isinstance(plan[-1].result, Restored) and trials.recipe and trials.can_run_recipe):
        return None
    recipe = trials.recipe.excluding(trials.conversion, plan[-1].nodes)
    joined, converted = trials.outcome(plan[-1].result, steps), trials.outcome(recipe, steps)
    is_better = converted.error < joined.error and not trials.is_same_error(converted.error, joined.error)
    fits = is_better and (converted.size or math.inf) <= size
    return (plan[-1]._replace(result=recipe),) if fits and trials.recipe_gives_b(steps) else None


def _notes(
    diagnosis: DiagnosisResult,
    trials: Trials,
    plan: Plan,
    recipe: Recipe | None,
    model: LoadedModel | None,
    steps: Steps,
) -> list[str]:
    if not plan:
        return []
    if diagnosis.is_estimate:
        return ["It is a hint and was not measured, as the runtime cannot run a part of a model."]
    notes, last = [], plan[-1]
    if any(action.text == "new ranges" for action in plan):
        notes.append(f"The new ranges come from {counted(len(diagnosis.samples), 'sample')}. Check it on other data.")
    if not isinstance(last.result, Restored):
        return notes
    if len(recipe.exclude if recipe else trials.conversion.names(last.nodes)) < len(last.nodes):
        notes.append("Some of the nodes have no name of their own, so a tool cannot be told to leave just them out.")
    if not model:
        notes.append(
            f"The error is that with {counted(len(last.nodes), 'node')} computed as in a, and the rest as in b."
        )
        notes += ["The size is an estimate from their weights."] * bool(trials.conversion.costs and trials.sizes[B])
    elif recipe and trials.can_run_recipe:
        wanted, found = trials.outcome(last.result, steps), trials.outcome(recipe, steps)
        if found.failure:
            notes.append(f"The code fails ({shortened(found.failure, 200)}). Save the remedy's model instead.")
        elif not trials.is_same_error(wanted.error, found.error):
            notes.append(
                f"The code gives another model, with an error of {found.error:.3g}: the tool cannot express this one, "
                "or b does not show all its settings. Save the remedy's model to get what was measured."
            )
    return notes


def _disabling(diagnosis: DiagnosisResult, trials: Trials, steps: Steps) -> MeasuredRemedy:
    subjects, passes = diagnosis.subjects, diagnosis.passes
    runtime = without(subjects.runtimes[B], passes)
    error = subjects.samples.error(subjects.outputs_of_b(steps, runtime=runtime))
    before = _figures_of_b(diagnosis, trials, subjects.runtimes[B], steps)
    after = Figures(error, before.size, trials.seconds(diagnosis.b, runtime, steps))
    actions = [AppliedAction(f"disable {listed(passes)}", [], after.size, error)]
    remedy = MeasuredRemedy(before, after, actions, disable=passes, code=code.session(diagnosis.b, runtime))
    return _with_names_fixed(diagnosis, remedy)


def _with_names_fixed(diagnosis: DiagnosisResult, remedy: MeasuredRemedy) -> MeasuredRemedy:
    """Every error is measured with the ports uncrossed, so a remedy's model must have them so."""
    if diagnosis.error_by_name is None:
        return remedy
    model = remedy.model or (None if remedy.actions else diagnosis.b)
    ports = diagnosis.subjects.ports
    model = repair_ports(PortMatcher(diagnosis.a, model).like(ports)).model if model and model.is_editable else None
    return replace(
        remedy,
        before=remedy.before._replace(error=diagnosis.error_by_name),
        after=remedy.after._replace(size=size_of(model)) if model else remedy.after,
        actions=[AppliedAction("give b a's names", [], remedy.before.size, diagnosis.error), *remedy.actions],
        model=model,
        code=f"{remedy.code}\n# Then fix the names: gl.compare(a, b, inputs=inputs).fix().save(path)".strip(),
    )


def _figures_of_b(diagnosis: DiagnosisResult, trials: Trials, runtime: Runtime, steps: Steps) -> Figures:
    """b is timed again with each remedy, so that both times are of the same moment."""
    return Figures(diagnosis.error, trials.sizes[B], trials.seconds(diagnosis.b, runtime, steps))


def _require_valid(diagnosis: DiagnosisResult, nodes: object, error: object, size: object) -> None:
    label = diagnosis.b.network.label
    if nodes is not None and (isinstance(nodes, bool) or not isinstance(nodes, Integral) or int(nodes) < 0):
        raise GraphLensError(f"{label}: nodes is a whole number from 0 up, not {nodes!r}.")
    if error is not None and not (isinstance(error, Real) and float(error) >= 0):
        raise GraphLensError(f"{label}: error is a number from 0 up, not {error!r}.")
    if size is not None and (isinstance(size, bool) or not (isinstance(size, Real) and 1 <= float(size) < math.inf)):
        raise GraphLensError(f"{label}: size is a number of bytes, such as 60_000_000, not {size!r}.")
