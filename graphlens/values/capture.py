"""One live run, from the user's arguments to its stored values."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Protocol

from ..errors import GraphLensError
from ..files.content import Content
from ..graph.network import Network
from ..graph.records import Ref, TensorLike
from .inputs import Inputs, generated_inputs, given_inputs
from .process import Runtime, run_worker
from .progress import Progress, progress_bar
from .spool import Record
from .store import LEFT_OUT, Store

DEFAULT_MEMORY = 1 << 30


@dataclass
class Request:
    """What a format needs to brief a worker."""

    folder: Path
    """The worker's current directory, for private copies of the model."""
    feeds: dict[Ref, Record]
    keep: set[Ref]
    """The tensors to report. Inputs and constants are never among them."""
    memory: int
    seed: int
    lent: set[Content] = field(default_factory=set)

    def lend(self, content: Content) -> str:
        """A path at which the worker can read `content`. The run fails if the file changes meanwhile."""
        self.lent.add(content)
        return str(content.on_disk(self.folder))


class Runnable(Protocol):
    network: Network
    runtime: Runtime

    def brief(self, request: Request) -> dict[str, Any]:
        """Instructions for the runtime's worker, in plain Python types."""


def capture(
    model: Runnable,
    inputs: Inputs,
    *,
    python: str | os.PathLike[str] | None = None,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    only: Iterable[TensorLike] | TensorLike | None = None,
    memory: float | None = None,
    progress: Progress | None = None,
) -> Store:
    network = model.network
    if memory is not None and not (isinstance(memory, Real) and 1 <= memory < 1 << 62):
        raise GraphLensError(f"{network.label}: memory is a number of bytes, such as 2**30, not {memory!r}.")
    if not isinstance(seed, Integral) or seed < 0:
        raise GraphLensError(f"{network.label}: seed is a whole number from 0 up, not {seed!r}.")
    if not isinstance(dims, Mapping | None):
        raise GraphLensError(f"{network.label}: dims is a dict of sizes by symbol, not {dims!r}.")
    wanted = network.refs() if only is None else network.names.resolve_all(only)
    given = given_inputs(network, inputs)
    generated = generated_inputs(network, given, seed, dims or {})
    store = Store()
    store.generated = list(generated)
    try:
        feeds = {ref: store.add(ref, value) for ref, value in sorted((given | generated).items())}
        keep = {ref for ref in wanted if ref not in feeds and network.nodes[ref[0]].kind != "constant"}
        if only is not None:
            store.reasons = dict.fromkeys(set(network.refs()) - keep - set(feeds), LEFT_OUT)
        request = Request(store.folder, feeds, keep, int(memory or DEFAULT_MEMORY), int(seed))
        with nullcontext(progress) if progress else progress_bar() as report:
            run_worker(
                model.runtime,
                lambda: model.brief(request),
                store,
                python=python,
                label=network.label,
                tick=lambda: report(len(store.values) - len(feeds), len(keep)),
            )
        for content in request.lent:
            content.verify()
        store.drop_scratch()
    except BaseException as error:
        store.close()
        if isinstance(error, OSError):
            raise GraphLensError(
                f"{network.label}: the run could not start or store its values ({error}). "
                "If the disk is full, point TMPDIR at a larger one."
            ) from error
        raise
    return store
