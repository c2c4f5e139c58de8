"""Temporary files and folders that are deleted however this process ends."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

from . import cleaner


class ScratchFolder:
    """A new folder under TMPDIR. It is deleted by `close`, when this object is dropped, or when the process ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="graphlens-")).resolve()
        remove_at_exit(self.path)
        self.close = weakref.finalize(self, _close, self.path, os.getpid())


def remove_at_exit(temporary: Path) -> None:
    """Have a temporary file or folder removed when this process ends, even if it is killed. The path is absolute."""
    _tell_cleaner(temporary, is_in_use=True)


def remove_now(temporary: Path) -> None:
    """Remove a path that was given to `remove_at_exit`."""
    cleaner.remove(temporary)
    _tell_cleaner(temporary, is_in_use=False)


def _close(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares its parent's folders.
        with suppress(OSError):  # It stays on the cleaner's list.
            remove_now(path)


def _tell_cleaner(path: Path, *, is_in_use: bool) -> None:
    with suppress(OSError):
        os.write(_cleaner(), json.dumps([str(path), is_in_use]).encode() + b"\n")


@cache
def _cleaner() -> int:
    """The pipe to the cleaner's process."""
    theirs, ours = os.pipe()
    silent = subprocess.DEVNULL
    command = [sys.executable, "-I", "-S", cleaner.__file__]
    process = subprocess.Popen(command, stdin=theirs, stdout=silent, stderr=silent, start_new_session=True)
    os.close(theirs)
    if hasattr(os, "fork"):
        process.wait()
    return ours
