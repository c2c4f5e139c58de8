"""The other models in the folder that a model is saved to, whose weights the save must leave alone."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from ..errors import GraphLensError
from ..files.paths import resolved
from .base import Format
from .damage import reading
from .source import Source


def models_using(file: Path, format: Format, destination: Path) -> list[Path]:
    """The models of a format that keep weights in `file` and lie beside `destination`, other than that one."""
    if not os.path.isfile(file):
        return []
    folder, models = resolved(destination.parent), []
    for path in sorted(folder.glob("*")):
        # A link to the destination is meant to follow it.
        if os.path.isfile(path) and folder / destination.name not in (path, resolved(path)):
            with suppress(GraphLensError), reading(str(path), format.title):
                source = Source(path)
                if format.recognises(source) and resolved(file) in map(resolved, format.weight_files(source)):
                    models.append(path)
    return models
