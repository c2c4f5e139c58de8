"""Relax's entry in the list of formats."""

from ..base import Format
from ..source import Source
from .document import is_live_module, open_document
from .objects import is_saved_by_tvm


def _recognises(source: Source) -> bool:
    return is_live_module(source) or is_saved_by_tvm(source.json)


RELAX = Format("relax", "TVM Relax", ".json", _recognises, open_document, ())
