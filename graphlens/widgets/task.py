"""Slow work that a tab starts, on a thread of its own, so that the explorer keeps answering."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

from ..execution.progress import Progress

T = TypeVar("T")


class _Cancelled(Exception):
    """Raised inside the progress callback, to abandon the work."""


class Task(Generic[T]):
    """Does `work` once it holds the lock `turn`, and stores the outcome inside `changing()`, which draws it."""

    def __init__(
        self, work: Callable[[Progress], T], turn: threading.Lock, changing: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self.result: T | None = None
        self.error: Exception | None = None
        self.is_done = self._is_cancelled = False
        self._turn, self._changing = turn, changing
        threading.Thread(target=self._do, args=[work], daemon=True).start()

    def cancel(self) -> None:
        """Have the work end at its next report, or not begin."""
        self._is_cancelled = True

    def _do(self, work: Callable[[Progress], T]) -> None:
        result, error = None, None
        try:
            with self._turn:
                self._report(0, 0)
                result = work(self._report)
        except Exception as raised:
            error = raised
        if not self._is_cancelled:
            with self._changing():
                self.result, self.error, self.is_done = result, error, True

    def _report(self, done: int, total: int) -> None:
        if self._is_cancelled:
            raise _Cancelled
