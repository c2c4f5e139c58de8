"""The entries of TFLite and Circle in the list of formats. The schema is slow to import, so that waits for a model."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from ...errors import GraphLensError
from ...files.content import Content
from ...graph.text import listed
from ...naming.targets import Target
from ..base import Document, Format
from ..source import Source
from .dialects import CIRCLE_DIALECT, TFLITE_DIALECT, Dialect
from .targets import LITERT

_IDENTIFIER = slice(4, 8)
_IDENTIFIERS = (TFLITE_DIALECT.identifier, CIRCLE_DIALECT.identifier)


def _models_in(folder: Path) -> dict[Path, bytes]:
    """The files of either format, each with its identifier."""
    found = {}
    for path in sorted(filter(Path.is_file, folder.iterdir())):
        with suppress(OSError), path.open("rb") as stream:
            found[path] = stream.read(_IDENTIFIER.stop)[_IDENTIFIER]
    return {path: mark for path, mark in found.items() if mark in _IDENTIFIERS}


def _content(source: Source) -> Content:
    """The file that the source names, or the only model in its folder."""
    if source.content:
        return source.content
    models = list(_models_in(source.folder)) if source.folder else []
    if len(models) != 1:
        held = listed(path.name for path in models) or "no TFLite or Circle file"
        raise GraphLensError(f"{source.label}: holds {held}. Give the path or the bytes of one model.")
    return Content.of_file(models[0])


def _format(name: str, dialect: Dialect, targets: tuple[Target, ...]) -> Format:
    def recognises(source: Source) -> bool:
        marks = _models_in(source.folder).values() if source.folder else [source.head[_IDENTIFIER]]
        return dialect.identifier in marks

    def read(source: Source) -> Document:
        from .document import open_document

        source.refuse_params(dialect.title)
        content = _content(source)
        if content.read(0, _IDENTIFIER.stop)[_IDENTIFIER] != dialect.identifier:
            raise GraphLensError(f"{source.label}: is not marked as a {dialect.title} file. Leave format= out.")
        return open_document(content, dialect, source.label, source.signature)

    return Format(name, dialect.title, f".{name}", recognises, read, targets, flat_index="tensor index")


TFLITE = _format("tflite", TFLITE_DIALECT, (LITERT,))
CIRCLE = _format("circle", CIRCLE_DIALECT, ())
