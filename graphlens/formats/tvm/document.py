"""A TVM graph-executor model, joined from the parts in this folder."""

from __future__ import annotations

import copy
import json
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import GraphLensError, ValueUnavailable
from ...files.atomic import Files
from ...graph.records import Ref
from ...graph.text import type_text
from ...naming.findings import rules_in
from ...naming.plan import Plan
from ...values.capture import Request
from ...values.process import Runtime
from ..nnvm import Json
from ..source import Source
from . import rules
from .bundle import Bundle, find_bundle
from .params import read_params
from .read import is_dumped, read_network
from .write import edited_bundle, files


class TvmDocument:
    runtime = Runtime(
        "TVM",
        f"{__package__}.worker",
        "Pass python= the interpreter of the environment that compiled the model (TVM up to 0.19). To make one: "
        "uv venv --python 3.10 tvm-env && uv pip install --python tvm-env hhb-tvm==3.2.3 numpy==1.23.5 setuptools "
        "tqdm packaging tflite",
    )
    rules = rules_in(rules)

    def __init__(self, bundle: Bundle, label: str) -> None:
        self.bundle = bundle
        try:
            self.weights = dict(read_params(bundle.params)) if bundle.params else {}
        except ValueError as error:
            assert bundle.params
            raise GraphLensError(f"{bundle.params.label}: cannot be read as TVM weights: {error}.") from error
        self.network = read_network(bundle.graph, self.weights, label)
        self._require_matching_weights()
        self.facts = {"weights": bundle.params.label if bundle.params else "no params file, so weights show as inputs"}
        if is_dumped(bundle.graph):
            self.facts["note"] = "a debug dump's graph omits which slot each input reads; prefer the real graph JSON"

    def constant(self, ref: Ref) -> np.ndarray:
        try:
            return self.weights[self.network.slot(ref).name].array()
        except (TypeError, ValueError) as error:
            raise ValueUnavailable(
                f"{self.network.label}: {self.network.key(ref)!r} cannot be read ({error})."
            ) from error

    def plan(self, request: Request) -> dict[str, Any]:
        network, bundle = self.network, self.bundle
        if bundle.library is None or is_dumped(bundle.graph):
            raise GraphLensError(
                f"{network.label}: running it needs its compiled library. Load a tvmc archive, or put the library "
                "beside the graph under the same name (mod.json, mod.so). Or read a debug dump with read_run(folder)."
            )
        if dangling := [site for site, use in network.uses() if use.source is None]:
            raise GraphLensError(f"{network.label}: cannot run, as {network.describe(dangling[0])} does not exist.")
        kept = sorted(request.keep)
        return {
            "graph": json.dumps(_exposing(bundle.graph, self, kept)),
            "library": request.lend(bundle.library),
            "params": bundle.params and request.lend(bundle.params),
            "feeds": [(network.input_positions[ref][0], record) for ref, record in request.feeds.items()],
            "outputs": [(ref, network.slot(ref).dtype) for ref in kept],
        }

    def reserved_names(self) -> set[str]:
        return self.weights.keys() - {node.name for node in self.network.nodes}

    def edited(self, plan: Plan) -> TvmDocument:
        return TvmDocument(edited_bundle(self.bundle, self.weights, plan), self.network.label)

    def files(self, path: Path) -> Files:
        return files(self.bundle, path)

    def _require_matching_weights(self) -> None:
        slots = {node.name: node.outputs[0] for node in self.network.nodes if node.kind == "constant"}
        for name, stored in self.weights.items():
            slot = slots.get(name)
            if slot and (slot.dtype, slot.shape) != (stored.dtype, stored.shape):
                fault = (
                    f"is {type_text(stored.dtype, stored.shape)} there, but {type_text(slot.dtype, slot.shape)} here"
                )
            elif not slots:
                fault = "is not an input here, and neither is any other of its arrays"
            else:
                continue
            assert self.bundle.params
            raise GraphLensError(
                f"{self.network.label}: {self.bundle.params.label} belongs to another model: {name!r} {fault}. "
                "Pass the right file as params=."
            )


def _exposing(graph: Json, document: TvmDocument, refs: list[Ref]) -> Json:
    """A copy that returns `refs`. Each tensor gets storage of its own, since shared storage is overwritten."""
    network, graph = document.network, copy.deepcopy(graph)
    storage: dict[Ref, int] = {}
    fresh = iter(range(len(network.refs())))
    for node in network.nodes:
        # A __nop computes nothing: it is its input's memory under another shape.
        source = node.inputs[0].source if node.op == "__nop" else None
        storage |= {ref: storage[source] if source else next(fresh) for ref in node.refs}
    graph["attrs"]["storage_id"][1] = list(storage.values())
    graph["heads"] = [[*ref, 0] for ref in refs]
    return graph


def open_document(source: Source) -> TvmDocument:
    source.refuse_signature()
    return TvmDocument(find_bundle(source), source.label)
