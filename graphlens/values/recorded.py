"""Values that were recorded elsewhere."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import GraphLensError, UnknownName
from ..files.content import Content
from ..graph.network import Network
from ..graph.records import TensorId
from ..graph.text import listed, type_text
from ..graph.types import is_array_type, numpy_dtype, types_fit
from .store import Store

IN_MEMORY = "a dict of values"
_INTERCHANGEABLE = ({"float16", "bfloat16", "float32", "float64"}, {"int32", "int64"})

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


def store_named(arrays: Iterable[tuple[Any, np.ndarray]], network: Network, file: str | None) -> Store:
    """Like `store_recording`, for values by name. Names that no tensor has are noted, unless they are all there is."""
    unknown: dict[Any, UnknownName] = {}

    def known() -> Recording:
        for name, array in arrays:
            try:
                yield network.ref(name), array
            except UnknownName as error:
                unknown[name] = error

    store = store_recording(known(), network, file)
    if unknown and not (store.values or store.reasons):
        raise next(iter(unknown.values()))
    if unknown:
        store.notes.append(f"Not read, as no tensor answers to them: {listed(map(repr, unknown))}.")
    return store


def store_recording(recording: Recording, network: Network, file: str | None) -> Store:
    """Copy the values, so that later changes to their source cannot reach them.

    A value of another shape than declared is kept and noted, since it may be the very fault that is sought. A `file`
    of which nothing fits is refused.
    """
    store, misfits, fitting = Store(), list[str](), 0
    store.runtime = Path(file).name if file else IN_MEMORY  # Without its folder, since a run is saved and shared.
    store.otherwise = f"it is not in {store.runtime}"
    for ref, array in recording:
        slot, key = network.slot(ref), network.key(ref)
        if isinstance(array, str):
            store.reasons[ref] = array
            continue
        if ref in store.values:
            raise GraphLensError(f"{file or network.label}: {key!r} is recorded twice, under two names. Remove one.")
        if array.dtype.kind in "SU":
            array = array.astype(object)
        elif slot.dtype and is_array_type(slot.dtype) and array.dtype == f"V{numpy_dtype(slot.dtype).itemsize}":
            array = array.view(numpy_dtype(slot.dtype))  # numpy saves bfloat16 and float8 as bare bytes.
        if array.dtype == object and not all(isinstance(item, str | bytes) for item in array.flat):
            raise GraphLensError(f"{file or network.label}: the value of {key!r} is neither numbers nor strings.")
        if types_fit(slot.type, (array.dtype.name, array.shape)):
            fitting += 1
        else:
            misfits.append(
                f"{type_text(array.dtype.name, array.shape)} for {key!r}, where the model has {type_text(*slot.type)}"
            )
            store.tensor_notes[ref] = f"Recorded as {misfits[-1]}."
        if _means_the_same(array.dtype.name, slot.dtype):
            store.add(ref, array)
        else:
            store.reasons[ref] = f"it was recorded as {misfits[-1]}"
    if misfits and file and not fitting:
        raise GraphLensError(f"{file}: holds {misfits[0]}. Was it recorded from another model than {network.label}?")
    store.notes += [f"Recorded with another type: {listed(misfits, 3)}."] * bool(misfits)
    order = (ref for node in network.all_in_order() for ref in node.refs)
    store.values = {ref: store.values[ref] for ref in order if ref in store.values}
    store.timeline = [(ref, 0) for ref in store.values]
    return store


def _means_the_same(recorded: str, declared: str | None) -> bool:
    """Runtimes widen floats and narrow indices. In any other dtype, as for a quantised tensor, the numbers mislead."""
    return declared in (None, recorded) or any({recorded, declared} <= kind for kind in _INTERCHANGEABLE)
