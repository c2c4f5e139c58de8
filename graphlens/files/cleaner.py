"""Removing temporary files and folders, also after the process that made them was killed.

No exit handler runs after SIGTERM, SIGKILL or a crash, so this file is also run as a second process, which waits for
the first one's end of a pipe to close. It may import only the standard library.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

# The entries of a staging folder, in which `atomic.py` replaces several files at once.
OLD, NEW = "old", "new"
"""Folders with the files that are replaced, and with those that replace them."""
PENDING, CURRENT = "pending", "current"
"""Renaming the first to the second commits the replacement."""


def remove(temporary: Path) -> None:
    """Delete a temporary file or folder. If a replacement was staged in it, first finish that or roll it back."""
    if not os.path.isdir(temporary):
        if os.path.lexists(temporary):
            temporary.unlink()
        return
    if os.path.lexists(temporary / PENDING):
        _restore(temporary, OLD)
    elif os.path.lexists(temporary / CURRENT):
        _restore(temporary, NEW)
    for marker in (CURRENT, PENDING):  # In this order, since CURRENT alone means committed.
        (temporary / marker).unlink(missing_ok=True)
    shutil.rmtree(temporary)


def link_target(staging: Path, name: str) -> str:
    """Where a destination leads while it is being replaced."""
    return os.path.join(staging.name, CURRENT, name)


def is_redirected(path: Path, staging: Path) -> bool:
    return path.is_symlink() and os.readlink(path) == link_target(staging, path.name)


def _restore(staging: Path, version: str) -> None:
    """Move one version's files to their destinations. A file that someone has put there since is left alone."""
    for name in sorted({path.name for path in staging.glob("*/*")}):
        kept, path = staging / version / name, staging.parent / name
        is_link = is_redirected(path, staging)
        if os.path.lexists(kept) and (is_link or not os.path.lexists(path)):
            kept.replace(path)
        elif is_link:
            path.unlink()


def main() -> None:
    """Read `[path, is_in_use]` lines until the input ends, then remove the paths that were still in use."""
    if hasattr(os, "fork") and os.fork():  # Jupyter kills a kernel together with its descendants.
        os._exit(0)
    paths = set[str]()
    for path, is_in_use in map(json.loads, sys.stdin):
        paths = paths | {path} if is_in_use else paths - {path}
    for delay in (0, 0.5) if paths else ():  # The second pass catches a worker's last write.
        time.sleep(delay)
        for path in paths:
            with suppress(OSError):
                remove(Path(path))


if __name__ == "__main__":
    main()
