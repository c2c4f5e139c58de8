"""Temporary folders that are deleted however this process ends."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

# No exit handler runs after SIGTERM, SIGKILL or a crash, so a second process waits for this one's end of a pipe to
# close. It leaves this process's family, which Jupyter kills as a whole. The second pass catches a worker's last write.
_CLEANER = """
import json, os, shutil, sys, time
if hasattr(os, "fork") and os.fork():
    os._exit(0)
folders = set()
for line in sys.stdin:
    folders ^= {json.loads(line)}
for delay in (0, 0.5) if folders else ():
    time.sleep(delay)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
"""


class ScratchFolder:
    """A new folder under TMPDIR. It is deleted by `close`, when this object is dropped, or when the process ends."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="graphlens-")).resolve()
        _toggle(self.path)
        self.close = weakref.finalize(self, _delete, self.path, os.getpid())


def _delete(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child shares its parent's folders.
        shutil.rmtree(path, ignore_errors=True)
        _toggle(path)


def _toggle(path: Path) -> None:
    """Put a folder on the cleaner's list, or take it off again."""
    with suppress(OSError):
        os.write(_cleaner(), json.dumps(str(path)).encode() + b"\n")


@cache
def _cleaner() -> int:
    """The pipe to the cleaner."""
    theirs, ours = os.pipe()
    silent = subprocess.DEVNULL
    command = [sys.executable, "-I", "-S", "-c", _CLEANER]
    process = subprocess.Popen(command, stdin=theirs, stdout=silent, stderr=silent, start_new_session=True)
    os.close(theirs)
    if hasattr(os, "fork"):
        process.wait()
    return ours
