"""The Document of a TFLite or Circle model, through which the rest of graphlens reads, runs and edits it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...files.atomic import Files
from ...files.content import Content
from ...graph.network import Network
from ...graph.records import TensorId
from ...graph.text import listed
from ...naming.plan import Plan
from ..damage import decoding, reading
from .constants import decode
from .dialects import Dialect
from .edit import edited_bytes
from .read import read_network, signature_number
from .rules import RULES
from .schema import ModelFile


class TFLiteDocument:
    """One model file and its network. It never changes: an edit gives a new document, which is held in memory."""

    rules = RULES

    def __init__(self, file: ModelFile, label: str, signature: int | None) -> None:
        """`signature` picks the main graph by its place in the file, which a repair keeps though it may rename it."""
        self._file, self._signature = file, signature
        self._network = read_network(file, None if signature is None else file.signatures[signature], label)
        self.network = self._network
        facts = {"producer": file.description, "signatures": listed(repr(each.name) for each in file.signatures)}
        self.facts = {name: fact for name, fact in facts.items() if fact}

    def constant(self, ref: TensorId) -> np.ndarray:
        with decoding(self._network, ref):
            if _is_shuffled(self._network, ref):
                raise ValueError("its elements are shuffled for one kernel")
            return decode(self._file, self._network.stored(ref))

    def reserved_names(self) -> set[str]:
        return set()

    def edited(self, plan: Plan) -> TFLiteDocument:
        label = self.network.label
        with reading(label, self._file.dialect.title):  # An edit may reach parts that loading had no need of.
            content = Content(edited_bytes(self._network, plan), label)
            return TFLiteDocument(ModelFile(content, self._file.dialect), label, self._signature)

    def files(self, path: Path) -> Files:
        return {path: self._file.content.chunks()}


def _is_shuffled(network: Network, ref: TensorId) -> bool:
    """Whether a FULLY_CONNECTED takes the tensor as weights in a kernel's own order. The tensor does not say so."""
    readers = [site.node for site in network.readers.get(ref, ()) if site.node is not None and site.number == 1]
    return any(network.nodes[node].attrs().get("weights_format", "DEFAULT") != "DEFAULT" for node in readers)


def open_document(content: Content, dialect: Dialect, label: str, signature: str | None) -> TFLiteDocument:
    """Parse a model. Its main graph is the subgraph of the signature with this name, or else subgraph 0."""
    file = ModelFile(content, dialect)
    return TFLiteDocument(file, label, None if signature is None else signature_number(file, signature, label))
