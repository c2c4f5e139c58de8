"""The bytes of a file as they were at load time, read on demand."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ..errors import GraphLensError
from .paths import expanded, resolved

_HELD_IN_MEMORY = 4 << 20
_CHUNK = 16 << 20
_LFS_POINTER = b"version https://git-lfs"


class Content:
    """Bytes in memory, or in a file that is checked for changes around every read.

    The file is never mapped or held open: people export over their model while the notebook runs,
    and reading a mapping of a shortened file kills the process.
    """

    def __init__(self, origin: Path | bytes, label: str, *, hold_small: bool = True) -> None:
        self.label = label
        self.path = None if isinstance(origin, bytes) else resolved(origin)
        self._data = origin if isinstance(origin, bytes) else None
        if self._data is not None:
            self.size = len(self._data)
            return
        self._stamp = self._current_stamp()
        self.size = self._stamp[0]
        if hold_small and self.size <= _HELD_IN_MEMORY:
            self._data = self.read()

    @classmethod
    def of_file(cls, path: str | os.PathLike[str]) -> Content:
        """The content of a file that a user named. Messages call it by the path as given."""
        return cls(expanded(path), os.fspath(path))

    @property
    def is_in_memory(self) -> bool:
        return self._data is not None

    @property
    def is_lfs_pointer(self) -> bool:
        """Whether this is the stand-in that Git leaves for a large file that was not fetched."""
        return self.read(0, min(len(_LFS_POINTER), self.size)) == _LFS_POINTER

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A stream over the bytes. Raises GraphLensError if the file changes before or while it is read."""
        if self._data is not None:
            yield io.BytesIO(self._data)
            return
        assert self.path
        self.verify()
        try:
            stream = self.path.open("rb")
        except OSError as error:
            raise GraphLensError(f"{self.label}: cannot be read ({error.strerror}).") from error
        with stream:
            try:
                yield stream
            finally:
                self.verify()

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        length = self.size - offset if length is None else length
        self.require(offset, length)
        with self.open() as stream:
            stream.seek(offset)
            return stream.read(length)

    def chunks(self) -> Iterator[bytes]:
        return Span(self, 0, self.size).chunks()

    def require(self, offset: int, length: int) -> None:
        """Refuse a range outside the file, before anything is allocated for it."""
        if offset < 0 or length < 0 or offset + length > self.size:
            raise GraphLensError(
                f"{self.label}: truncated or damaged: it has {self.size:,} bytes, but data is expected up to "
                f"byte {offset + length:,}. Copy or download it again."
            )

    def on_disk(self, folder: Path) -> Path:
        """A file with these bytes for a worker to read: the original, or else a copy in `folder`."""
        if self._data is None:
            assert self.path
            self.verify()
            return self.path
        copy = folder / f"content-{id(self)}"
        if not copy.exists():
            copy.write_bytes(self._data)
        return copy

    def verify(self) -> None:
        """Raise GraphLensError if the bytes are not in memory and the file has changed since it was loaded."""
        if self._data is None and self._current_stamp() != self._stamp:
            raise GraphLensError(f"{self.label}: the file has changed since it was loaded. Load it again.")

    def _current_stamp(self) -> tuple[int, ...]:
        assert self.path
        try:
            status = self.path.stat()
        except OSError as error:
            raise GraphLensError(f"{self.label}: cannot be read ({error.strerror}). Check the path.") from error
        if not stat.S_ISREG(status.st_mode):
            raise GraphLensError(f"{self.label}: is not a regular file. Give the path of a file.")
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


class Span(NamedTuple):
    """A range of bytes in some content."""

    content: Content
    offset: int
    length: int

    def read(self) -> bytes:
        return self.content.read(self.offset, self.length)

    def writable(self) -> np.ndarray:
        """The bytes in a buffer of the caller's own, with no second copy on the way."""
        self.content.require(self.offset, self.length)
        data = np.empty(self.length, np.uint8)  # Unlike a bytearray, it gets huge pages and is not zeroed.
        with self.content.open() as stream:
            stream.seek(self.offset)
            stream.readinto(data)  # type: ignore[attr-defined]
        return data

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.length, _CHUNK):
            yield self.content.read(self.offset + start, min(_CHUNK, self.length - start))
