"""Relax's entry in the list of formats."""

from ..base import Document, Format
from ..source import Source
from .objects import is_saved_by_tvm


def _recognises(source: Source) -> bool:
    return source.is_instance("tvm", "IRModule") or is_saved_by_tvm(source.json)


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source)


RELAX = Format("relax", "TVM Relax", ".json", _recognises, _read, ())
