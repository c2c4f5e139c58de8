"""Writing files whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from ..errors import GraphLensError

Files = Mapping[Path, Iterable[bytes] | Callable[[BinaryIO], None]]
"""By destination, the chunks to write or a function that writes them."""


def destination(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser()


def require_free(path: Path, *, overwrite: bool) -> None:
    if os.path.isdir(path):
        raise GraphLensError(f"{path}: is a folder. Give the name of a file.")
    if not os.path.isdir(path.parent):
        raise GraphLensError(f"{path}: cannot be written, as there is no folder {path.parent}. Create it first.")
    if not overwrite and os.path.lexists(path):
        raise GraphLensError(f"{path}: exists already. Choose another name, or pass overwrite=True.")


def write_files(files: Files, *, overwrite: bool) -> None:
    """Write all files under temporary names, then move them into place in the order given."""
    for path in files:
        require_free(path, overwrite=overwrite)
    drafts = {path: path.with_name(f".graphlens-{secrets.token_hex(6)}.tmp") for path in files}
    try:
        for path, chunks in files.items():
            with drafts[path].open("xb") as stream:
                if callable(chunks):
                    chunks(stream)
                else:
                    stream.writelines(chunks)
                stream.flush()
                os.fsync(stream.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise GraphLensError(f"{path}: cannot be written ({error.strerror}). Try another place.") from error
    finally:
        for draft in drafts.values():
            if os.path.exists(draft):
                draft.unlink()
