"""What a format provides. Nothing outside a format's folder knows more about it than this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from ..files.atomic import Files
from ..files.content import Content
from ..graph.records import Ref
from ..graph.types import Value
from ..naming.check import Checkable
from ..naming.plan import Plan
from ..naming.targets import Target
from ..values.recorded import Recording
from ..values.run import RunValues
from .source import Source


class Document(Checkable, Protocol):
    """One model file, with its faults. This is all that a format must provide; see `Editable` and `Savable`."""

    facts: dict[str, str]
    """A few lines for the summary, such as the producer."""

    def constant(self, ref: Ref) -> Value:
        """A new copy of a constant node's value. Raises ValueUnavailable if it is not stored."""


@runtime_checkable
class Editable(Protocol):
    """A document whose names can be repaired."""

    def reserved_names(self) -> Iterable[str]:
        """Names that the file mentions outside the network, which a new name must not take."""

    def edited(self, plan: Plan) -> Self:
        """A new document, read back from a patched copy of this one."""


@runtime_checkable
class Savable(Protocol):
    def files(self, path: Path) -> Files:
        """What to write to save the model as `path`. That file comes last, after those that it refers to."""


@dataclass(frozen=True)
class Format:
    """A file format: how to recognise and read it, and which optional abilities it has."""

    name: str
    title: str
    suffix: str
    recognises: Callable[[Source], bool]
    """Decides by content, quickly."""
    read: Callable[[Source], Document]
    targets: tuple[Target, ...]
    """The runtimes and compilers whose lookups by name it models."""
    flat_index: str = "flat index"
    """What the runtime calls a tensor's own number."""
    read_dump: Callable[[Any, Source], Recording | None] | None = None
    """Reads the runtime's own recording of a document's values, if the source is one."""
    extract: Callable[[Any, list[Ref], list[Ref], RunValues | None], Document] | None = None
    """Cuts out of a document the part between some outputs and some inputs."""
    checkpoint: Callable[[Any], Mapping[str, Content]] = lambda _: {}
    """A document's files that decide a run's values although no constant comes from them, by name."""
