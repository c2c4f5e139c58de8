"""A TFLite or Circle model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...files.atomic import Files
from ...files.content import Content
from ...graph.network import Network
from ...graph.records import Ref
from ...graph.text import listed
from ...naming.plan import Plan
from ...values.capture import Request
from ..damage import decoding, reading
from .brief import brief
from .constants import decode
from .dialects import Dialect
from .edit import edited_bytes
from .read import read_network, signature_number
from .rules import RULES
from .schema import ModelFile


class FlatDocument:
    rules = RULES

    def __init__(self, file: ModelFile, label: str, signature: int | None) -> None:
        """`signature` is the number of the one that picks the main graph. Unlike its name, that survives a repair."""
        self._file, self._signature = file, signature
        self.runtime = file.dialect.runtime
        self._network = read_network(file, None if signature is None else file.signatures[signature], label)
        self.network: Network = self._network
        facts = {"producer": file.description, "signatures": listed(repr(each.name) for each in file.signatures)}
        self.facts = {name: fact for name, fact in facts.items() if fact}

    def constant(self, ref: Ref) -> np.ndarray:
        with decoding(self._network, ref):
            if _is_shuffled(self._network, ref):
                raise ValueError("its elements are shuffled for one kernel")
            return decode(self._file, self._network.stored(ref))

    def brief(self, request: Request) -> dict[str, Any]:
        return brief(self._network, request)

    def reserved_names(self) -> set[str]:
        return set()

    def edited(self, plan: Plan) -> FlatDocument:
        label = self.network.label
        with reading(label, self._file.dialect.title):  # An edit may reach parts that loading had no need of.
            content = Content(edited_bytes(self._network, plan), label)
            return FlatDocument(ModelFile(content, self._file.dialect), label, self._signature)

    def files(self, path: Path) -> Files:
        return {path: self._file.content.chunks()}


def _is_shuffled(network: Network, ref: Ref) -> bool:
    """Only the option of the FULLY_CONNECTED that takes it as weights says so."""
    readers = [site.node for site in network.readers.get(ref, ()) if site.node is not None and site.number == 1]
    return any(network.nodes[node].attrs().get("weights_format", "DEFAULT") != "DEFAULT" for node in readers)


def open_document(content: Content, dialect: Dialect, label: str, signature: str | None) -> FlatDocument:
    file = ModelFile(content, dialect)
    return FlatDocument(file, label, None if signature is None else signature_number(file, signature, label))
