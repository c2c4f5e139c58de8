"""Keeping workers warm between runs, so that a runtime is imported and a model prepared only once."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..files.content import Content
from .process import WorkerProcess

IDLE_SECONDS = 60.0
MAX_IDLE = 4
PROGRAMS_PER_WORKER = 2


class KeptProgram(NamedTuple):
    """A program that a worker holds from an earlier run, and the files that it reads."""

    slot: int
    files: frozenset[Content]


class Worker:
    def __init__(self, module: str, python: str | None) -> None:
        self.process = WorkerProcess(module, python)
        self.programs: dict[Hashable, KeptProgram] = {}
        """By what they were prepared for, the least recently used first."""
        self._seen: set[int] = set()

    def free_slot(self, purpose: Hashable, *, is_large: bool) -> int:
        """A slot for another program. If all are taken, the least recently used one is given up.

        Each program holds a copy of its weights, so a large one replaces all the others. If it has been here before,
        programs are taking turns, and loading them at each turn would cost too much.
        """
        if is_large and hash(purpose) not in self._seen:
            self._seen.add(hash(purpose))
            self.programs.clear()
        if len(self.programs) == PROGRAMS_PER_WORKER:
            del self.programs[next(iter(self.programs))]
        return min(set(range(PROGRAMS_PER_WORKER)) - {program.slot for program in self.programs.values()})


class WorkerPool:
    """The workers of one model, or of several variants of one. They end when the pool is dropped."""

    def __init__(self) -> None:
        self._token = token = object()
        weakref.finalize(self, _end_all, token)

    @contextmanager
    def worker(self, module: str, python: str | None, memory: int) -> Iterator[Worker]:
        """A worker for the caller alone. It is ended if the block raises, since it may be in the middle of a run."""
        kind = self._token, module, python, memory  # A runtime can set its memory limit only once in a process.
        idle = next((idle for idle in list(_idle) if idle.kind == kind and _claim(idle)), None)
        if idle and not idle.worker.process.is_alive:
            idle.worker.process.close()
            idle = None
        worker = idle.worker if idle else Worker(module, python)
        try:
            yield worker
        except BaseException:
            worker.process.close()
            raise
        _rest(_Idle(kind, worker))


class _Idle:
    def __init__(self, kind: tuple[object, ...], worker: Worker) -> None:
        self.kind, self.worker = kind, worker
        self.timer = threading.Timer(IDLE_SECONDS, _end, [self])
        self.timer.daemon = True


_idle: list[_Idle] = []
"""The longest idle first. Whoever removes an entry owns its worker; that is atomic, so no lock is needed."""


def _rest(idle: _Idle) -> None:
    _idle.append(idle)
    idle.timer.start()
    for oldest in _idle[:-MAX_IDLE]:
        _end(oldest)


def _claim(idle: _Idle) -> bool:
    try:
        _idle.remove(idle)
    except ValueError:
        return False
    idle.timer.cancel()
    return True


def _end(idle: _Idle) -> None:
    if _claim(idle):
        idle.worker.process.close()


def _end_all(token: object) -> None:
    for idle in list(_idle):
        if idle.kind[0] is token:
            _end(idle)


SHARED_POOL = WorkerPool()
"""For the backends whose workers serve every model. They end when they have been idle, or with this process."""

if hasattr(os, "register_at_fork"):  # A forked child must not talk to its parent's workers.
    os.register_at_fork(after_in_child=_idle.clear)
