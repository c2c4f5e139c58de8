"""Asking a runtime whether it loads a model, without running it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .backend import A, Procedure
from .capture import Engine, HasNetwork, ask
from .pool import WorkerPool
from .protocol import Candidate


def refusals(
    document: HasNetwork, engine: Engine, pool: WorkerPool, candidates: Callable[[Path], Sequence[Candidate]]
) -> list[str | None]:
    """For each candidate, the runtime's message if it refuses to load it, or else None.

    `candidates` is given a temporary folder to write to. The backend must have a `try_loading`.
    """
    assert engine.backend.try_loading
    procedure = Procedure[HasNetwork, object, Sequence[Candidate], list[str | None]](
        lambda _, request: candidates(request.folder), engine.backend.try_loading
    )
    return ask(document, engine, pool, procedure)


@dataclass(frozen=True)
class Trials:
    """The `LoadTrials` of one model on one runtime."""

    document: HasNetwork
    engine: Engine
    pool: WorkerPool

    def load(self, candidates: Sequence[Candidate]) -> list[str | None]:
        distinct = list(dict.fromkeys(candidates))
        messages = dict(zip(distinct, refusals(self.document, self.engine, self.pool, lambda _: distinct), strict=True))
        return [messages[candidate] for candidate in candidates]

    def ask(self, procedure: Procedure[Any, Any, Any, A]) -> A:
        return ask(self.document, self.engine, self.pool, procedure)
