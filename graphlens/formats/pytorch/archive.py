"""A .pt2 archive: a zip with the program as JSON and each weight's raw bytes. Its pickles are never opened."""

from __future__ import annotations

import math
import re
import shutil
import struct
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from ...errors import Advice, GraphLensError
from ...files.content import Content, Span
from ...files.scratch import ScratchFolder
from ...graph.text import listed
from ...graph.types import numpy_dtype
from . import schema
from .calls import Layout, Weight

_FIRST_MEMBER = re.compile(
    rb"PK\x03\x04.{26}[^/\0]*/(data/(weights|constants|aotinductor)/|models/|archive_)", re.DOTALL
)
_PROGRAM = re.compile(r"models/([^/]+)\.json")
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ZIP_FAULTS = (zipfile.BadZipFile, NotImplementedError, OverflowError)
_MOST_EXPANDED = 1 << 28

LOAD_THE_MODULE = "Build the module, load its weights, and pass it to gl.load(module, inputs=[...])"
_OTHER_ARCHIVES = {
    "constants.pkl": "is a TorchScript file, which holds code. Export the nn.Module that it was made from with "
    "torch.export.save, or pass that to gl.load(module, inputs=[...])",
    "data.pkl": f"is a PyTorch checkpoint: a pickle with weights, but no graph. {LOAD_THE_MODULE}",
    "serialized_exported_program.json": "was saved by torch 2.7 or older. Export it again with torch 2.9 or later",
}


def is_archive(content: Content, head: bytes) -> bool:
    """torch's own first member also marks a truncated file. A file that was zipped again may start with any."""
    if _FIRST_MEMBER.match(head):
        return True
    with suppress(ValueError):
        return head.startswith(b"PK") and _root(_members(content)) is not None
    return False


def describe_other_archive(content: Content) -> str | None:
    """Says what another of torch's zip files is and what to try, as the end of a sentence about it."""
    with suppress(ValueError):
        names = {member.rpartition("/")[2] for member in _members(content) if member.count("/") <= 1}
        return next((text for name, text in _OTHER_ARCHIVES.items() if name in names), None)
    return None


