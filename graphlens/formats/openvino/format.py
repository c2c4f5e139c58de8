"""OpenVINO's entry in the list of formats."""

from typing import Any

from ..base import Document, Format
from ..source import Source
from .bundle import recognises, weight_files
from .targets import TARGET


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source)


def _stateless(document: Any) -> Document:
    from .stateless import stateless

    return stateless(document)


OPENVINO = Format(
    "openvino",
    "OpenVINO IR",
    ".xml",
    recognises,
    _read,
    (TARGET,),
    flat_index="port",
    weight_files=weight_files,
    stateless=_stateless,
)
