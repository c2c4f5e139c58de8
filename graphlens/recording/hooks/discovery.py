"""Finding the model behind a session that was made before the recording, where the runtime does not keep its path."""

from __future__ import annotations

import gc
import inspect
import os
from pathlib import Path
from typing import Any

import psutil


def open_files() -> list[str]:
    """The files that this process has open or mapped, as runtimes keep those with weights."""
    process = psutil.Process()
    paths = [file.path for file in process.open_files()]
    if psutil.WINDOWS:  # There a mapping can outlive its file's handle.
        paths += [region.path for region in process.memory_maps()]
    return list(dict.fromkeys(paths))


def nearby_files(*suffixes: str) -> list[str]:
    """The files with these endings that a variable of the running code names, or that lie in the current folder."""
    values: list[Any] = list(Path.cwd().iterdir()) if os.access(".", os.R_OK) else []
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        values += [*frame.f_locals.values(), *frame.f_globals.values()]
    paths = (os.fspath(value) for value in values if issubclass(type(value), str | Path))
    return sorted({os.path.abspath(path) for path in paths if path.endswith(suffixes) and os.path.isfile(path)})


def live_objects(kind: type) -> list[Any]:
    """The program's models of this class, or none if reading their weights could kill the process.

    That happens where a file was written again, and is now shorter than the part of it that is mapped.
    """
    for region in psutil.Process().memory_maps(grouped=False) if psutil.LINUX else ():
        is_weights = region.path.endswith((".bin", ".data", "_data")) and os.path.isfile(region.path)
        if is_weights and region.size >= os.path.getsize(region.path) + os.sysconf("SC_PAGE_SIZE"):
            return []
    return [each for each in gc.get_objects() if type(each) is kind]
