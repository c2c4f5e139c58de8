"""The main loop of a worker process: it runs one task after another, until the kernel closes its standard input."""

from __future__ import annotations

import errno
import importlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import BinaryIO, Callable

from .protocol import GREETING, DiskFull, DiskLimitReached, Ending, Finished, NotInstalled, Refused, Report, Task


def main(module: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The kernel decides what an interrupt ends.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Runtimes print to both standard streams.
    # On Windows, loading a library that looks at standard input waits for any pending read of it, so the pipe moves.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    channel.write(GREETING)

    def send(message: Report | Ending) -> None:
        channel.write(pickle.dumps(message, protocol=4))
        channel.flush()

    try:
        importlib.import_module(module)
        _serve(requests, send)
    except ImportError as error:
        send(NotInstalled(str(error)))
    except Exception:
        traceback.print_exc()
    sys.stderr.flush()
    os._exit(1)  # Runtimes can take long, or crash, in their exit handlers.


def _serve(requests: BinaryIO, send: Callable[[Report | Ending], None]) -> None:
    # Imported here, so that `main` can report a missing numpy.
    from ..values.tensor_file import FileTooLarge
    from .job import Job, Refusal, WorkerFunction

    tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, tasks), daemon=True).start()
    slots: dict[int | None, tuple[object, dict[str, object]]] = {}
    while True:
        task = tasks.get()
        slots = {slot: kept for slot, kept in slots.items() if slot == task.slot or slot in task.other_slots}
        if task.program is not None:
            slots[task.slot] = task.program, {}
        program, cache = slots.pop(None) if task.slot is None else slots[task.slot]
        module, _, name = task.function.partition(":")
        run: WorkerFunction[object, object, object] = getattr(importlib.import_module(module), name)
        os.chdir(task.folder)
        try:
            ending: Ending = Finished(run(program, task.options, Job(task, send, cache)))
        except Refusal as error:
            ending = Refused(str(error))
        except FileTooLarge:
            ending = DiskLimitReached(task.disk)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            ending = DiskFull(str(error))
        os.chdir(os.pardir)  # Windows cannot delete a folder that a process is in.
        send(ending)


def _receive(requests: BinaryIO, tasks: queue.SimpleQueue[Task]) -> None:
    """The kernel holds the other end of the pipe, so that ends the worker even if the kernel is killed."""
    try:
        while True:
            tasks.put(pickle.load(requests))
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(1)
