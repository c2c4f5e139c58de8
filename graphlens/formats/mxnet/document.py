"""An MXNet model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...files.atomic import Files
from ...graph.records import Ref
from ...graph.text import counted, listed
from ...naming.plan import Plan
from ...values.capture import Request
from ...values.process import Runtime
from ..source import Source
from .brief import brief
from .checkpoint import Checkpoint, find_checkpoint
from .edit import edited_symbol
from .read import read_symbol
from .rules import RULES
from .weights import Weights


class MxnetDocument:
    """A loaded symbol with its weights. Raises GraphLensError if the weights belong to another symbol."""

    runtime = Runtime(
        "MXNet",
        f"{__package__}.worker",
        "MXNet needs an environment of its own. Make one with: uv venv --python 3.11 mxnet-env && "
        "uv pip install --python mxnet-env mxnet==1.9.1 numpy==1.23.5, and pass python='mxnet-env/bin/python'.",
    )
    rules = RULES

    def __init__(self, checkpoint: Checkpoint, label: str) -> None:
        self.checkpoint = checkpoint
        self.parsed = read_symbol(checkpoint.symbol, label)
        self.network = self.parsed.network
        self.weights = Weights(self.parsed, checkpoint.params)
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
        return self.weights.array(ref[0])

    def brief(self, request: Request) -> dict[str, Any]:
        return brief(self.parsed, self.weights, request)

    def reserved_names(self) -> set[str]:
        return {key.removeprefix("arg:").removeprefix("aux:") for key in self.weights.unused}

    def edited(self, plan: Plan) -> MxnetDocument:
        checkpoint = Checkpoint(edited_symbol(self.parsed, plan), self.weights.renamed(plan.node_names))
        return MxnetDocument(checkpoint, self.network.label)

    def files(self, path: Path) -> Files:
        return self.checkpoint.files(path)


def open_document(source: Source) -> MxnetDocument:
    """Reads an MXNet model. Raises ValueError if the file is damaged."""
    source.refuse_signature()
    return MxnetDocument(find_checkpoint(source), source.label)
