"""A worker's side of a run. Like every worker, this needs only numpy and Python 3.8.

A worker is a module with `work(job)`. It reads `job.brief` and reports each tensor by its (node, slot).
"""

from __future__ import annotations

import importlib
import json
import os
import pickle
import sys
import threading
import traceback
from typing import TYPE_CHECKING, Any, Sequence

if TYPE_CHECKING:
    from .spool import Record

BRIEF, EVENTS, VALUES = "brief.pickle", "events.jsonl", "values.bin"


class Refusal(Exception):
    """The runtime will not run this model at all. The message is for the user."""


class Job:
    def __init__(self) -> None:
        from .spool import Spool  # Here, so that `main` can report a missing numpy.

        with open(BRIEF, "rb") as stream:  # Written by the kernel into a folder that only this user can enter.
            self.brief: dict[str, Any] = pickle.load(stream)
        self.spool = Spool(VALUES)

    def value(self, ref: Sequence[int], value: Any, dtype: str | None = None, context: str = "") -> None:
        self.stored(ref, self.spool.write(value, dtype), context)

    def stored(self, ref: Sequence[int], record: Record, context: str = "") -> None:
        """Report a value that is in the spool. `context` tells its occurrences apart, like "iteration 2"."""
        _report("value", ref, record, context)

    def unavailable(self, ref: Sequence[int], reason: str) -> None:
        _report("unavailable", ref, reason)

    def skipped(self, graph: int, reason: str) -> None:
        """Give the reason for all tensors of a graph, and of those nested in it, that get no report of their own."""
        _report("skipped", graph, reason)

    def failed(self, node: int, message: str) -> None:
        _report("failed", node, message)

    def runtime(self, name: str) -> None:
        _report("runtime", name)


def _report(*event: Any) -> None:
    # Runtimes print to both standard streams, so events have a file of their own.
    with open(EVENTS, "a", encoding="utf-8") as stream:
        stream.write(json.dumps(event) + "\n")


def _exit_with_kernel() -> None:
    """The kernel holds the other end of standard input, which therefore closes if the kernel is killed."""
    while os.read(0, 1):
        pass
    os._exit(1)


def main(module: str) -> None:
    try:
        worker = importlib.import_module(module)
        os.read(0, 1)  # The import overlapped with the writing of the brief; a byte says that it is there.
        threading.Thread(target=_exit_with_kernel, daemon=True).start()
        worker.work(Job())
        _report("done")
    except ImportError as error:
        _report("missing", str(error))
    except Refusal as error:
        _report("refused", str(error))
    except Exception:
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(0)  # Runtimes can take long, or crash, in their exit handlers.
