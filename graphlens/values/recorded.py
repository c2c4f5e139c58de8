"""Values that were recorded elsewhere."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..errors import GraphLensError
from ..files.content import Content
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import type_text
from ..graph.types import is_array_type, numpy_dtype, shapes_fit
from .store import Store

Recording = Iterable[tuple[TensorId, np.ndarray | str]]
"""Each tensor's value, or the reason why the recorded one cannot be trusted."""


def npz_arrays(content: Content) -> Iterator[tuple[str, np.ndarray]]:
    try:
        with content.open() as stream, np.lib.npyio.NpzFile(stream) as archive:
            for name in archive.files:
                yield name, np.asarray(archive[name])
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise GraphLensError(
            f"{content.label}: is not a readable .npz of plain arrays ({error}). Save it with numpy.savez, by key."
        ) from error


def store_recording(recording: Recording, network: Network, label: str) -> Store:
    """Copy the values, which must fit their tensors, so that later changes to the file cannot reach them."""
    store = Store()
    store.runtime = Path(label).name  # Without its folder, since a run is saved and shared.
    store.otherwise = f"it is not in {store.runtime}"
    for ref, array in recording:
        slot, key = network.slot(ref), network.key(ref)
        if isinstance(array, str):
            store.reasons[ref] = array
            continue
        if ref in store.values:
            raise GraphLensError(f"{label}: holds {key!r} twice, under two names. Remove one.")
        if array.dtype.kind in "SU":
            array = array.astype(object)
        elif slot.dtype and is_array_type(slot.dtype) and array.dtype == f"V{numpy_dtype(slot.dtype).itemsize}":
            array = array.view(numpy_dtype(slot.dtype))  # numpy saves bfloat16 and float8 as bare bytes.
        if array.dtype.name != (slot.dtype or array.dtype.name) or not shapes_fit(slot.shape, array.shape):
            raise GraphLensError(
                f"{label}: holds {type_text(array.dtype.name, array.shape)} for {key!r}, but {network.label} expects "
                f"{type_text(slot.dtype, slot.shape)}. Was it recorded from another model?"
            )
        store.add(ref, array)
    order = (ref for node in network.all_in_order() for ref in node.refs)
    store.values = {ref: store.values[ref] for ref in order if ref in store.values}
    store.timeline = [(ref, 0) for ref in store.values]
    return store
