"""Running the model from a button, while the kernel stays free for clicks and cells."""

from __future__ import annotations

import threading
from collections.abc import Callable

from ..api.run import Run
from ..execution.progress import Progress


class _Stopped(Exception):
    """Raised inside the progress callback, to abandon a run."""


class BackgroundRun:
    """A run on a thread of its own. Start it with `thread.start()`. The callbacks are called on that thread."""

    def __init__(
        self,
        work: Callable[[Progress], Run],
        on_progress: Callable[[], None],
        on_end: Callable[[Run | Exception | None], None],
    ) -> None:
        """`on_end` gets the run, the error that prevented it, or None if it was stopped."""
        self.percent = 0
        self._stopping = False
        self._on_progress = on_progress
        self.thread = threading.Thread(target=lambda: on_end(self._outcome(work)), daemon=True)

    def stop(self) -> None:
        """Ask the run to end. It does so at its next progress report."""
        self._stopping = True

    def _outcome(self, work: Callable[[Progress], Run]) -> Run | Exception | None:
        try:
            return work(self._report)
        except _Stopped:
            return None
        except Exception as error:
            return error

    def _report(self, done: int, total: int) -> None:
        if self._stopping:
            raise _Stopped
        if (percent := 100 * done // max(total, 1)) != self.percent:
            self.percent = percent
            self._on_progress()
