"""What is kept of each call, and the files that keep it."""

from __future__ import annotations

import pickle
import shutil
from array import array
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..backends.runtime import Runtime
from ..files.scratch import ScratchFolder
from ..formats.source import Source
from ..graph.records import Side
from ..graph.types import Value, numpy_dtype
from ..values.tensor_file import FILE_NAME, TensorFile, TensorLocation


class Rounding(NamedTuple):
    """A session's settings that round float32 to a narrower type, as OpenVINO's do by default on many processors."""

    dtype: str
    """The narrowest type, or a float that is as coarse."""
    settings: str
    """As the runtime spells them."""
    without: Runtime
    """The same runtime in float32."""


@dataclass(eq=False)
class Session:
    """A model as the program set it up: an InferenceSession, a CompiledModel, an Interpreter or a module."""

    name: str
    runtime: Runtime
    source: Source | None = None
    candidates: list[list[Source]] | None = None
    """If the runtime does not tell which model it runs: groups of models that it may be, the likeliest group first."""
    ports: dict[Side, list[str]] | None = None
    """The names of its calls' values in the order of the model's ports, where only their position is reliable."""
    module: Any = None
    """The nn.Module. It has no source, since its graph depends on each call's arguments."""
    rounding: Rounding | None = None


class StoredValues(Mapping[str, Value]):
    """Values by name, each read from disk when it is asked for."""

    def __init__(self, file: TensorFile, locations: dict[str, TensorLocation]) -> None:
        self._file, self._locations = file, locations

    def __getitem__(self, name: str) -> Value:
        return self._file.read(self._locations[name], numpy_dtype)

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def __or__(self, other: StoredValues) -> StoredValues:
        """With those of `other` whose names are new."""
        added = {name: at for name, at in other._locations.items() if name not in self._locations}
        return StoredValues(self._file, {**self._locations, **added})

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of those that are arrays."""
        return {name: tuple(place["shape"]) for name, place in self._locations.items() if "shape" in place}

    @property
    def types(self) -> str:
        """Equal for two sets of values that have the same names, dtypes and shapes."""
        return repr([(name, place.get("dtype"), place.get("shape")) for name, place in self._locations.items()])


class Call(NamedTuple):
    """One inference. Values are flat, and named as the program's runtime names them."""

    session: Session
    inputs: StoredValues
    state: StoredValues
    """The variables of a stateful model before the call."""
    outputs: StoredValues
    """Those that the program asked for. A call that failed has none."""
    arguments: bytes | None
    """For a module: how the inputs were nested, and the arguments that are no tensors."""
    seconds: float | None
    source: str
    """The file name and line that made the call."""
    error: str | None

    @property
    def given(self) -> StoredValues:
        """The inputs and the state. What one program passes as a cache, the other's model may keep by itself."""
        return self.inputs | self.state

    @property
    def reorders_state(self) -> bool:
        """Whether `beam_idx` has the model pick other rows of its cache first, as in a beam search."""
        if "beam_idx" not in self.inputs:
            return False
        rows = np.ravel(self.inputs["beam_idx"]).tolist()
        return any(rows != list(range(shape[0])) for shape in self.state.shapes.values() if shape and all(shape))


class Entry(NamedTuple):
    """A `Call` as it is written: with the number of its session, and the locations of its values."""

    session: int
    inputs: dict[str, TensorLocation]
    state: dict[str, TensorLocation]
    outputs: dict[str, TensorLocation]
    arguments: bytes | None
    seconds: float | None
    source: str
    error: str | None


class CallLog:
    """Calls in the order in which they began. Memory holds eight bytes for each, and the rest is on disk.

    Writers must take turns. Writing raises OSError if the disk is full, or half of what was free is used.
    """

    def __init__(self) -> None:
        self._scratch = ScratchFolder()
        self.folder = self._scratch.path
        self.sessions: list[Session] = []
        self.notes: list[str] = []
        room = shutil.disk_usage(self.folder).free // 2  # The program and the replays need the rest.
        self._values, self._entries = TensorFile(self.folder / FILE_NAME, room), self.folder / "calls.pickle"
        self._offsets = array("q")
        self._unfinished: dict[int, Entry] = {}

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, number: int) -> Call:
        if (entry := self._unfinished.get(number)) is None:
            with self._entries.open("rb") as stream:
                stream.seek(self._offsets[number])
                entry = Entry(*pickle.load(stream))  # Only this process has written the file.
        inputs, state, outputs = (StoredValues(self._values, locations) for locations in entry[1:4])
        return Call(self.sessions[entry.session], inputs, state, outputs, *entry[4:])

    def write(self, values: Mapping[str, Value]) -> dict[str, TensorLocation]:
        """Store values. One that is no array, sequence or map is left out: the call that it fails is worth keeping."""
        locations = {}
        for name, value in values.items():
            with suppress(TypeError, ValueError):
                locations[name] = self._values.write(value)
        return locations

    def begin(self, entry: Entry) -> int:
        """Give a call its number. `entry` stands for it until `finish` succeeds."""
        self._unfinished[len(self)] = entry
        self._offsets.append(-1)
        return len(self) - 1

    def finish(self, number: int, outputs: Mapping[str, Value], seconds: float, error: str | None) -> None:
        entry = self._unfinished[number]._replace(outputs=self.write(outputs), seconds=seconds, error=error)
        with self._entries.open("ab") as stream:
            self._offsets[number] = stream.tell()
            pickle.dump(tuple(entry), stream)
        del self._unfinished[number]
