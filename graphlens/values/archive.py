"""A run in a file, in a format that every later release must still read.

It is an uncompressed zip file with two members. graphlens-run.json has these fields:

    version       1
    model         SHA-256 hashes of the `graph` (operators and their versions, attributes, tensor names, wiring) and
                  of the `weights`. A SavedModel also has one of its `checkpoint` (variables and assets), which
                  counts only if both the run and the model have it.
    runtime       where the values came from
    values        [node, slot, record, context] for each value, in execution order; a tensor in a loop has several
    generated     [node, slot] for each generated input
    unavailable   [node, slot, reason]
    skipped       [graph, reason], for a graph that did not run
    otherwise     the reason for any other tensor without a value
    failures      [node, message]
    seed          optional: the run's seed
    overridden    optional: [node, slot] for each tensor that was given
    notes         optional: texts about the run
    tensor_notes  optional: [node, slot, text]

A record is one of:

    {"dtype", "shape", "offset", "size"}  an array, at that range of bytes in values.bin
    {"items": [record, ...]}              a sequence
    {"map": [[key, value], ...]}          a map
    {"none": true}                        an empty optional

In values.bin, arrays are little-endian and in row-major order. A dtype narrower than a byte takes a byte per element.
An array of dtype `object` is a JSON list, in which a string stands for itself and bytes are a list of one hexadecimal
string.
"""

from __future__ import annotations

import json
import math
import shutil
import zipfile
from collections.abc import Callable
from typing import IO, Any, BinaryIO

from ..errors import GraphLensError
from ..files.content import Content
from ..graph.network import Network
from ..graph.types import numpy_dtype
from .fingerprint import Fingerprint, mismatch
from .store import Store
from .tensor_file import TensorLocation

VERSION = 1
_MANIFEST, _VALUES = "graphlens-run.json", "values.bin"
_CHUNK = 16 << 20


def write_run(store: Store, model: Fingerprint, stream: BinaryIO) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        with archive.open(_VALUES, "w", force_zip64=True) as values, open(store.file.path, "a+b") as source:
            packer = _Packer(source, values)
            timeline = [(ref, store.values[ref][index]) for ref, index in store.timeline]
            tensors = [[*ref, packer.copy(location), context] for ref, (location, context) in timeline]
        manifest = {
            "version": VERSION,
            "model": model,
            "runtime": store.runtime,
            "seed": store.seed,
            "values": tensors,
            "generated": store.generated,
            "overridden": store.overridden,
            "notes": store.notes,
            "tensor_notes": [[*ref, note] for ref, note in store.tensor_notes.items()],
            "unavailable": [[*ref, reason] for ref, reason in store.reasons.items()],
            "skipped": list(store.skipped.items()),
            "otherwise": store.otherwise,
            "failures": list(store.failures.items()),
        }
        archive.writestr(_MANIFEST, json.dumps(manifest))


class _Packer:
    """Copies the values that a run keeps, leaving behind what only passed between its parts."""

    def __init__(self, source: IO[bytes], target: IO[bytes]) -> None:
        self._source, self._target, self._size = source, target, 0

    def copy(self, location: TensorLocation) -> TensorLocation:
        if "items" in location:
            return {"items": [self.copy(item) for item in location["items"]]}
        if "offset" not in location:
            return location
        self._size += self._target.write(bytes(-self._size % 16))
        offset = self._size
        self._source.seek(location["offset"])
        for start in range(0, location["size"], _CHUNK):
            self._size += self._target.write(self._source.read(min(_CHUNK, location["size"] - start)))
        return {"dtype": location["dtype"], "shape": location["shape"], "offset": offset, "size": location["size"]}


def read_saved(content: Content, network: Network, fingerprint: Callable[[], Fingerprint]) -> Store | None:
    """The values of a saved run, or None if this zip file is something else."""
    try:
        with content.open() as stream, zipfile.ZipFile(stream) as archive:
            if _MANIFEST not in archive.namelist():
                return None
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it was packed again with compression")  # Which could unpack to any size.
            manifest = json.loads(archive.read(_MANIFEST))
            _require_match(manifest, content.label, network, fingerprint())
            store = Store()
            with archive.open(_VALUES) as values, open(store.file.path, "wb") as copy:
                shutil.copyfileobj(values, copy, _CHUNK)
                size = copy.tell()
    except zipfile.BadZipFile as error:
        raise ValueError(error) from error
    for node, slot, location, context in manifest["values"]:
        _require_sound(location, size)
        store.register(network.ref((node, slot)), location, str(context))
    store.runtime, store.otherwise = str(manifest["runtime"]), str(manifest["otherwise"])
    store.reasons = {network.ref((node, slot)): str(reason) for node, slot, reason in manifest["unavailable"]}
    store.skipped = {graph: str(reason) for graph, reason in manifest["skipped"]}
    store.failures = {network.nodes[node].id: str(message) for node, message in manifest["failures"]}
    store.generated = [network.ref(tuple(ref)) for ref in manifest["generated"]]
    store.overridden = [network.ref(tuple(ref)) for ref in manifest.get("overridden", ())]
    store.seed = int(manifest.get("seed", 0))
    store.notes = list(map(str, manifest.get("notes", ())))
    store.tensor_notes = {network.ref((node, slot)): str(note) for node, slot, note in manifest.get("tensor_notes", ())}
    return store


def _require_match(manifest: dict[str, Any], label: str, network: Network, model: Fingerprint) -> None:
    if manifest["version"] > VERSION:
        raise GraphLensError(f"{label}: has format version {manifest['version']}. Read it with a newer graphlens.")
    if differs := mismatch(manifest["model"], model):
        raise GraphLensError(
            f"{label}: is a run of another model: its {differs} from {network.label}'s. Load that model."
        )


def _require_sound(location: TensorLocation, size: int) -> None:
    for item in location.get("items", ()):
        _require_sound(item, size)
    if not location.keys() & {"items", "none", "map"}:
        dtype = numpy_dtype(location["dtype"])
        is_plain = not dtype.hasobject and location["size"] == math.prod(location["shape"]) * dtype.itemsize
        fits = is_plain or location["dtype"] == "object"
        if not (fits and 0 <= location["offset"] <= location["offset"] + location["size"] <= size):
            raise ValueError("a value does not fit its place in the file")
