"""One live run, from the user's arguments to its stored values."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Generic, NamedTuple, Protocol, cast

from ..errors import Advice, GraphLensError
from ..graph.network import Network
from ..graph.records import TensorId, TensorLike
from ..graph.region import Region
from ..graph.text import printable
from ..graph.types import Value
from ..values.run import RunValues
from ..values.store import GIVE_INPUTS, LEFT_OUT, Store
from ..values.tensor_file import FILE_NAME, TensorLocation
from . import protocol
from .backend import A, Backend, Procedure, RunRequest
from .generation import generated_inputs
from .inputs import Inputs, given_inputs, given_overrides
from .job import seed_is_ignored
from .pool import SHARED_POOL, KeptProgram, Worker, WorkerPool
from .progress import Progress, progress_bar

DEFAULT_MEMORY = 1 << 30
DEFAULT_LOOP_DISK = 1 << 30

_KEEP_LESS = Advice.option(
    "only",
    "Try smaller inputs, keep fewer tensors with {}, or point TMPDIR at a larger disk.",
    "Choose smaller sizes under Inputs, or free some disk space.",
)


class HasNetwork(Protocol):
    @property
    def network(self) -> Network: ...


class Engine(NamedTuple):
    """A backend as the user set it up."""

    backend: Backend
    options: Any
    python: str | None
    settings: str
    """The options that are not the defaults, as screens show them."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class RunArguments:
    """The arguments of `Model.run` other than the runtime, which that method describes."""

    inputs: Inputs = None
    seed: int = 0
    dims: Mapping[str, int] | None = None
    only: Iterable[TensorLike] | TensorLike | None = None
    memory: float | None = None
    disk: float | None = None
    overrides: Mapping[Any, Any] | None = None
    generated: tuple[TensorId, ...] = ()
    """Those of `inputs` that an earlier run generated."""

    @classmethod
    def repeating(cls, run: RunValues) -> RunArguments:
        """The inputs, seed and overrides of an earlier run."""
        store = run.store
        overrides = {ref: run.value(ref) for ref in store.overridden}
        given = (ref for ref in run.network.input_positions if ref in store.values and ref not in overrides)
        return cls(
            {ref: run.value(ref) for ref in given}, store.seed, overrides=overrides, generated=tuple(store.generated)
        )

    def require_valid(self, label: str) -> None:
        for name, size in {"memory": self.memory, "disk": self.disk}.items():
            if size is not None and not (isinstance(size, Real) and 1 <= size < 1 << 62):
                raise GraphLensError(f"{label}: {name} is a number of bytes, such as 2**30, not {size!r}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise GraphLensError(f"{label}: seed is a whole number from 0 up, not {self.seed!r}.")
        if not isinstance(self.dims, Mapping | None):
            raise GraphLensError(f"{label}: dims is a dict of sizes by symbol, not {self.dims!r}.")
        if not isinstance(self.overrides, Mapping | None):
            raise GraphLensError(
                f"{label}: overrides is a dict of values by tensor, not {type(self.overrides).__name__}."
            )


class RuntimeRefused(GraphLensError):
    """The runtime would not run the model. `cause` is its own message."""

    def __init__(self, message: str, advice: Advice | None = None, cause: str = "") -> None:
        super().__init__(message, advice)
        self.cause = cause


class WorkerDied(GraphLensError):
    """A worker's process ended during a run. It may have been killed, so this says nothing about the model."""


def capture(
    document: HasNetwork, engine: Engine, pool: WorkerPool, arguments: RunArguments, progress: Progress | None = None
) -> Store:
    """Run a model once. `progress` is told how far the run is, and may raise to stop it."""
    return capture_with(engine.backend.run, document, engine, pool, arguments, progress)[0]


def capture_with(
    procedure: Procedure[Any, Any, Any, A],
    document: HasNetwork,
    engine: Engine,
    pool: WorkerPool,
    arguments: RunArguments,
    progress: Progress | None = None,
) -> tuple[Store, A]:
    """As `capture`, with another of the backend's procedures than its `run`. Gives its answer too."""
    network = document.network
    arguments.require_valid(network.label)
    if arguments.overrides and not engine.backend.takes_overrides:
        raise GraphLensError(f"{network.label}: {engine.backend.title} cannot override tensors.")
    wanted = network.refs() if arguments.only is None else network.names.resolve_all(arguments.only)
    given = given_inputs(network, arguments.inputs)
    overrides = given_overrides(network, arguments.overrides or {})
    overrides |= {ref: given.pop(ref) for ref in list(given) if ref not in network.input_positions}  # A state.
    generated = generated_inputs(network, given | overrides, arguments.seed, arguments.dims or {})
    with _new_store(network, engine) as store, nullcontext(progress) if progress else progress_bar() as report:
        store.generated, store.overridden = [*arguments.generated, *generated], list(overrides)
        if not engine.backend.takes_seed and any(network.op_info(node).random for node in network.nodes):
            store.notes.append(seed_is_ignored(engine.backend.title))
        feeds = {tensor: store.add(tensor, value) for tensor, value in sorted((given | generated | overrides).items())}
        keep = frozenset(t for t in wanted if t not in feeds and network.nodes[t[0]].kind != "constant")
        if arguments.only is not None:
            store.reasons = dict.fromkeys(set(network.refs()).difference(keep, feeds), LEFT_OUT)
        answer = _Exchange(procedure, document, engine, store, feeds, keep, arguments).perform(pool, report)
        store.notes += _why_incomplete(network, store, keep)
    return store, answer


def _why_incomplete(network: Network, store: Store, keep: frozenset[TensorId]) -> list[str]:
    """A note for a run that computed nothing, or that lacks an output although no node failed."""
    lacking = [tensor for tensor in network.output_positions if tensor in keep and tensor not in store.values]
    is_empty = bool(keep) and keep.isdisjoint(store.values)
    if not (is_empty or (lacking and not store.failures)):
        return []
    first = lacking[0] if lacking else min(keep)
    reason = f"{network.key(first)!r} has no value: {store.reason(network, first)}."
    return [f"Nothing was computed. {reason}" if is_empty else f"Output {reason}"]


def ask(
    document: HasNetwork,
    engine: Engine,
    pool: WorkerPool,
    procedure: Procedure[Any, Any, Any, A],
    progress: Progress | None = None,
) -> A:
    """The answer of a procedure that takes no inputs and computes no tensors."""
    with _new_store(document.network, engine) as store:
        answer = _Exchange(procedure, document, engine, store, {}, frozenset(), RunArguments()).perform(pool, progress)
    store.close()
    return answer


def replay(
    document: HasNetwork,
    engine: Engine,
    pool: WorkerPool,
    region: Region,
    feed: Mapping[TensorId, Value],
    progress: Progress | None = None,
) -> Store:
    """Run one region on the values in `feed`. The store holds what the region computed, and nothing that was fed.

    A tensor of a subgraph or a function is fed a list, with one value for each time that it is computed. A node that
    fails is in the store's `failures`, and the outputs that do not depend on it still have values.
    """
    network, backend = document.network, engine.backend
    is_inner = any(network.graph_of(tensor) is not network.main for tensor in (*region.inputs, *region.outputs))
    if not backend.runs_regions or (is_inner and not backend.runs_inner_regions):
        raise GraphLensError(f"{network.label}: {backend.title} cannot run this part of the model alone.")
    with _new_store(network, engine) as store:
        feeds = {tensor: store.file.write(feed[tensor]) for tensor in region.inputs}
        keep = frozenset(region.outputs)
        _Exchange(backend.run, document, engine, store, feeds, keep, RunArguments(), region).perform(pool, progress)
    return store


@contextmanager
def _new_store(network: Network, engine: Engine) -> Iterator[Store]:
    """A store for one run. It is deleted if the block raises."""
    try:
        with ExitStack() as on_error:
            store = Store()
            on_error.callback(store.close)
            store.notes = list(engine.notes)
            yield store
            store.drop_scratch()
            on_error.pop_all()
    except OSError as error:
        raise GraphLensError(
            f"{network.label}: the run could not start or store its values ({error}). "
            "If the disk is full, point TMPDIR at a larger one."
        ) from error


class _Exchange(Generic[A]):
    """One task for a worker, and its reports on their way into a store."""

    def __init__(
        self,
        procedure: Procedure[Any, Any, Any, A],
        document: HasNetwork,
        engine: Engine,
        store: Store,
        feeds: dict[TensorId, TensorLocation],
        keep: frozenset[TensorId],
        arguments: RunArguments,
        region: Region | None = None,
    ) -> None:
        self._document, self._engine, self._store, self._feeds, self._arguments = (
            document,
            engine,
            store,
            feeds,
            arguments,
        )
        self._procedure, self._label, self._title = procedure, document.network.label, engine.backend.title
        fed = frozenset(tensor for tensor in feeds if tensor in document.network.input_positions)
        memory = int(arguments.memory or DEFAULT_MEMORY)
        self._request = RunRequest(
            fed, frozenset(feeds) - fed, keep, memory, engine.options, store.folder, region=region
        )

    def perform(self, pool: WorkerPool, progress: Progress | None) -> A:
        """Have a worker run the request, fill the store and return the answer. Raises unless it finishes."""
        engine, request, values = self._engine, self._request, self._store.values
        before, report = len(values), progress or (lambda done, total: None)
        pool = SHARED_POOL if engine.backend.shares_workers else pool
        with pool.worker(engine.backend.worker, engine.python, request.memory) as worker:
            ending = self._converse(worker, lambda: report(len(values) - before, len(request.keep)))
        # Outside the block, as a worker that refuses a model can still be used.
        return cast(A, self._answer(ending))

    def _converse(self, worker: Worker, tick: Callable[[], None]) -> protocol.Ending:
        request, arguments, feeds, program = self._request, self._arguments, self._feeds, None
        tensors = request.fed, request.overridden, request.keep
        purpose = self._document.network.identity, tensors, request.region is None, repr(request.options)
        is_run = self._procedure == self._engine.backend.run  # Only those are repeated, and worth a slot.
        if kept := worker.programs.pop(purpose, None) if is_run else None:
            request.lent.update(kept.files)
        else:
            program = self._procedure.prepare(self._document, request)
            is_large = sum(content.size for content in request.lent) > request.memory // 2
            kept = (
                KeptProgram(worker.free_slot(purpose, is_large=is_large), frozenset(request.lent)) if is_run else None
            )
        # A program may rely on files that it put in the run's folder, and those are deleted after the run.
        is_reusable = all(path.name == FILE_NAME for path in request.folder.iterdir())
        disk = int(arguments.disk or shutil.disk_usage(request.folder).free // 2)
        loop_disk = disk // 2 if arguments.disk else min(DEFAULT_LOOP_DISK, disk // 2)
        task = protocol.Task(
            self._procedure.function,
            kept.slot if kept else None,
            [other.slot for other in worker.programs.values()],
            program,
            request.options,
            feeds,
            int(arguments.seed),
            str(request.folder),
            disk,
            loop_disk,
        )
        self._verify_files()
        for message in worker.process.perform(task, tick):
            if isinstance(message, protocol.NotInstalled):
                raise GraphLensError(
                    f"{self._label}: running it needs {self._title}, which {worker.process.interpreter} cannot import "
                    f"({message.message}).",
                    self._engine.backend.install,
                )
            if isinstance(message, protocol.ENDINGS):
                self._verify_files()
                if kept and is_reusable:
                    worker.programs[purpose] = kept
                return message
            self._receive(message)
        code, last_words = worker.process.last_words()
        raise WorkerDied(
            f"{self._label}: the {self._title} worker stopped early (exit code {code}).\n{last_words}\n"
            "Memory or disk may have run out.",
            _KEEP_LESS,
        )

    def _answer(self, ending: protocol.Ending) -> object:
        match ending:
            case protocol.Finished(answer):
                return answer
            case protocol.Refused(message):
                message, generated = printable(message).rstrip("."), self._store.generated
                problem = f"{self._label}: {self._title} cannot run it: {message}."
                raise RuntimeRefused(
                    problem + " The inputs were generated." * bool(generated),
                    GIVE_INPUTS if generated else None,
                    message,
                )
            case protocol.DiskLimitReached(limit):
                raise GraphLensError(f"{self._label}: its values take more than {limit:,} bytes of disk.", _KEEP_LESS)
            case protocol.DiskFull(message):
                raise OSError(message)
        raise AssertionError(ending)

    def _receive(self, report: protocol.Report) -> None:
        store = self._store
        match report:
            case protocol.Computed(tensor, location, context):
                store.register(tensor, location, context)
            case protocol.Unavailable(tensor, reason):
                store.reasons.setdefault(tensor, self._without_paths(reason))
            case protocol.Skipped(graph, reason):
                store.skipped.setdefault(graph, self._without_paths(reason))
            case protocol.Failed(node, message):
                store.failures.setdefault(node, self._without_paths(message))
            case protocol.Note(text, None):
                store.notes += [text] * (text not in store.notes)
            case protocol.Note(text, tensor) if tensor:
                store.tensor_notes[tensor] = text
            case protocol.Identified(runtime):
                store.runtime = runtime + (f" ({self._engine.settings})" if self._engine.settings else "")

    def _verify_files(self) -> None:
        for content in self._request.lent:
            content.verify()

    def _without_paths(self, text: str) -> str:
        """Runtimes name the files that they read. A run is saved and shared, so it keeps only their last part."""
        for path in (self._label, *(str(content.path) for content in self._request.lent if content.path)):
            text = text.replace(path, os.path.basename(path))
        return text.replace(f"{self._request.folder}{os.sep}", "")
