"""A small model that shows a fault, and its files."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass
from zipfile import ZipFile

import numpy as np

from ..errors import GraphLensError
from ..files.atomic import destination, write_files
from ..formats.base import Savable
from ..graph.types import Value
from ..model import LoadedModel


@dataclass(frozen=True)
class FaultyPart:
    """The smallest model found that shows a cause. It is the inner object of `gl.Reproducer`."""

    model: LoadedModel
    inputs: dict[str, Value]
    expected: list[Value]
    error: float
    code: str
    reference: LoadedModel | None = None
    """The same part of a, where b is another model."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        folder = destination(path)
        files = {
            folder / "inputs.npz": [_npz(self.inputs)],
            folder / "expected.npz": [_npz({f"output_{number}": each for number, each in enumerate(self.expected)})],
            folder / "reproduce.py": [self.code.encode()],
        }
        for name, model in {"model.onnx": self.model, "reference.onnx": self.reference}.items():
            if model and isinstance(model.document, Savable):
                files |= model.document.files(folder / name)  # type: ignore[arg-type]
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise GraphLensError(f"{folder}: cannot be made a folder ({error.strerror}).") from error
        write_files(files, overwrite=overwrite)


def _npz(arrays: Mapping[str, Value]) -> bytes:
    """Not through np.savez, which takes some names for its own arguments."""
    stream = io.BytesIO()
    with ZipFile(stream, "w") as archive:
        for name, value in arrays.items():
            if not isinstance(value, np.ndarray):
                raise GraphLensError(f"{name!r} is a sequence or a map, which an .npz cannot hold.")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, value.astype(str) if value.dtype.hasobject else value, allow_pickle=False)
    return stream.getvalue()
