"""Timing the nodes of a model with a runtime's own profiler."""

from __future__ import annotations

import warnings
from dataclasses import replace

from ..errors import GraphLensError
from .capture import Engine, HasNetwork, RunArguments, capture_with
from .pool import WorkerPool
from .progress import Progress
from .protocol import Profile


def profile(
    document: HasNetwork, engine: Engine, pool: WorkerPool, arguments: RunArguments, progress: Progress | None = None
) -> Profile:
    """Profile a model. The types in the result include those of its inputs. Raises if the runtime has no profiler."""
    backend = engine.backend
    if backend.profiler is None:
        raise GraphLensError(
            f"{document.network.label}: graphlens cannot profile with {backend.title}. It can with onnxruntime."
        )
    store, timed = capture_with(backend.profiler, document, engine, pool, replace(arguments, only=[]), progress)
    try:
        for note in store.notes:
            warnings.warn(note, stacklevel=2)
        fed = {ref: values[0].location for ref, values in store.values.items() if "shape" in values[0].location}
        types = {ref: (location["dtype"], tuple(location["shape"])) for ref, location in fed.items()}
        return Profile(timed.seconds, timed.types | types, store.runtime, bool(store.generated))
    finally:
        store.close()
