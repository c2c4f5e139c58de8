"""Saying what a file is, when it is not a model that graphlens reads."""

from __future__ import annotations

import re

from .pytorch.archive import LOAD_THE_MODULE, describe_other_archive
from .source import Source

_EXPORT = "which graphlens does not read. Export it to ONNX"
_WEIGHTS = "Load the graph, and give this file as its params if it is not found by itself"
_UNPACK = "Unpack it, and load the model inside"
_QUOTED = 40
_SIGNS = {
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head)": "is a web page. Download the raw file, not the page about it",
    rb"\xb7\x9c\x04\x05\x4f\x8d\xe5\xf7": f"holds TVM weights or a debug dump, but no graph. {_WEIGHTS}",
    rb"\x12\x01\x00{14}": f"holds MXNet weights, but no graph. {_WEIGHTS}",
    rb'.{8}\{\s*"[^"]*"\s*:\s*\{': "holds safetensors weights, but no graph. Export the model to ONNX",
    rb"\x93NUMPY|PK\x03\x04.{26}[^\0]{0,300}\.npy": "holds numpy arrays, but no graph. Open values with model.read_run",
    rb"PK\x03\x04.{26}values\.bin": "is a saved run. Load its model, then call model.read_run",
    rb"\x80[\x02-\x05]": f"is a pickle, such as an old PyTorch checkpoint, which is never opened. {LOAD_THE_MODULE}",
    rb"\x89HDF|PK\x03\x04.{26}metadata\.json": "is a Keras or HDF5 file. Export it as a SavedModel, TFLite or ONNX",
    rb"PK\x03\x04": f"is a zip archive. {_UNPACK}",
    rb".{257}ustar": f"is a tar archive. {_UNPACK}",
    rb"\x1f\x8b": f"is compressed with gzip. {_UNPACK}",
    rb"BZh[1-9]": f"is compressed with bzip2. {_UNPACK}",
    rb"\xfd7zXZ": f"is compressed with xz. {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"is compressed with Zstandard. {_UNPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": f"is a 7z or RAR archive. {_UNPACK}",
    rb"GGUF": f"is a GGUF file, {_EXPORT}",
    rb".{4}ORTM": "is in onnxruntime's own ORT format. Load the .onnx file that it was made from",
    rb".{4}ET\d\d": f"is an ExecuTorch program, {_EXPORT}",
    rb"\x7fELF|MZ|\xcf\xfa\xed\xfe": "is a compiled library or program. Load the graph that belongs to it",
}


def describe_unreadable(source: Source) -> str | None:
    """Says what the source is and what to try, as the end of a sentence about it. None if that cannot be told."""
    if source.folder:
        return "is a folder with no model at its top. Give the path of the model file"
    if source.content is None:
        return "is not a kind of object that graphlens reads. Save the model, and pass its path"
    if not source.content.size:
        return "is empty. Export or download it again"
    if source.head.startswith(b"PK") and (archive := describe_other_archive(source.content)):
        return archive
    known = (text for sign, text in _SIGNS.items() if re.match(sign, source.head, re.DOTALL))
    return next(known, None) or _other_text(source.opening[:_QUOTED])


def _other_text(start: str) -> str | None:
    """Quoting it shows a stray first line, such as a comment or a Markdown fence, or that it is another file."""
    if "\ufffd" in start or not "".join(start.split()).isprintable():
        return None
    return f"is text that starts {start!r}, which is not a model in any text form that graphlens reads"
