"""The values of one run, in a temporary folder that lives as long as the store does."""

from __future__ import annotations

import shutil
from typing import Any, NamedTuple

from ..errors import Advice
from ..files.scratch import ScratchFolder
from ..graph.network import Network
from ..graph.records import Graph, TensorId
from ..graph.types import Value, numpy_dtype
from .tensor_file import FILE_NAME, TensorFile, TensorLocation

LEFT_OUT = "it was left out by only="
GIVE_INPUTS = Advice(
    "Pass real inputs, or other sizes with dims=.",
    shell="Pass real ones with --inputs, or other sizes with --dim.",
    screen="Give real inputs, or other sizes, under Inputs.",
)


class Occurrence(NamedTuple):
    """One value of a tensor. `context` tells it from the tensor's others, like "iteration 2"."""

    location: TensorLocation
    context: str


class Store:
    """What one execution gave: values, and the reasons why some tensors have none."""

    def __init__(self) -> None:
        self._scratch = ScratchFolder()
        self.folder, self.close = self._scratch.path, self._scratch.close
        self.file = TensorFile(self.folder / FILE_NAME)
        self.values: dict[TensorId, list[Occurrence]] = {}
        """In the order in which they were first computed."""
        self.timeline: list[tuple[TensorId, int]] = []
        """Each occurrence of each tensor, in execution order."""
        self.generated: list[TensorId] = []
        self.overridden: list[TensorId] = []
        self.reasons: dict[TensorId, str] = {}
        """Why a tensor has no value or, if it has some, why it lacks another."""
        self.skipped: dict[int, str] = {}
        """The same for the rest of a graph's tensors."""
        self.otherwise = "the runtime did not report it"
        """The same for any other tensor."""
        self.failures: dict[int, str] = {}
        """The runtime's message for each node that failed."""
        self.runtime = ""
        """What made the values."""
        self.made_by: Any = None
        """The `Runtime` of a live run. It is not saved, since it may name programs and libraries to load."""
        self.seed = 0
        self.notes: list[str] = []
        """What to know before trusting the values, such as a node that fell back to the CPU."""
        self.tensor_notes: dict[TensorId, str] = {}

    def add(self, tensor: TensorId, value: Value) -> TensorLocation:
        location = self.file.write(value)
        self.register(tensor, location)
        return location

    def register(self, tensor: TensorId, location: TensorLocation, context: str = "") -> None:
        """Add an occurrence whose value is in the file already."""
        occurrences = self.values.setdefault(tensor, [])
        self.timeline.append((tensor, len(occurrences)))
        occurrences.append(Occurrence(location, context))

    def read(self, location: TensorLocation) -> Value:
        return self.file.read(location, numpy_dtype)

    def reason(self, network: Network, tensor: TensorId) -> str:
        """Why a tensor has no value."""
        if tensor in self.reasons:
            return self.reasons[tensor]
        graph: Graph | None = network.graph_of(tensor)
        while graph and graph.id not in self.skipped:
            graph = network.parent(graph)
        return self.skipped[graph.id] if graph else self.otherwise

    def drop_scratch(self) -> None:
        """Delete the copies of the model that the worker ran."""
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != FILE_NAME:
                path.unlink()
