"""Turning the paths that users give into paths to work with.

pathlib's `expanduser` and `resolve` raise RuntimeError for a name like `~model.onnx` and for a loop of links. These
functions leave such a path as it is, so that opening it gives the ordinary error.
"""

from __future__ import annotations

import os
from pathlib import Path

from ..errors import GraphLensError


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path with a leading `~` or `~user` replaced by that home folder, if there is one."""
    if "\0" in (text := os.fspath(path)):
        raise GraphLensError(f"{text!r}: cannot be a path, since it holds a NUL character. Check the path.")
    return Path(os.path.expanduser(text))


def resolved(path: Path) -> Path:
    """The absolute path, with symbolic links followed as far as they lead."""
    return Path(os.path.realpath(path))