class Archive:
    """One program of an archive, and where its weights lie. Damage raises ValueError.

    `scratch` is the temporary folder that holds the file, if one does. It lives as long as the archive.
    Weights that the file lacks are taken from `base`.
    """

    def __init__(
        self,
        content: Content,
        signature: str | None = None,
        scratch: ScratchFolder | None = None,
        base: Archive | None = None,
    ) -> None:
        members, self._scratch, self._base = _members(content), scratch, base
        if any(member.compress_type != zipfile.ZIP_STORED for member in members.values()):
            self._scratch = ScratchFolder()
            members = _members(content := _unpacked(content, self._scratch.path / "model.pt2"))
        root = _root(members)
        root = next(iter(members), "").partition("/")[0] + "/" if root is None else root
        self.content = content
        self.contents: list[Content] = [content, *(base.contents if base else ())]
        self._members = {name.removeprefix(root): member for name, member in members.items() if name.startswith(root)}
        name = self._program_name(signature)
        text = self._span(f"models/{name}.json").read()
        version = msgspec.json.decode(text, type=schema.Versioned).schema_version
        if version.major != schema.MAJOR_VERSION:
            raise GraphLensError(
                f"{content.label}: has version {version.major} of torch's export schema, and graphlens reads version "
                f"{schema.MAJOR_VERSION}. Export it to ONNX, or with torch 2.9 or later."
            )
        if "byteorder" in self._members and self._span("byteorder").read() != b"little":
            raise ValueError("its weights are not little-endian")
        self.program = msgspec.json.decode(text, type=schema.Program)
        self._payloads: dict[str, tuple[str, schema.Payload]] = {}
        for kind in ("weights", "constants"):
            if (config := f"data/{kind}/{name}_{kind}_config.json") in self._members:
                payloads = msgspec.json.decode(self._span(config).read(), type=schema.Payloads).config
                self._payloads |= {key: (f"data/{kind}/{each.path_name}", each) for key, each in payloads.items()}

    def weight(self, name: str) -> Weight:
        """Where a parameter, buffer or constant lies. Raises ValueError if it cannot be read."""
        if name not in self._payloads and self._base:
            weight = self._base.weight(name)
            return weight._replace(archive=weight.archive + 1)
        if name not in self._payloads:
            raise ValueError("the archive does not list it as raw bytes")
        path, payload = self._payloads[name]
        if payload.use_pickle or (meta := payload.tensor_meta) is None:
            raise ValueError("it is stored as a pickle, which graphlens does not open")
        if meta.dtype not in schema.DTYPES:
            raise ValueError(f"numpy lacks torch's scalar type {meta.dtype}")
        dtype, span = schema.DTYPES[meta.dtype], self._span(path)
        shape, strides, (start,) = map(_numbers, (meta.sizes, meta.strides, [meta.storage_offset]))
        last = start + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if 0 not in shape and (last + 1) * numpy_dtype(dtype).itemsize > span.length:
            raise ValueError(f"{span.length} bytes do not hold {dtype} {list(shape)}")
        if math.prod(shape) > max(span.length, _MOST_EXPANDED):
            raise ValueError(f"{span.length} bytes are expanded to {list(shape)}")
        return Weight(dtype, shape, strides, start, span.offset, span.length)

    def array(self, weight: Weight) -> np.ndarray:
        dtype = numpy_dtype(weight.dtype)
        if 0 in weight.shape:
            return np.empty(weight.shape, dtype)
        # Only the weight's own range is read: one storage may hold all of a module's weights.
        extent = Layout(weight.shape, weight.strides, weight.start).extent
        data = Span(
            self.contents[weight.archive], weight.offset + weight.start * dtype.itemsize, extent * dtype.itemsize
        ).writable()
        strides = [stride * dtype.itemsize for stride in weight.strides]
        return np.asarray(np.ndarray(weight.shape, dtype, data, 0, strides), order="C")

    def _program_name(self, signature: str | None) -> str:
        names, label = [match[1] for match in map(_PROGRAM.fullmatch, self._members) if match], self.content.label
        if not names and any(name.startswith("data/aotinductor/") for name in self._members):
            raise GraphLensError(f"{label}: is compiled by AOTInductor. Save the program with torch.export.save.")
        if not names:
            raise ValueError("it holds no program")
        if signature in names or (signature is None and len(names) == 1):
            return signature or names[0]
        advice = Advice.option("signature", "Choose one with {}.")
        raise GraphLensError(f"{label}: its programs are {listed(map(repr, names))}.", advice)

    def _span(self, name: str) -> Span:
        if (member := self._members.get(name)) is None:
            raise ValueError(f"{name} is missing")
        magic, *lengths = _LOCAL_HEADER.unpack(self.content.read(member.header_offset, _LOCAL_HEADER.size))
        offset = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if magic != b"PK\x03\x04" or offset + member.file_size > self.content.size:
            raise ValueError(f"{name} is not where the archive lists it")
        return Span(self.content, offset, member.file_size)


def _members(content: Content) -> dict[str, zipfile.ZipInfo]:
    try:
        with content.open() as stream, zipfile.ZipFile(stream) as archive:
            return {member.filename: member for member in archive.infolist()}
    except _ZIP_FAULTS as error:
        raise ValueError("its list of members is missing or damaged") from error


def _root(members: Iterable[str]) -> str | None:
    """The folder of the zip that holds the archive, with its slash."""
    marks = (name for name in members if name.rpartition("/")[2] == "archive_format")
    return next((name.removesuffix("archive_format") for name in marks), None)


def _unpacked(content: Content, path: Path) -> Content:
    """A copy at `path` whose members are not compressed, so that weights can be read in place."""
    try:
        with content.open() as stream, zipfile.ZipFile(stream) as packed, zipfile.ZipFile(path, "w") as stored:
            if (size := sum(member.file_size for member in packed.infolist())) > shutil.disk_usage(
                path.parent
            ).free / 2:
                raise GraphLensError(f"{content.label}: takes {size:,} bytes unpacked. Point TMPDIR at a larger disk.")
            for name in dict.fromkeys(packed.namelist()):
                with packed.open(name) as source, stored.open(name, "w", force_zip64=True) as target:
                    shutil.copyfileobj(source, target)
    except (*_ZIP_FAULTS, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"it cannot be unpacked: {error}") from error
    return Content(path, content.label)


def _numbers(sizes: list[schema.Size]) -> tuple[int, ...]:
    numbers = tuple(-1 if size.as_int is None else size.as_int for size in sizes)
    if not all(0 <= number < 1 << 48 for number in numbers):
        raise ValueError("its sizes or strides are out of range")
    return numbers
