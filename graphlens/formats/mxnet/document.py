"""An MXNet model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ValueUnavailable
from ...files.atomic import Files
from ...graph.records import Ref
from ...graph.text import counted, listed
from ...naming.findings import rules_in
from ...naming.plan import Plan
from ...values.capture import Request
from ...values.process import Runtime
from ...values.spool import Spool
from ..source import Source
from . import partition_rules, rules
from .checkpoint import Checkpoint, find_checkpoint
from .inlining import Inlined
from .read import read_symbol
from .weights import Weights
from .write import edited_symbol


class MxnetDocument:
    runtime = Runtime(
        "MXNet",
        f"{__package__}.worker",
        "MXNet needs an environment of its own. Make one with: uv venv --python 3.11 mxnet-env && "
        "uv pip install --python mxnet-env mxnet==1.9.1 numpy==1.23.5, and pass python='mxnet-env/bin/python'.",
    )
    rules = rules_in(rules, partition_rules)

    def __init__(self, checkpoint: Checkpoint, label: str) -> None:
        self.checkpoint = checkpoint
        self.reading = read_symbol(checkpoint.symbol, label)
        self.network = self.reading.network
        self.weights = Weights(self.reading, checkpoint.params)
        for node in self.network.nodes_of(self.network.main):
            if node.id in self.weights.aux_states:
                node.op = "AuxState"
            # MXNet's default. Without a shape there is nothing to generate, and any dtype may be passed.
            if node.kind == "input" and node.outputs[0].shape is not None:
                node.outputs[0].dtype = node.outputs[0].dtype or "float32"
        params, unused = checkpoint.params, sorted(self.weights.unused)
        self.facts = {"weights": params.label if params else "no params file, so any weights show as inputs"}
        if unused:
            self.facts["unused"] = f"{counted(len(unused), 'array')} of the params: {listed(map(repr, unused), 3)}"

    def constant(self, ref: Ref) -> np.ndarray:
        try:
            return self.weights[ref[0]].array()
        except (IndexError, ValueError) as error:
            raise ValueUnavailable(
                f"{self.network.label}: {self.network.key(ref)!r} cannot be read ({error})."
            ) from error

    def plan(self, request: Request) -> dict[str, Any]:
        inlined = Inlined(self.reading)
        wanted = [(ref, entry) for ref, entry in inlined.entries.items() if ref in request.keep]
        weights = Spool(request.folder / "weights.bin")
        stored = {
            index: (weights.write(self.constant(ref)), self.weights[ref[0]].storage)
            for ref, (index, _) in inlined.entries.items()
            if self.network.nodes[ref[0]].kind == "constant" and ref not in request.feeds
        }
        return {
            "nodes": inlined.nodes,
            "origins": inlined.origins,
            "attrs": self.reading.graphs[0].get("attrs", {}),
            "numpy_shapes": self.reading.numpy_shapes,
            "wanted": wanted,
            "skipped": inlined.skipped,
            "feeds": {inlined.entries[ref][0]: record for ref, record in request.feeds.items()},
            "weights": (weights.path, stored),
            "seed": request.seed,
        }

    def reserved_names(self) -> set[str]:
        return {key.removeprefix("arg:").removeprefix("aux:") for key in self.weights.unused}

    def edited(self, plan: Plan) -> MxnetDocument:
        checkpoint = Checkpoint(edited_symbol(self.reading, plan), self.weights.renamed(plan.node_names))
        return MxnetDocument(checkpoint, self.network.label)

    def files(self, path: Path) -> Files:
        return self.checkpoint.files(path)


def open_document(source: Source) -> MxnetDocument:
    source.refuse_signature()
    return MxnetDocument(find_checkpoint(source), source.label)
