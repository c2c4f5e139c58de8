"""Reading values that were recorded elsewhere, in whichever form they come."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import GraphLensError
from ..values.archive import read_saved
from ..values.fingerprint import Fingerprint
from ..values.recorded import npz_arrays, store_named, store_recording
from ..values.store import Store
from .base import Document, Format
from .damage import reading
from .source import Source


def read_values(format: Format, document: Document, source: Source, fingerprint: Callable[[], Fingerprint]) -> Store:
    """Reads a saved run, an .npz or the runtime's debug dump. Values of another model raise GraphLensError."""
    network = document.network
    with reading(source.label, "recorded values"):
        recording = format.read_dump(document, source) if format.read_dump else None
        if recording is None and source.content and source.head.startswith(b"PK"):
            if saved := read_saved(source.content, network, fingerprint):
                return saved
            return store_named(npz_arrays(source.content), network, source.label)
        if recording is None:
            raise GraphLensError(f"{source.label}: is not a saved run, an .npz or a debug dump of {network.label}.")
        return store_recording(recording, network, source.label)
