"""TVM's entry in the list of formats."""

from ..base import Format
from .bundle import recognises
from .document import open_document
from .dump import read_dump
from .targets import TARGETS

TVM = Format(
    "tvm",
    "TVM graph executor",
    ".json",
    recognises,
    open_document,
    TARGETS,
    flat_index="TVM entry",
    read_dump=read_dump,
)
