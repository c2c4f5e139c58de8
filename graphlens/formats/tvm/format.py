"""TVM's entry in the list of formats."""

from ..base import Document, Format
from ..source import Source
from .bundle import recognises, weight_files
from .dump import read_dump
from .targets import TARGETS


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source)


TVM = Format(
    "tvm",
    "TVM graph executor",
    ".json",
    recognises,
    _read,
    TARGETS,
    flat_index="TVM entry",
    read_dump=read_dump,
    weight_files=weight_files,
)
