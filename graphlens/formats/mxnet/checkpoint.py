"""Finding a symbol and its weights by MXNet's convention: `<prefix>-symbol.json` and `<prefix>-<epoch>.params`."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from ...errors import Advice, GraphLensError
from ...files.atomic import Files
from ...files.content import Content
from ...graph.text import listed
from ..nnvm import Json, encoded, is_compiled, is_graph
from ..source import SeveralWeights, Source


class Checkpoint(NamedTuple):
    """A symbol's JSON, with its params file if it has one."""

    symbol: Json
    params: Content | None

    def files(self, path: Path) -> Files:
        weights = {path.with_name(f"{_prefix(path)}-0000.params"): self.params.chunks()} if self.params else {}
        return {**weights, path: [encoded(self.symbol)]}


def recognises(source: Source) -> bool:
    if source.folder:
        return bool(_symbols_in(source.folder))
    return _is_live(source) or (is_graph(source.json) and not is_compiled(source.json))


def find_checkpoint(source: Source) -> Checkpoint:
    """Finds the symbol and its weights. Raises SeveralWeights if there are several epochs and `params=` names none."""
    if source.live is not None and _is_live(source):
        return Checkpoint(json.loads(source.live.tojson()), source.params)
    file = Source(_only_symbol(source.folder, source.label)) if source.folder else source
    if not is_graph(file.json) or is_compiled(file.json):
        raise GraphLensError(f"{file.label}: is not an MXNet symbol. Load the file that ends in -symbol.json.")
    return Checkpoint(file.json, source.params or _params_beside(file, source.label))


def _is_live(source: Source) -> bool:
    return source.is_instance("mxnet", "Symbol")


def _prefix(symbol: Path) -> str:
    return re.sub("(?i)-symbol$", "", symbol.stem)


def _symbols_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*-*.*") if path.name.lower().endswith("-symbol.json"))


def _only_symbol(folder: Path, label: str) -> Path:
    found = _symbols_in(folder)
    if len(found) != 1:
        names = listed(repr(path.name) for path in found) or "no *-symbol.json"
        raise GraphLensError(f"{label}: holds {names}. Give the path of one symbol.")
    return found[0]


def weight_files(symbol: Source) -> list[Path]:
    """The params files of every epoch beside a symbol's file."""
    if symbol.path is None:
        return []
    pattern = re.compile(rf"{re.escape(_prefix(symbol.path))}-\d{{4,}}\.(?i:params)")
    return sorted(path for path in symbol.path.parent.glob("*-*.*") if pattern.fullmatch(path.name))


def _params_beside(symbol: Source, label: str) -> Content | None:
    epochs = weight_files(symbol)
    if len(epochs) > 1:
        raise SeveralWeights(
            f"{label}: has weights from several epochs: {listed(repr(path.name) for path in epochs)}.",
            Advice.option("params", "Pass one of them as {}."),
        )
    return Content.of_file(epochs[0]) if epochs else None
