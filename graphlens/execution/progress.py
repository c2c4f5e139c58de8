"""Showing how far a run has got."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[int, int], None]
"""Is told how many of how many tensors are done. It may raise to stop the run."""


@contextmanager
def progress_bar(task: str = "Running", unit: str = "tensors") -> Iterator[Progress]:
    """It appears once a run turns out to be long, and only where someone is watching."""
    from tqdm import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    with tqdm(desc=task, unit=f" {unit}", delay=3, leave=False, miniters=0, disable=not watched) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show
