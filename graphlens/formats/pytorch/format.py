"""PyTorch's entry in the list of formats."""

from collections.abc import Mapping

from ..base import Document, Format
from ..source import Source
from .archive import is_archive
from .targets import TORCH_ONNX


def _recognises(source: Source) -> bool:
    if isinstance(source.live, Mapping):  # A state dict, which is refused by its name.
        return any(hasattr(value, "detach") for value in source.live.values())
    if source.content:
        return is_archive(source.content, source.head)
    return source.is_instance("torch", "Module", "ExportedProgram")


def _read(source: Source) -> Document:
    from .document import open_document

    return open_document(source)


PYTORCH = Format("pytorch", "PyTorch", ".pt2", _recognises, _read, (TORCH_ONNX,))
