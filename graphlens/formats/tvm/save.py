"""The files of a saved model."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ...errors import GraphLensError
from ...files.atomic import Files
from ..nnvm import encoded
from .archive import archived
from .bundle import Bundle
from .params import write_params


def files(bundle: Bundle, path: Path) -> Files:
    """Returns the files to write: a tvmc archive for `.tar`, else the graph with its params and library beside it."""
    is_archive, graph = path.suffix.lower() == ".tar", [encoded(bundle.graph)]
    parts: dict[str, Iterable[bytes]] = {}
    if bundle.library:
        parts[".so" if is_archive else Path(bundle.library.label).suffix] = bundle.library.chunks()
    if bundle.params:
        parts[".params"] = bundle.params.chunks()
    if is_archive:
        members = {".json": graph, ".params": write_params({}), **parts}
        return {path: [archived({f"mod{suffix}": chunks for suffix, chunks in members.items()})]}
    if path.suffix in parts:
        raise GraphLensError(f"{path}: that name is needed for a file beside the graph. End it in .json or .tar.")
    return {**{path.with_suffix(suffix): chunks for suffix, chunks in parts.items()}, path: graph}
