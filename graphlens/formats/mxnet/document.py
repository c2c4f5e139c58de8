"""An MXNet model, joined from the parts in this folder."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...files.atomic import Files
from ...graph.records import TensorId
from ...graph.text import counted, listed
from ...naming.plan import Plan
from ..source import Source
from .checkpoint import Checkpoint, find_checkpoint
from .edit import edited_symbol
from .read import read_symbol
from .rules import RULES
from .rules.partitions import soundly_merged
from .weights import Weights


class MxnetDocument:
    """A loaded symbol with its weights. Raises GraphLensError if the weights belong to another symbol."""

    rules = RULES

    def __init__(self, checkpoint: Checkpoint, label: str) -> None:
        self.checkpoint = checkpoint
        self.soundly_merged: set[tuple[int, str]] = set()
        """The partitions' inputs, by graph and name, that a repair merged because they were one tensor."""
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

    def constant(self, ref: TensorId) -> np.ndarray:
        return self.weights.array(ref[0])

    def reserved_names(self) -> set[str]:
        return {key.removeprefix("arg:").removeprefix("aux:") for key in self.weights.unused}

    def edited(self, plan: Plan) -> MxnetDocument:
        checkpoint = Checkpoint(edited_symbol(self.parsed, plan), self.weights.renamed(plan.node_names))
        edited = MxnetDocument(checkpoint, self.network.label)
        edited.soundly_merged = soundly_merged(self, plan)
        return edited

    def files(self, path: Path) -> Files:
        return self.checkpoint.files(path)


def open_document(source: Source) -> MxnetDocument:
    """Reads an MXNet model. Raises ValueError if the file is damaged."""
    source.refuse_signature()
    return MxnetDocument(find_checkpoint(source), source.label)
