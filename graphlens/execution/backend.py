"""What a runtime provides. Nothing outside a backend's folder knows more about it than this."""

from __future__ import annotations

import importlib.metadata
import importlib.util
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from ..errors import Advice
from ..files.content import Content
from ..graph.records import TensorId
from ..graph.region import Region
from .protocol import Candidate, Profile

D = TypeVar("D")
"""A document of one of a backend's formats."""
O = TypeVar("O")  # noqa: E741
"""A backend's options."""
P = TypeVar("P")
"""A program: what the kernel hands to a worker, in picklable records."""
A = TypeVar("A")
"""The answer that a worker's function returns."""


@dataclass(frozen=True)
class RunRequest(Generic[O]):
    """What a program is prepared for. Runs that differ only in their values and seed share a program."""

    fed: frozenset[TensorId]
    """The inputs that get a value."""
    overridden: frozenset[TensorId]
    """The other tensors of the main graph whose readers get a given value."""
    keep: frozenset[TensorId]
    """The tensors to report. Constants and those that are given are never among them."""
    memory: int
    options: O
    """An instance of the backend's `options` class, or None if it has none."""
    folder: Path
    """The run's folder, which is the worker's current directory."""
    lent: set[Content] = field(default_factory=set)
    region: Region | None = None
    """Set if only this region is to run. `keep` is then its outputs, and may share tensors with `overridden`."""

    def lend(self, content: Content) -> str:
        """A path at which the worker can read `content`. The run fails if the file changes meanwhile."""
        self.lent.add(content)
        return str(content.on_disk(self.folder))


@dataclass(frozen=True)
class Procedure(Generic[D, O, P, A]):
    """Something that a worker can do. The kernel calls `prepare`, and the worker's `function` takes the result."""

    prepare: Callable[[D, RunRequest[O]], P]
    function: str
    """A `job.WorkerFunction[P, O, A]`, as `module:name`. The kernel must not import it, as that loads the runtime."""


class NodeRefusal(NamedTuple):
    """A node that a runtime will not load, even by itself."""

    node: int
    reason: str
    advice: str = ""
    cause: int | None = None
    """Another node that it is due to, such as the cast that brings in a dtype."""


class LoadTrials(Protocol):
    """The experiments with which a backend finds the nodes that its runtime refuses."""

    def load(self, candidates: Sequence[Candidate]) -> list[str | None]:
        """The runtime's message for each candidate that it refuses, and None for each that it loads."""

    def ask(self, procedure: Procedure[Any, Any, Any, A]) -> A: ...


@dataclass(frozen=True)
class Backend(Generic[D, O, P]):
    """A runtime, and how to drive it. The kernel calls `prepare`; the `worker` module runs what that returns."""

    name: str
    title: str
    formats: tuple[str, ...]
    prepare: Callable[[D, RunRequest[O]], P]
    """From a document of one of its formats to a program: a picklable description of the work, in typed records."""
    worker: str
    """The module whose `run(program, options, job)` drives the runtime. See execution/job.py."""
    package: str
    """What the worker imports."""
    install: Advice | str
    """What to tell a user who lacks it."""
    options: type[O] | None = None
    """A frozen dataclass whose fields are the options of `gl.Runtime`, with their types and defaults."""
    path_options: tuple[str, ...] = ()
    """The options that list files."""
    takes_overrides: bool = False
    takes_seed: bool = False
    """Whether its worker seeds the random operators. If not, a run of a model that has some says so."""
    runs_regions: bool = False
    """Whether it can run a `RunRequest.region`, with the kernels that those nodes get in the whole model."""
    runs_inner_regions: bool = False
    """Whether such a region may lie in a subgraph or a function."""
    shares_workers: bool = False
    """Whether all models use the same workers. For a runtime that is slow to import and keeps no state."""
    own_defaults: Mapping[str, object] = field(default_factory=dict)
    """The options that a user's own program gets without asking, where a run's defaults are more cautious."""
    presets: tuple[tuple[str, dict[str, object]], ...] = ()
    """The settings that a menu offers beside the defaults, each with its label."""
    as_default: str = ""
    """If it can stand in for a format's first runtime: what a run notes when that one is not installed."""
    profiler: Procedure[D, O, P, Profile] | None = None
    """Times the nodes."""
    optimizer_passes: Procedure[D, O, P, dict[str, bool]] | None = None
    """Lists the passes that the option `disable` takes, each with whether it may have changed the model."""
    try_loading: str | None = None
    """The worker's function, as `module:name`, that says why the runtime refuses each of some `protocol.Candidate`s."""
    refused_nodes: Callable[[D, LoadTrials], Iterable[NodeRefusal]] = lambda *_: ()
    """Finds the nodes to blame in a model that the runtime will not load."""

    @property
    def run(self) -> Procedure[D, O, P, None]:
        return Procedure(self.prepare, f"{self.worker}:run")

    @property
    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    @property
    def version(self) -> str | None:
        """Of whichever distribution provides the package here, such as onnxruntime-gpu."""
        if not self.is_installed:
            return None
        distributions = importlib.metadata.packages_distributions().get(self.package)
        return importlib.metadata.version(distributions[0]) if distributions else "unknown"
