"""A TVM graph-executor model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...errors import Advice, GraphLensError
from ...files.atomic import Files
from ...graph.records import TensorId
from ...graph.text import type_text
from ...naming.findings import rules_in
from ...naming.plan import Plan
from ..damage import decoding, reading
from ..params import read_weights
from ..source import Source
from . import rules
from .bundle import Bundle, find_bundle
from .edit import edited_bundle
from .params import read_params
from .read import is_dumped, read_network
from .save import files


class TvmDocument:
    """A loaded graph-executor model. Raises GraphLensError if its weights belong to another graph."""

    rules = rules_in(rules)

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.bundle = bundle
        self.weights = read_weights(bundle.params, read_params, "TVM") if bundle.params else {}
        self.network = read_network(bundle.graph, self.weights, label)
        self._require_matching_weights()
        self.facts = {"weights": bundle.params.label if bundle.params else "no params file, so weights show as inputs"}
        if is_dumped(bundle.graph):
            self.facts["note"] = "a debug dump's graph omits which slot each input reads; prefer the real graph JSON"

    def constant(self, ref: TensorId) -> np.ndarray:
        with decoding(self.network, ref):
            return self.weights[self.network.slot(ref).name].block.array()

    def reserved_names(self) -> set[str]:
        return self.weights.keys() - {node.name for node in self.network.nodes}

    def edited(self, plan: Plan) -> TvmDocument:
        self._refuse_dumped_graph()
        with reading(self.network.label, "a TVM graph"):  # An edit may reach parts that loading had no need of.
            return TvmDocument(edited_bundle(self.bundle, self.weights, plan), self.network.label)

    def files(self, path: Path) -> Files:
        self._refuse_dumped_graph()
        return files(self.bundle, path)

    def _refuse_dumped_graph(self) -> None:
        if is_dumped(self.bundle.graph):
            raise GraphLensError(
                f"{self.network.label}: a debug dump's graph is incomplete, and TVM cannot load it. "
                "Use the real graph JSON."
            )

    def _require_matching_weights(self) -> None:
        slots = {node.name: node.outputs[0] for node in self.network.nodes if node.kind == "constant"}
        for name, (stored, _) in self.weights.items():
            slot = slots.get(name)
            if slot and slot.type != (stored.dtype, stored.shape):
                fault = f"is {type_text(stored.dtype, stored.shape)} there, but {type_text(*slot.type)} here"
            elif not slots:
                fault = "is not an input here, and neither is any other of its arrays"
            else:
                continue
            assert self.bundle.params
            raise GraphLensError(
                f"{self.network.label}: {self.bundle.params.label} belongs to another model: {name!r} {fault}.",
                Advice.option("params", "Pass the right file as {}."),
            )


def open_document(source: Source) -> TvmDocument:
    """Reads a TVM model. Raises ValueError if the file is damaged."""
    source.refuse_signature()
    return TvmDocument(find_bundle(source), source.label)
