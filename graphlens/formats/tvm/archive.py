"""Reading and writing tar archives in memory. Nothing is extracted, so a member's name never becomes a path."""

from __future__ import annotations

import io
import lzma
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from ...errors import GraphLensError
from ...files.content import Content
from ..source import Source

MAX_BYTES = 8 << 30
MAX_MEMBERS = 100_000
_CHUNK = 16 << 20


def is_archive(source: Source) -> bool:
    """Whether the source starts like a tar archive, or like a compressed file that may hold one."""
    return source.head[257:262] == b"ustar" or source.head.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ"))


def has_member(content: Content, wanted: re.Pattern[str]) -> bool:
    """Whether the content is a tar archive with such a file, as far as it can be read."""
    with suppress(ValueError, EOFError, OSError), _opened(content) as archive:
        return any(_files(archive, content.label, wanted))
    return False


def read_members(content: Content, wanted: re.Pattern[str]) -> dict[str, Content]:
    """The archive's regular files whose names match, by name. Raises ValueError if the archive is damaged."""
    members = {}
    with _opened(content) as archive:
        for name, member in _files(archive, content.label, wanted):
            data = archive.extractfile(member)
            assert data
            # In chunks, or the size in the header would decide the allocation.
            members[name] = Content(b"".join(iter(partial(data.read, _CHUNK), b"")), f"{content.label}/{name}")
    return members


@contextmanager
def _opened(content: Content) -> Iterator[tarfile.TarFile]:
    try:
        with content.open() as stream, tarfile.open(fileobj=stream) as archive:
            yield archive
    except (tarfile.TarError, zlib.error, lzma.LZMAError) as error:
        raise ValueError(f"it is not a whole tar archive ({str(error).splitlines()[0]})") from error


def _files(archive: tarfile.TarFile, label: str, wanted: re.Pattern[str]) -> Iterator[tuple[str, tarfile.TarInfo]]:
    total = 0
    for count, member in enumerate(archive):
        total += member.size
        if total > MAX_BYTES or count >= MAX_MEMBERS:
            raise GraphLensError(
                f"{label}: unpacks to more than {MAX_BYTES >> 30} GiB or {MAX_MEMBERS:,} files. "
                "Unpack it, and load the model inside."
            )
        name = member.name.removeprefix("./")
        if member.isreg() and not member.issparse() and wanted.fullmatch(name):
            yield name, member


def archived(members: Mapping[str, Iterable[bytes]]) -> bytes:
    """Returns an uncompressed tar archive of these files."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, chunks in members.items():
            member, data = tarfile.TarInfo(name), b"".join(chunks)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
