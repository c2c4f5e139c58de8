"""What a format provides. Nothing outside a format's folder knows more about it than this."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from ..files.atomic import Files
from ..files.content import Content
from ..graph.network import Network
from ..graph.records import Node, TensorId
from ..graph.types import Value
from ..naming.check import Checkable
from ..naming.targets import Target
from ..values.quantization import Encoding
from ..values.recorded import Recording
from ..values.run import RunValues
from .source import Source


class Document(Checkable, Protocol):
    """One model file, with its faults. A format must provide only this; it may be `Savable` and `Editable` too."""

    facts: dict[str, str]
    """A few lines for the summary, such as the producer."""

    def constant(self, ref: TensorId) -> Value:
        """A new copy of a constant node's value. Raises ValueUnavailable if it is not stored."""


@runtime_checkable
class Savable(Protocol):
    """A document that can be written."""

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
    stem_ending: str = ""
    """What its runtime expects a file's name to have just before the suffix."""
    read_dump: Callable[[Any, Source], Recording | None] | None = None
    """Reads the runtime's own recording of a document's values, if the source is one."""
    extract: Callable[[Any, list[TensorId], list[TensorId], RunValues | None], Document] | None = None
    """Cuts out of a document the part between some outputs and some inputs."""
    stateless: Callable[[Any], Document] | None = None
    """A document like the given one, with the same ids, in which `Network.state_tensors` are inputs."""
    weight_files: Callable[[Source], Iterable[Path]] = lambda _: ()
    """The other files that a recognised model file needs, which saving another model must not replace."""
    checkpoint: Callable[[Any], Mapping[str, Content]] = lambda _: {}
    """A document's files that decide a run's values although no constant comes from them, by name."""
    encodings: Callable[[Network], Mapping[TensorId, Encoding]] = lambda _: {}
    """The quantised tensors whose scales are tensors of the graph. Others have theirs in `Slot.quantization`."""
    operator_version: Callable[[Any, Node], tuple[int, str] | None] = lambda *_: None
    """The version of the definition that a document's node follows, and what selects it, such as "opset 13"."""
    attribute_defaults: Callable[[Any, Node], dict[str, Any]] = lambda *_: {}
    """What each attribute of a document's node means if it is left out."""
