"""The kernel's side of a run: start a worker, follow its reports, and make sure that it ends."""

from __future__ import annotations

import json
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import GraphLensError
from ..graph.text import printable
from . import job
from .store import Store

# Loads this package by path. Putting its parent folder on sys.path would hand our site-packages to another Python.
_BOOTSTRAP = """
import importlib.util, sys
spec = importlib.util.spec_from_file_location("graphlens", sys.argv[1])
sys.modules["graphlens"] = package = importlib.util.module_from_spec(spec)
spec.loader.exec_module(package)
from graphlens.values.job import main
main(sys.argv[2])
"""
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Runtime:
    name: str
    worker: str
    """The module that drives it."""
    install: str
    """What to tell a user who lacks it."""


def run_worker(
    runtime: Runtime,
    brief: Callable[[], dict[str, Any]],
    store: Store,
    *,
    python: str | os.PathLike[str] | None,
    label: str,
    tick: Callable[[], None],
) -> None:
    """Fill `store` from a worker. `tick` is called while it works, and may raise to stop it."""
    folder = store.folder
    events, log = folder / job.EVENTS, folder / "worker.log"
    events.touch()
    package = Path(__file__).parent.parent / "__init__.py"
    command = [_interpreter(python), "-c", _BOOTSTRAP, str(package), runtime.worker]
    # The kernel's own search path would shadow the packages of another environment.
    hidden = () if python is None else ("PYTHONPATH", "PYTHONHOME")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    ending: dict[str, list[str]] = {}
    with (
        log.open("wb") as output,
        events.open("rb") as reports,
        subprocess.Popen(
            command, cwd=folder, env=environment, bufsize=0, stdin=subprocess.PIPE, stdout=output, stderr=output
        ) as worker,
    ):
        try:
            (folder / job.BRIEF).write_bytes(pickle.dumps(brief(), protocol=4))
            with suppress(OSError):  # A worker that lacks its runtime has gone already.
                assert worker.stdin
                worker.stdin.write(b"\n")
            for kind, *details in _follow(worker, reports, tick):
                if kind in ("done", "missing", "refused"):
                    ending[kind] = details
                else:
                    store.receive(kind, details)
        finally:
            worker.kill()
    if "missing" in ending:
        raise GraphLensError(
            f"{label}: running it needs {runtime.name}, which {command[0]} cannot import ({ending['missing'][0]}). "
            f"{runtime.install}"
        )
    if "refused" in ending:
        raise GraphLensError(f"{label}: {runtime.name} cannot run it: {printable(ending['refused'][0])}")
    if "done" not in ending:
        last_words = "\n".join(map(printable, log.read_text(errors="replace").strip().splitlines()[-8:]))
        raise GraphLensError(
            f"{label}: the {runtime.name} worker stopped early (exit code {worker.returncode}). If memory or disk ran "
            "out, try smaller inputs, keep fewer tensors with only=, or point TMPDIR at a larger disk."
            f"\n{last_words}"
        )


def _follow(worker: subprocess.Popen[bytes], reports: BinaryIO, tick: Callable[[], None]) -> Iterator[list[Any]]:
    """The worker's reports as they come, until it has ended. Its last line may still be half written."""
    unfinished = b""
    while worker.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            worker.wait(_POLL_SECONDS)
        *lines, unfinished = (unfinished + reports.read()).split(b"\n")
        yield from map(json.loads, lines)
        tick()


def _interpreter(python: str | os.PathLike[str] | None) -> str:
    if python is None:
        return sys.executable
    found = shutil.which(os.path.expanduser(python))
    if found is None:
        raise GraphLensError(f"{python}: is not a program. Pass python= the path of an environment's interpreter.")
    return os.path.abspath(found)  # Not resolved: a virtual environment is known by its symbolic link.
