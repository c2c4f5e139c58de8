"""Writing files whole or not at all."""

from __future__ import annotations

import filecmp
import os
import secrets
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import Advice, GraphLensError
from . import cleaner
from .cleaner import CURRENT, NEW, OLD, PENDING
from .paths import expanded, resolved
from .scratch import remove_at_exit, remove_now

Data = Iterable[bytes] | Callable[[BinaryIO], None]
"""The chunks of a file, or a function that writes them to a stream."""

Files = Mapping[Path, Data]
"""The files to write into one folder, by destination. The main file comes last, after those that it refers to."""


class PathTaken(GraphLensError):
    """A file was not written, because one of that name exists."""


def destination(path: str | os.PathLike[str]) -> Path:
    """The path to write to, for a name that a user gave."""
    return expanded(path)


def require_free(*paths: Path, overwrite: bool) -> None:
    """Raise GraphLensError unless each path can name a new file or, with `overwrite`, an existing one."""
    for path in paths:
        if os.path.isdir(path):
            raise GraphLensError(f"{path}: is a folder. Give the name of a file.")
        if not os.path.isdir(path.parent):
            raise GraphLensError(f"{path}: cannot be written, as there is no folder {path.parent}. Create it first.")
    if not overwrite and (taken := list(filter(os.path.lexists, paths))):
        first, *others = taken
        also = f", and so {'do' if others[1:] else 'does'} {' and '.join(p.name for p in others)}" if others else ""
        advice = Advice(
            "Choose another name, or pass overwrite=True.",
            "Choose another name, or pass --overwrite.",
            f"Choose another name, or replace {'them' if others else 'it'}.",
        )
        raise PathTaken(f"{first}: exists already{also}.", advice)


def write_files(files: Files, *, overwrite: bool, verify: Callable[[Path], None] | None = None) -> None:
    """Write a draft of every file, then put all the drafts in place at once.

    After an error, an interrupt or a kill, the destinations hold all the old files or all the new ones.
    `verify` is called with the draft of the main file before anything is replaced, and may raise to prevent that.
    A file keeps the permissions of the one that it replaces, and a new one takes those of the main file.
    A symbolic link is replaced, so its target, which other links may share, stays as it is.
    """
    *others, main = files
    path = main
    try:
        with _temporary_beside(main) as temporary:
            require_free(main, *others, overwrite=overwrite)
            # A single draft lies beside its destination, where it finds the existing files that it refers to.
            drafts = {path: temporary / NEW / path.name for path in files} if others else {main: temporary}
            if others:
                (temporary / NEW).mkdir(parents=True)
            for path, data in files.items():
                _write(drafts[path], data, like=path if os.path.isfile(path) else main)
            if verify:
                verify(drafts[main])
            # Unchanged weights stay, since loaded models and runtimes may be reading them.
            if changed := [other for other in others if not _is_copy(drafts[other], other)]:
                _commit(temporary, [main, *changed])
            else:
                drafts[main].replace(main)
    except OSError as error:
        raise GraphLensError(f"{path}: cannot be written ({error.strerror}). Try another place.") from error


def _is_copy(draft: Path, path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink() and filecmp.cmp(draft, path, shallow=False)


def _commit(staging: Path, paths: list[Path]) -> None:
    """Switch several destinations to their drafts with one rename. `cleaner.remove` then moves the drafts in.

    A rename replaces only one file. So each destination first becomes a link that leads to its old bytes through
    the link CURRENT, and then that one link is replaced. On a file system without links the old files are moved away
    instead, so that for a moment there is no model, but never a mixture of two.
    """
    (staging / OLD).mkdir()
    try:
        (staging / PENDING).symlink_to(NEW)
        (staging / CURRENT).symlink_to(OLD)
        for path in paths:
            _redirect(staging, path)
    except OSError:
        if not os.path.lexists(staging / PENDING):
            (staging / PENDING).touch()
        for path in paths:
            if os.path.lexists(path) and not cleaner.is_redirected(path, staging):
                (staging / OLD / path.name).unlink(missing_ok=True)  # Renaming onto a hard link would do nothing.
                path.replace(staging / OLD / path.name)
    (staging / PENDING).replace(staging / CURRENT)


def _redirect(staging: Path, path: Path) -> None:
    """Keep the file at `path`, if there is one, in OLD, and replace it with a link through CURRENT."""
    link = staging / "link"
    link.symlink_to(cleaner.link_target(staging, path.name))
    if path.is_symlink():
        (staging / OLD / path.name).symlink_to(resolved(path))
    elif path.exists():
        (staging / OLD / path.name).hardlink_to(path)
    link.replace(path)


@contextmanager
def _temporary_beside(main: Path) -> Iterator[Path]:
    """A free, hidden path beside `main`. What is put there is removed afterwards, even if this process is killed.

    If the cleaner is killed too, as with a whole container, the next write to `main` removes it.
    """
    folder, prefix = resolved(main.parent), f".graphlens-{zlib.crc32(os.fsencode(main.name)):08x}-"
    temporary = folder / f"{prefix}{secrets.token_hex(6)}.tmp"
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            # Every writer holds a shared lock, so whoever gets an exclusive one sees only abandoned drafts.
            with suppress(OSError):
                stack.callback(os.close, lock := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
                with suppress(OSError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    for left in folder.glob(f"{prefix}*.tmp"):
                        if left.lstat().st_uid == os.getuid() and not left.is_symlink():
                            cleaner.remove(left)
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        remove_at_exit(temporary)
        try:
            yield temporary
            remove_now(temporary)
        except BaseException:  # Not `finally`, so that a removal which is itself interrupted is taken up again.
            remove_now(temporary)
            raise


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
