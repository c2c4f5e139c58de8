"""Whether a runtime loads a model's file as it is. A run cannot tell, since it gives the runtime a corrected copy."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..errors import GraphLensError
from ..execution.capture import Engine
from ..execution.loading import refusals
from ..execution.pool import WorkerPool
from ..files.atomic import write_files
from ..files.content import Content
from ..formats.base import Document, Format, Savable
from ..formats.source import Source
from ..graph.text import printable


class OriginalFile(NamedTuple):
    """The file that a model was read from."""

    path: Path
    content: Content

    @classmethod
    def of(cls, source: Source, format: Format) -> OriginalFile | None:
        """None unless a runtime could be given that path alone, which rules out text forms and separate weights."""
        if source.path and source.content and source.params is None and source.path.suffix == format.suffix:
            return cls(source.path, source.content)
        return None

    @property
    def is_unchanged(self) -> bool:
        """A small file is held in memory, so its model outlives a change to it. A large one raises instead."""
        self.content.verify()
        try:
            return not self.content.is_in_memory or self.path.read_bytes() == self.content.read()
        except OSError:
            return False


def refusal(
    format: Format, document: Document, original: OriginalFile | None, engine: Engine, pool: WorkerPool
) -> str | None:
    """The runtime's message if it will not load the model. None if it does, or if its backend cannot tell."""
    if not (engine.backend.try_loading and isinstance(document, Savable)):
        return None

    def on_disk(folder: Path) -> list[str]:
        if original and original.is_unchanged:
            return [str(original.path)]
        try:
            files = document.files(path := folder / f"model{format.suffix}")
        except GraphLensError as error:
            raise _NoFile(str(error).removeprefix(f"{document.network.label}: ")) from error
        write_files(files, overwrite=True)
        return [str(path)]

    try:
        (message,) = refusals(document, engine, pool, on_disk)
    except _NoFile as error:
        message = str(error)
    return message and printable(message).rstrip(".")


class _NoFile(Exception):
    """The model cannot be written, as when its weights are missing, so no runtime could load it."""
