"""Showing how far a run has got."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from html import escape
from typing import Any

Progress = Callable[[int, int], None]
"""Is told how many of how many tensors are done. It may raise to stop the run."""

_DELAY, _INTERVAL = 3.0, 0.3


def progress_bar(task: str = "Running", unit: str = "tensors") -> AbstractContextManager[Progress]:
    """It appears once a run turns out to be long, and only where someone is watching."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _in_notebook(task, unit) if hasattr(shell, "kernel") else _in_terminal(task, unit)


@contextmanager
def _in_terminal(task: str, unit: str) -> Iterator[Progress]:
    from tqdm import tqdm

    watched = sys.stderr is not None and sys.stderr.isatty()
    with tqdm(desc=task, unit=f" {unit}", delay=_DELAY, leave=False, miniters=0, disable=not watched) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


@contextmanager
def _in_notebook(task: str, unit: str) -> Iterator[Progress]:
    """Plain HTML that is emptied at the end. Standard error would leave a red strip, and a widget a dead reference."""
    from IPython.display import display

    handle: Any = None
    due = time.monotonic() + _DELAY

    def show(done: int, total: int) -> None:
        nonlocal handle, due
        if time.monotonic() < due:
            return
        due = time.monotonic() + _INTERVAL
        bar = f'<progress value="{done}" max="{total}"></progress> {done:,} of {total:,} {escape(unit)}'
        content = {"text/html": f"{escape(task)} {bar if total else '<progress></progress>'}"}
        if handle:
            handle.update(content, raw=True)
        else:
            handle = display(content, raw=True, display_id=True)

    try:
        yield show
    finally:
        if handle:
            handle.update({"text/html": ""}, raw=True)
