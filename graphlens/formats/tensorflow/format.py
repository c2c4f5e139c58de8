"""TensorFlow's entry in the list of formats. Its protos come with an extra, so they wait until a model needs them."""

from __future__ import annotations

from ...errors import GraphLensError
from ..base import Document, Format
from ..source import Source
from .recognition import recognises
from .targets import TARGET


def _read(source: Source) -> Document:
    try:
        import tensorboard.compat.proto.meta_graph_pb2  # noqa: F401
    except ImportError as error:
        raise GraphLensError(
            f"{source.label}: reading a TensorFlow model needs TensorBoard's protos, though not TensorFlow itself "
            f"({error}). Run: pip install tensorboard"
        ) from error
    from .document import open_document

    return open_document(source)


TENSORFLOW = Format(
    "tensorflow",
    "TensorFlow",
    ".pb",
    recognises,
    _read,
    (TARGET,),
    checkpoint=lambda document: document.parsed.bundle.files,
)
