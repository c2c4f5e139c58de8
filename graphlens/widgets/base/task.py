"""Slow work on a thread of its own, so that the explorer keeps answering. All of the explorer's threads start here."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Generic, TypeVar

from ...execution.progress import Progress

T = TypeVar("T")


class _Cancelled(Exception):
    """Raised inside the progress callback, to abandon the work."""


class Task(Generic[T]):
    """Calls `work` with a progress callback, on a new thread.

    `percent`, `is_done` and the outcome (`result` or `error`) change only inside `changing()`, which draws them.
    `then` is called there with the finished task, unless that was cancelled. Tasks that share a lock as their `turn`
    work one at a time.
    """

    def __init__(
        self,
        work: Callable[[Progress], T],
        changing: Callable[[], AbstractContextManager[None]],
        *,
        then: Callable[[Task[T]], None] | None = None,
        turn: AbstractContextManager[Any] | None = None,
    ) -> None:
        self.result: T | None = None
        self.error: Exception | None = None
        self.percent = 0
        self.is_done = self._is_cancelled = False
        self._changing = changing
        threading.Thread(target=self._do, args=[work, then, turn or nullcontext()], daemon=True).start()

    def cancel(self) -> None:
        """Have the work end at its next report, or not begin. Its outcome is dropped."""
        self._is_cancelled = True

    def _do(
        self, work: Callable[[Progress], T], then: Callable[[Task[T]], None] | None, turn: AbstractContextManager[Any]
    ) -> None:
        result, error = None, None
        try:
            with turn:
                self._report(0, 0)
                result = work(self._report)
        except Exception as raised:
            error = raised
        with self._changing():
            self.is_done = True
            if not self._is_cancelled:
                self.result, self.error = result, error
                if then:
                    then(self)

    def _report(self, done: int, total: int) -> None:
        if self._is_cancelled:
            raise _Cancelled
        if (percent := 100 * done // max(total, 1)) != self.percent:
            with self._changing():
                self.percent = percent
