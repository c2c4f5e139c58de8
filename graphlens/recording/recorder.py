"""Taking down calls while a program runs. Whatever goes wrong in here becomes a note, and the program goes on."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from ..errors import GraphLensError
from ..formats.source import Source
from ..graph.text import counted, shortened
from ..graph.types import Value
from .calls import CallLog, Entry, Session
from .patches import Patches

T = TypeVar("T")

_OWN_FOLDER = str(Path(__file__).parents[1]) + os.sep
_LIBRARIES = (os.path.dirname(os.__file__) + os.sep, "<frozen")
_is_paused = ContextVar("is_paused", default=False)


class Request(NamedTuple):
    """What a call starts from. See `Call` for the fields; `session` is what `Recorder.session` gave."""

    session: int
    inputs: Mapping[str, Value]
    state: Mapping[str, Value] = {}
    arguments: bytes | None = None


class Started(NamedTuple):
    number: int
    at: float


class Recorder:
    """Writes to `log` what the hooks report. They pass functions, which it calls only while it is recording."""

    def __init__(self, limit: int | None) -> None:
        self.log, self.patches = CallLog(), Patches()
        self.on_close = ExitStack()
        self._limit, self._process, self._is_stopped = limit, os.getpid(), False
        self._lock = threading.RLock()
        self._sessions: dict[Hashable, int] = {}

    def close(self) -> None:
        self._is_stopped = True
        self.patches.undo()
        self.on_close.close()

    def session(self, key: Hashable, describe: Callable[[], Session]) -> int:
        """The number of the session with this key. Only a new one is described."""
        if key not in self._sessions:
            self.log.sessions.append(describe())
            self._sessions[key] = len(self.log.sessions) - 1
        return self._sessions[key]

    def record(
        self, request: Callable[[], Request], perform: Callable[[], T], outputs: Callable[[T], Mapping[str, Value]]
    ) -> T:
        """Make a call, keep it, and return or raise what it does."""
        started = self.begin(request)
        result = self.attempt(started, perform)
        self.finish(started, lambda: outputs(result))
        return result

    def begin(self, request: Callable[[], Request]) -> Started | None:
        """Copy what a call starts from. None if the call is not kept."""
        if self._is_stopped or _is_paused.get() or os.getpid() != self._process:  # A forked child shares the files.
            return None
        with self.guarded("A call was left out"):
            if len(self.log) == self._limit:
                self._stop(f"Recording stopped at its limit of {counted(len(self.log), 'call')}.")
                return None
            session, inputs, state, arguments = request()
            stored = self.log.write(inputs), self.log.write(state)
            entry = Entry(session, *stored, {}, arguments, None, _caller(), "Its end was not recorded.")
            return Started(self.log.begin(entry), time.perf_counter())
        return None

    def attempt(self, started: Started | None, perform: Callable[[], T]) -> T:
        """Do a part of a call. If that raises, the call ends with the error."""
        try:
            return perform()
        except BaseException as error:
            self.finish(started, error=f"{type(error).__name__}: {error}".removesuffix(": "))
            raise

    def finish(
        self,
        started: Started | None,
        outputs: Callable[[], Mapping[str, Value]] = dict,
        error: str | None = None,
        seconds: float | None = None,
    ) -> None:
        if started and os.getpid() == self._process:
            seconds = seconds or time.perf_counter() - started.at
            with self.guarded("A call's outputs were left out"):
                self.log.finish(started.number, outputs(), seconds, error)

    @contextmanager
    def guarded(self, loss: str) -> Iterator[None]:
        """Hold the lock, and turn an error into a note that begins with `loss`."""
        with self._lock:
            try:
                yield
            except OSError as error:
                cause = error.strerror or "it has taken half of the free space"
                self._stop(f"Recording stopped, as the disk is full ({cause}). Point TMPDIR at a larger one.")
            except Exception as error:  # Values are whatever the program passes.
                self.note(f"{loss}, as it cannot be copied ({shortened(f'{type(error).__name__}: {error}', 200)}).")

    def note(self, text: str) -> None:
        if text not in self.log.notes and len(self.log.notes) < 20:
            self.log.notes.append(text)

    def _stop(self, note: str) -> None:
        self._is_stopped = True
        self.log.notes += [note] * (note not in self.log.notes)


@contextmanager
def paused() -> Iterator[None]:
    """For the calls that graphlens itself makes, as when it traces a module."""
    token = _is_paused.set(True)
    try:
        yield
    finally:
        _is_paused.reset(token)


def readable(readers: Mapping[str, Callable[[], Value]]) -> dict[str, Value]:
    """The values that can be read. A call that is about to fail may have inputs that cannot."""
    values = {}
    for name, read in readers.items():
        with suppress(TypeError, ValueError, RuntimeError):
            values[name] = read()
    return values


def source_of(given: Any, **options: Any) -> Source | None:
    """A model's path or bytes as they are now, or None if the file has gone."""
    try:
        return Source(given, **options) if given else None
    except GraphLensError:
        return None


def version_of(path: str) -> Hashable:
    """A key for a file that changes when it is written again."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _caller() -> str:
    """The nearest line of the user's own code or, if there is none, of any outside graphlens. It names no folder."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001 (documented, and far quicker than `inspect`)
    nearest = None
    while frame:
        if not (file := frame.f_code.co_filename).startswith(_OWN_FOLDER):
            if not (file.startswith(_LIBRARIES) or "site-packages" in file or "dist-packages" in file):
                return _place(frame)
            nearest = nearest or frame
        frame = frame.f_back
    return _place(nearest) if nearest else ""


def _place(frame: FrameType) -> str:
    file = frame.f_code.co_filename
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(file)
    return f"{cell[1] if cell else os.path.basename(file)}:{frame.f_lineno}"
