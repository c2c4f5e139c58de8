"""The kernel's handle on one worker process."""

from __future__ import annotations

import os
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import Advice, GraphLensError
from ..graph.text import printable
from .protocol import ENDINGS, GREETING, Ending, Report, Task

# Loads this package by path. Putting its parent folder on sys.path would hand our site-packages to another Python.
_BOOTSTRAP = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util
spec = importlib.util.spec_from_file_location("graphlens", sys.argv[1])
sys.modules["graphlens"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from graphlens.execution.serve import main
main(sys.argv[2])
"""
_TICK_SECONDS = 0.1

_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}  # onnxruntime 1.32 collects usage statistics, in a file under TMPDIR.


class WorkerProcess:
    """A Python process that runs one backend's worker module, one task at a time."""

    def __init__(self, module: str, python: str | None) -> None:
        self.interpreter = _interpreter(python)
        # The kernel's own search path would shadow the packages of another environment.
        hidden = () if python is None else ("PYTHONPATH", "PYTHONHOME")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._process = subprocess.Popen(
            [self.interpreter, "-c", _BOOTSTRAP, str(Path(__file__).parent.parent / "__init__.py"), module],
            env=_NO_TELEMETRY | {name: value for name, value in os.environ.items() if name not in hidden},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._messages: queue.SimpleQueue[Report | Ending | None] = queue.SimpleQueue()
        self._has_ended = False
        threading.Thread(target=self._receive, daemon=True).start()

    @property
    def is_alive(self) -> bool:
        # `poll` also gives None while the receiving thread is reaping the process, so the flag is read after it.
        return self._process.poll() is None and not self._has_ended

    def perform(self, task: Task, tick: Callable[[], None]) -> Iterator[Report | Ending]:
        """The worker's messages, up to an ending or its death. `tick` is called often, and may raise to stop."""
        assert self._process.stdin
        with suppress(OSError):  # A worker that lacks its runtime has gone already, and left a message.
            pickle.dump(task, self._process.stdin, protocol=4)
            self._process.stdin.flush()
        while True:
            tick()
            try:
                message = self._messages.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                continue
            if message is None:
                return
            yield message
            if isinstance(message, ENDINGS):
                return

    def last_words(self) -> tuple[int, str]:
        """The exit code of a worker that has died, and the end of what it printed."""
        code = self._process.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 8192, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return code, "\n".join(map(printable, lines[-8:]))

    def close(self) -> None:
        assert self._process.stdin
        self._process.kill()
        self._process.wait()
        with suppress(OSError):  # Closing flushes what an interrupted `perform` had left to send.
            self._process.stdin.close()
        self._log.close()

    def _receive(self) -> None:
        assert self._process.stdout
        try:
            with self._process.stdout as stream, suppress(EOFError, pickle.UnpicklingError):
                if any(line.endswith(GREETING) for line in stream):
                    while True:
                        self._messages.put(pickle.load(stream))
        finally:
            self._has_ended = True
            self._process.kill()  # It is of no use once it cannot be heard.
            self._messages.put(None)


def _interpreter(python: str | None) -> str:
    if python is None:
        return sys.executable
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise GraphLensError(
            f"{python}: is not a program.", Advice.option("python", "Pass {} the path of an environment's interpreter.")
        )
    return os.path.abspath(found)  # Not resolved: a virtual environment is known by its symbolic link.
