"""Writing files whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import Advice, GraphLensError
from .paths import expanded

Data = Iterable[bytes] | Callable[[BinaryIO], None]
"""The chunks of a file, or a function that writes them to a stream."""

Files = Mapping[Path, Data]
"""The files to write into one folder, by destination. The main file comes last, after those that it refers to."""


class PathTaken(GraphLensError):
    """A file was not written, because one of that name exists."""


def destination(path: str | os.PathLike[str]) -> Path:
    """The path to write to, for a name that a user gave."""
    return expanded(path)


def require_free(path: Path, *, overwrite: bool) -> None:
    """Raise GraphLensError unless `path` can name a new file or, with `overwrite`, an existing one."""
    if os.path.isdir(path):
        raise GraphLensError(f"{path}: is a folder. Give the name of a file.")
    if not os.path.isdir(path.parent):
        raise GraphLensError(f"{path}: cannot be written, as there is no folder {path.parent}. Create it first.")
    if not overwrite and os.path.lexists(path):
        advice = Advice(
            "Choose another name, or pass overwrite=True.",
            "Choose another name, or pass --overwrite.",
            "Choose another name, or replace it.",
        )
        raise PathTaken(f"{path}: exists already.", advice)


def write_files(files: Files, *, overwrite: bool, verify: Callable[[Path], None] | None = None) -> None:
    """Write a draft of every file, then move the drafts into place in the order given.

    `verify` is called with the draft of the main file before anything is moved, and may raise to leave the folder as
    it was. A file keeps the permissions of the one that it replaces, and a new one takes those of the main file.
    A symbolic link is replaced, so its target, which other links may share, stays as it is.
    """
    for path in files:
        require_free(path, overwrite=overwrite)
    main = path = list(files)[-1]
    try:
        with _drafts(list(files)) as drafts:
            for path, data in files.items():
                _write(drafts[path], data, like=path if os.path.isfile(path) else main)
            if verify:
                verify(drafts[main])
            for path, draft in drafts.items():
                draft.replace(path)
    except OSError as error:
        raise GraphLensError(f"{path}: cannot be written ({error.strerror}). Try another place.") from error


@contextmanager
def _drafts(paths: list[Path]) -> Iterator[dict[Path, Path]]:
    """A temporary place for each file, from which it finds the files that it refers to.

    A single file lies beside its destination, among the files that are there already. Several files lie in a folder
    of their own, under their final names.
    """
    temporary = paths[-1].with_name(f".graphlens-{secrets.token_hex(6)}.tmp")
    try:
        if len(paths) == 1:
            yield {paths[0]: temporary}
        else:
            temporary.mkdir()
            yield {path: temporary / path.name for path in paths}
    finally:
        if os.path.isdir(temporary):
            shutil.rmtree(temporary)
        elif os.path.exists(temporary):
            temporary.unlink()


def _write(draft: Path, data: Data, like: Path) -> None:
    with draft.open("xb") as stream:
        if os.path.isfile(like):
            _copy_permissions(like.stat(), draft)  # While it is empty, so that private data is never open to others.
        if callable(data):
            data(stream)
        else:
            stream.writelines(data)
        stream.flush()
        os.fsync(stream.fileno())


def _copy_permissions(original: os.stat_result, draft: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(OSError):  # Only a member may give a file to a group.
            os.chown(draft, -1, original.st_gid)
    with suppress(OSError):  # Some file systems have no modes.
        draft.chmod(stat.S_IMODE(original.st_mode) & 0o777)
