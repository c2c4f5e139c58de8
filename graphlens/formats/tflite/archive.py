"""The zip archive of labels and vocabularies that TFLite's metadata tools append to a model.

Its offsets count from the start of the model file, and TFLite Support's Java reader takes them literally. So they
must follow when an edit moves the archive.
"""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Iterator
from typing import NamedTuple

from ...files.content import Content

_MEMBER, _END64, _LOCATOR64 = b"PK\1\2", b"PK\6\6", b"PK\6\7"
_MEMBER_SIZE, _LOCATOR64_SIZE = 46, 20
_IN_ZIP64 = 0xFFFFFFFF
"""In a 32-bit field, this says that the number is in a 64-bit field elsewhere."""


class Archive(NamedTuple):
    """The file offsets of an archive's first byte and of its central directory."""

    start: int
    directory: int


def find_archive(content: Content) -> Archive | None:
    """The archive at the end of the file, if there is one."""
    try:
        with content.open() as stream, zipfile.ZipFile(stream) as archive:
            starts = [member.header_offset for member in archive.infolist()]
            return Archive(min([*starts, archive.start_dir]), archive.start_dir)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return None


def shift_archive(data: bytearray, archive: Archive, distance: int) -> None:
    """Add `distance` to the offsets in `data`, the whole file, in which the archive has not moved yet.

    An archive that was merely concatenated counts from its own start, and is left as it is.
    """
    fields = [(code, at, struct.unpack_from(code, data, at)[0]) for code, at in _offset_fields(data, archive.directory)]
    offsets = [(code, at, offset) for code, at, offset in fields if offset != _IN_ZIP64]
    if min((offset for _, _, offset in offsets), default=None) == archive.start:
        for code, at, offset in offsets:
            struct.pack_into(code, data, at, offset + distance)


def _offset_fields(data: bytearray, at: int) -> Iterator[tuple[str, int]]:
    """The struct code and address of each offset, from the central directory at `at` to the end of the archive."""
    while data.startswith(_MEMBER, at):
        packed, size, name, extra, comment, offset = struct.unpack_from("<IIHHH8xI", data, at + 20)
        if offset == _IN_ZIP64:
            block = at + _MEMBER_SIZE + name
            while (header := struct.unpack_from("<HH", data, block))[0] != 1:
                block += 4 + header[1]
            yield "<Q", block + 4 + 8 * [packed, size].count(_IN_ZIP64)
        else:
            yield "<I", at + 42
        at += _MEMBER_SIZE + name + extra + comment
    if data.startswith(_END64, at):
        yield "<Q", at + 48
        at += 12 + struct.unpack_from("<Q", data, at + 4)[0]
    if data.startswith(_LOCATOR64, at):
        yield "<Q", at + 8
        at += _LOCATOR64_SIZE
    yield "<I", at + 16
