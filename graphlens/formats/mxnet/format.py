"""MXNet's entry in the list of formats, and how it finds inputs and outputs by name."""

from ...naming.targets import NameTable, Target, ports
from ..base import Document, Format
from ..source import Source
from .checkpoint import recognises, weight_files

_FEEDS_ALL = "feeds them all the same array when it binds a dict, with no warning, and its arg_dict raises"

_MXNET = Target(
    "mxnet",
    "MXNet 1.x: `symbol[name]` raises on a repeated name, and `bind` feeds variables of one name the same array.",
    "tested",
    (
        NameTable(ports("input"), "merges", _FEEDS_ALL, "input", "bind"),
        NameTable(
            ports("output"), "raises", "raises on symbol[{key}]", "output", "__getitem__", raises_if_unknown=True
        ),
    ),
)


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source)


MXNET = Format(
    "mxnet",
    "MXNet",
    ".json",
    recognises,
    _read,
    (_MXNET,),
    flat_index="MXNet entry",
    weight_files=weight_files,
    stem_ending="-symbol",
)
