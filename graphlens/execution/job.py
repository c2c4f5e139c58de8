"""What a backend's worker module is handed for one run. Like every worker, this needs only numpy and Python 3.8.

A worker module has a function `run(program, options, job)`, which reports each tensor that the program is to keep.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Callable, Iterable, TypeVar, cast

from ..values.tensor_file import FILE_NAME, TensorFile, TensorLocation
from .protocol import Candidate, Computed, Failed, Identified, Note, Report, Skipped, Task, TensorId, Unavailable

if TYPE_CHECKING:
    from ..graph.types import Value

T = TypeVar("T")
P = TypeVar("P")
O = TypeVar("O")  # noqa: E741


class Refusal(Exception):
    """The runtime will not run this model at all. The message is for the user."""


class Job:
    """The inputs of one run, and the way to report its results. The current directory is the run's own folder."""

    def __init__(self, task: Task, send: Callable[[Report], None], cache: dict[str, object]) -> None:
        self.task, self.send, self._cache = task, send, cache
        self.file = TensorFile(os.path.join(task.folder, FILE_NAME), task.disk)

    @property
    def seed(self) -> int:
        """The run's seed as a positive 31-bit number, since C++ generators take 0 for 1."""
        return self.task.seed % (2**31 - 2) + 1

    def reporting_to(self, send: Callable[[Report], None]) -> Job:
        """The same job with another receiver, so that reports can be checked before the kernel gets them."""
        return Job(self.task, send, self._cache)

    def kept(self, name: str, make: Callable[[], T]) -> T:
        """What `make` gave in an earlier run of this program, or else gives now. It must hold no state of a run."""
        if name not in self._cache:
            self._cache[name] = make()
        return cast(T, self._cache[name])

    def feed(self, tensor: TensorId) -> Value:
        return self.file.read(self.task.feeds[tensor])

    def value(self, tensor: TensorId, value: Value, dtype: str | None = None, context: str = "") -> None:
        self.stored(tensor, self.file.write(value, dtype), context)

    def stored(self, tensor: TensorId, location: TensorLocation, context: str = "") -> None:
        """Report a value that is in the tensor file already."""
        self.send(Computed(tensor, location, context))

    def unavailable(self, tensor: TensorId, reason: str) -> None:
        self.send(Unavailable(tensor, reason))

    def skipped(self, graph: int, reason: str) -> None:
        self.send(Skipped(graph, reason))

    def failed(self, node: int, message: str) -> None:
        self.send(Failed(node, message))

    def note(self, text: str, tensor: TensorId | None = None) -> None:
        self.send(Note(text, tensor))

    def identify(self, runtime: str) -> None:
        self.send(Identified(runtime))


WorkerFunction = Callable[[P, O, Job], T]
"""Takes a program, the runtime's options and the job, and returns an answer."""


def seed_is_ignored(runtime: str) -> str:
    """The note for a run whose random operators cannot be seeded."""
    return f"The seed does not reach the model's random operators on {runtime}, so another run may give other values."


def try_each(candidates: Iterable[Candidate], load: Callable[[Candidate], object]) -> list[str | None]:
    """The message, on one line, of whatever `load` raises for each candidate. It is None where nothing is raised."""
    messages: list[str | None] = []
    for candidate in candidates:
        try:
            load(candidate)
            messages.append(None)
        except (Refusal, MemoryError):  # These say nothing about the model.
            raise
        except Exception as error:
            message = " ".join(str(error).split()) or type(error).__name__
            if isinstance(candidate, str):  # Messages are shared, so they name no local folder.
                for folder in map(os.path.dirname, (candidate, os.path.realpath(candidate))):
                    message = message.replace(folder.rstrip(os.sep) + os.sep, "") if folder != os.sep else message
            messages.append(message)
    return messages
