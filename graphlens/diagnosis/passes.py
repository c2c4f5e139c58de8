"""The fewest of onnxruntime's optimiser passes whose removal cures a fault."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache

from ..backends.onnxruntime.options import PassesOnly
from ..backends.runtime import Runtime, engine_for, with_options
from ..execution.capture import RunArguments, RuntimeRefused, capture
from ..model import LoadedModel
from .samples import Feed, Steps
from .search import fewest


def without(runtime: Runtime, passes: Iterable[str]) -> Runtime:
    return with_options(runtime, disable=[*runtime.options["disable"], *passes])


def curing_passes(
    model: LoadedModel, runtime: Runtime, feed: Feed, is_right: Callable[[Runtime], bool], steps: Steps
) -> list[str]:
    """Empty if the runtime has no passes to disable, or is wrong without any of them too."""
    if runtime.name != "onnxruntime" or runtime.options["optimize"] == "none":
        return []
    cures = cache(lambda passes: is_right(without(runtime, sorted(passes))))
    passes = _traced(model, runtime, feed, steps)
    acting = [name for name, acts in passes.items() if acts]
    # Where a pass is off, one that had nothing to do can step in and make the same mistake.
    candidates = next((names for names in (acting, list(passes)) if cures(frozenset(names))), [])
    found = fewest(candidates, lambda names: cures(frozenset(names)))
    if len(found) > 1:
        alone = (name for name in acting if "RuleBased" not in name and cures(frozenset([name])))
        return next(([name] for name in alone), found)
    return found


def _traced(model: LoadedModel, runtime: Runtime, feed: Feed, steps: Steps) -> dict[str, bool]:
    """The passes, and whether each may have acted. None are known if one kills the process."""
    engine = engine_for(model.format, model.network.label, runtime)._replace(options=PassesOnly(**runtime.options))
    try:
        return capture(model.document, engine, model.workers, RunArguments(feed, only=[]), steps.poll).answer
    except RuntimeRefused:
        return {}
