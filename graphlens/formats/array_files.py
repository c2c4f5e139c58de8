"""Reading arrays from .npy, .npz and ONNX's test .pb files. None of them can run code: pickles are refused."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np

from ..errors import GraphLensError
from ..files.content import Content
from ..files.paths import expanded
from ..graph.types import Value
from ..values.recorded import npz_arrays
from .damage import reading

_NUMBERED = re.compile(r"input_(\d+)\.pb")


def read_arrays(content: Content) -> list[tuple[str, np.ndarray]]:
    """Return a file's arrays, each with the name that the file gives it, or else an empty one."""
    head = content.read(0, min(content.size, 6))
    if head.startswith(b"PK"):
        return list(npz_arrays(content))
    if head == np.lib.format.MAGIC_PREFIX:
        return [("", _npy_array(content))]
    if content.label.lower().endswith(".pb"):
        return [_tensor_proto(content)]
    raise GraphLensError(f"{content.label}: is not an .npy, an .npz or an ONNX tensor in a .pb file.")


def read_inputs(files: Sequence[str]) -> dict[str, Value] | list[Value]:
    """Return the arrays of some files by name or, if none has a name, in order.

    Each of `files` is a path, `NAME=PATH` for a file of one array, or a folder of ONNX's `input_N.pb` files.
    """
    found = [entry for text in files for entry in _entries(text)]
    if not any(name for name, _, _ in found) and found:
        for place, (_, _, label) in enumerate(found):
            if (numbered := _NUMBERED.fullmatch(PurePath(label).name)) and int(numbered[1]) != place:
                raise GraphLensError(f"{label}: would become input {place}. Say which input it is, as NAME={label}.")
        return [array for _, array, _ in found]
    named: dict[str, Value] = {}
    for name, array, label in found:
        if not name:
            raise GraphLensError(f"{label}: has no name, and other arrays do. Give it one, as NAME={label}.")
        if name in named:
            raise GraphLensError(f"{label}: gives {name!r} a second time. Leave one out.")
        named[name] = array
    return named


def _entries(text: str) -> list[tuple[str, np.ndarray, str]]:
    """Return the name, the array and the file's label of everything that one argument gives."""
    name, _, path = text.partition("=")
    if not path or expanded(text).exists():
        name, path = "", text
    paths = _numbered_files(path) if expanded(path).is_dir() else [path]
    found = [(name or own, array, file) for file in paths for own, array in read_arrays(Content.of_file(file))]
    if name and len(found) != 1:
        raise GraphLensError(f"{path}: holds {len(found)} arrays, so it cannot be the value of {name!r}.")
    return found


def _numbered_files(folder: str) -> list[str]:
    numbered = filter(None, (_NUMBERED.fullmatch(path.name) for path in expanded(folder).glob("input_*.pb")))
    if files := [str(Path(folder, match[0])) for match in sorted(numbered, key=lambda match: int(match[1]))]:
        return files
    raise GraphLensError(f"{folder}: has no input_0.pb. Give a file, or a folder such as test_data_set_0.")


def _npy_array(content: Content) -> np.ndarray:
    try:
        with content.open() as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise GraphLensError(f"{content.label}: is not a readable .npy of a plain array ({error}).") from error


def _tensor_proto(content: Content) -> tuple[str, np.ndarray]:
    from onnx import TensorProto  # Slow to import.

    from .onnx.dtypes import NUMPY_NAMES
    from .onnx.weights import Weights

    with reading(content.label, "an ONNX tensor"):
        tensor = TensorProto.FromString(content.read())
        if tensor.data_type not in NUMPY_NAMES:
            raise ValueError("it has no element type")
        if tensor.data_location == TensorProto.EXTERNAL:
            raise ValueError("its data is in another file")
        return tensor.name, Weights(content, None).array(tensor)
