"""Keeping a run's values through a repair of its model."""

from __future__ import annotations

import copy
from collections.abc import Callable

from ..graph.records import TensorId
from .run import RunValues
from .store import Store


def carried_over(run: RunValues, successor: Callable[[TensorId], TensorId | None]) -> Store:
    """Return the store for the repaired model. It shares the run's file, so nothing is copied.

    `successor` gives the new id of each tensor whose value still holds, and None for the others.
    """
    old, store = run.store, copy.copy(run.store)
    kept = {ref: new for ref in run.network.refs() if (new := successor(ref))}
    nodes = {ref[0]: new[0] for ref, new in kept.items()}
    store.values = {kept[ref]: occurrences for ref, occurrences in old.values.items() if ref in kept}
    store.timeline = [(kept[ref], number) for ref, number in old.timeline if ref in kept]
    store.generated = [kept[ref] for ref in old.generated if ref in kept]
    store.overridden = [kept[ref] for ref in old.overridden if ref in kept]
    store.tensor_notes = {kept[ref]: note for ref, note in old.tensor_notes.items() if ref in kept}
    store.failures = {nodes[node]: message for node, message in old.failures.items() if node in nodes}
    store.reasons = {new: run.reason(ref) for ref, new in kept.items() if ref in old.reasons or not run.has(ref)}
    store.skipped = {}
    store.otherwise = "the repair added or changed it, and the model has not been run since"
    return store
