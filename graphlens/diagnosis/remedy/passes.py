"""The fewest of an optimiser's passes whose removal fixes a model."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ...backends.runtime import Runtime, with_options
from ...comparison.regions.cuts import B
from ...execution.capture import RuntimeRefused, WorkerDied
from ...values.distance import ROUNDING
from ..samples import Steps
from ..search import fewest
from ..subjects import Subjects


def without(runtime: Runtime, passes: Iterable[str]) -> Runtime:
    return with_options(runtime, disable=[*runtime.options["disable"], *passes])


def passes_to_disable(subjects: Subjects, worst: float, steps: Steps) -> list[str]:
    """Empty unless b's runtime optimises, and b's `worst` relative error falls tenfold without any of its passes."""
    runtime = subjects.runtimes[B]
    try:
        passes = subjects.models[B].optimizer_passes(runtime, steps.poll) if subjects.is_optimised else {}
    except (RuntimeRefused, WorkerDied):
        return []

    @cache
    def error_without(names: frozenset[str]) -> float:
        steps.advance()
        outputs = subjects.outputs_of_b(steps, runtime=without(runtime, sorted(names)))
        return max(each.rel_l2 for each in subjects.samples.measured(outputs)[1])

    if not passes or not (least := error_without(frozenset(passes))) < worst / 10:
        return []

    def fixes(names: list[str]) -> bool:
        return error_without(frozenset(names)) <= max(ROUNDING, 2 * least)

    acting = [name for name, acts in passes.items() if acts]
    # Where a pass is off, one that had nothing to do can step in and make the same mistake.
    found = fewest(acting if fixes(acting) else list(passes), fixes)
    alone = (name for name in acting if len(found) > 1 and "RuleBased" not in name and fixes([name]))
    return next(([name] for name in alone), found)
