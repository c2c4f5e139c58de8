"""Finding a model's .xml and .bin."""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import GraphLensError
from ...files.content import Content
from ...graph.text import listed
from ..source import Source, refuse_lfs_pointer
from .parsing import MAX_BYTES

_START = re.compile(r"(?>\s*(<\?.*?\?>|<!--.*?-->))*+\s*<(!DOCTYPE\s+)?net\b", re.DOTALL)


class Bundle(NamedTuple):
    xml: str
    weights: Content | None


def recognises(source: Source) -> bool:
    if source.folder:
        return bool(_models_in(source.folder))
    return source.is_instance("openvino", "Model") or bool(_START.match(source.opening))


def find_bundle(source: Source) -> Bundle:
    """Collects a model's parts. Weights given as `params=` take the place of the .bin beside the .xml."""
    if source.is_instance("openvino", "Model"):
        source.refuse_params("live OpenVINO")
        return _serialized(source.live, source.label)
    file = source
    if source.folder and (paths := _models_in(source.folder)):
        if len(paths) > 1:
            names = listed(repr(path.name) for path in paths)
            raise GraphLensError(f"{source.label}: holds several models: {names}. Load one of them.")
        file = Source(paths[0])
    if file.content is None:
        raise ValueError("it is neither an XML file nor an openvino.Model")
    if file.content.size > MAX_BYTES:
        raise GraphLensError(f"{file.label}: has {file.content.size:,} bytes, and graphlens reads up to {MAX_BYTES:,}.")
    return Bundle(file.text, source.params or _weights_beside(file))


def _models_in(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".xml" and path.is_file())
    return [path for path in paths if recognises(Source(path))]


def weight_files(source: Source) -> list[Path]:
    """The .bin beside a model's .xml, if there is one."""
    paths = map(source.path.with_suffix, (".bin", ".BIN")) if source.path else ()
    return [path for path in paths if path != source.path and path.is_file()][:1]


def _weights_beside(source: Source) -> Content | None:
    for path in weight_files(source):
        refuse_lfs_pointer(weights := Content.of_file(path))
        return weights
    return None


def _serialized(model: Any, label: str) -> Bundle:
    """OpenVINO is not imported: whoever holds its model has done that. It writes a copy, as writing renames layers."""
    with tempfile.TemporaryDirectory() as folder:
        xml, weights = Path(folder, "model.xml"), Path(folder, "model.bin")
        try:
            sys.modules["openvino"].serialize(model.clone(), xml, weights)
        except RuntimeError as error:
            raise GraphLensError(f"{label}: OpenVINO cannot write it as IR: {' '.join(str(error).split())}") from error
        return Bundle(xml.read_text("utf-8"), Content(weights.read_bytes(), f"{label}/model.bin"))
