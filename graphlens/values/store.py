"""The values of one run, in a temporary folder that lives as long as the store does."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from ..graph.records import Ref
from ..graph.types import Value, numpy_dtype
from .job import VALUES
from .spool import Record, Spool

LEFT_OUT = "it was left out by only="


class Occurrence(NamedTuple):
    record: Record
    context: str


class Store:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="graphlens-")).resolve()
        self.close = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.spool = Spool(self.folder / VALUES)
        self.values: dict[Ref, list[Occurrence]] = {}
        """In the order in which they were first computed."""
        self.timeline: list[tuple[Ref, int]] = []
        """Each occurrence of each tensor, in execution order."""
        self.generated: list[Ref] = []
        self.reasons: dict[Ref, str] = {}
        """Why a tensor has no value or, if it has some, why it lacks another."""
        self.skipped: dict[int, str] = {}
        """The same for the rest of a graph's tensors."""
        self.failures: dict[int, str] = {}
        """The runtime's message for each node that failed."""
        self.otherwise = "the runtime did not report it"
        self.runtime = ""

    def add(self, ref: Ref, value: Value) -> Record:
        record = self.spool.write(value)
        self.register(ref, record)
        return record

    def register(self, ref: Ref, record: Record, context: str = "") -> None:
        occurrences = self.values.setdefault(ref, [])
        self.timeline.append((ref, len(occurrences)))
        occurrences.append(Occurrence(record, context))

    def read(self, record: Record) -> Value:
        return self.spool.read(record, numpy_dtype)

    def receive(self, kind: str, details: list[Any]) -> None:
        """Take one of a worker's reports; see `Job`."""
        match kind, details:
            case "value", [(node, slot), record, context]:
                self.register((node, slot), record, context)
            case "unavailable", [(node, slot), reason]:
                self.reasons.setdefault((node, slot), reason)
            case "skipped", [graph, reason]:
                self.skipped.setdefault(graph, reason)
            case "failed", [node, message]:
                self.failures.setdefault(node, message)
            case "runtime", [name]:
                self.runtime = name

    def drop_scratch(self) -> None:
        """Delete the copies of the model that the worker ran."""
        for path in self.folder.iterdir():
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            elif path.name != VALUES:
                path.unlink()
