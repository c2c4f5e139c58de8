"""A network that remembers where in the file its graphs, tensors and signature keys are.

A graph shows the keys of the chosen signature, or else of its first, and only those that have a position in the graph's
own lists of inputs and outputs.
"""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...graph.grouping import grouped
from ...graph.network import Network
from ...graph.records import Node, Side, TensorId
from .meanings import OPS

if TYPE_CHECKING:
    from .schema import ModelFile, Operator, Signature, SignatureKey, StoredTensor

OMITTED = -1
"""The tensor index of an optional input or output that is left out."""

VARIABLE, INTERMEDIATE, SCRATCH, UNWRITTEN = "Variable", "Intermediate", "Scratch", "Unwritten"
"""The ops of source nodes that are neither inputs nor constants."""


class BoundKey(NamedTuple):
    """A signature key, with its tensor and its position among the graph's inputs or outputs."""

    key: SignatureKey
    ref: TensorId
    position: int | None
    """None if the graph's own list has no place left for it."""


class BoundSignature(NamedTuple):
    """A signature, with the id of its graph and its keys bound to tensors of the network."""

    signature: Signature
    graph: int
    keys: dict[Side, list[BoundKey]]
    """In the signature's order."""


class TFLiteNetwork(Network):
    """The network of a TFLite or Circle file. Graph 0 is the file's subgraph `main`; the others keep their order."""

    def __init__(self, label: str, file: ModelFile, main: int) -> None:
        super().__init__(label, OPS)
        self.file = file
        self.subgraph_indices = [main, *(index for index in range(len(file.subgraphs)) if index != main)]
        """The file's index of each graph."""
        self.signatures: list[BoundSignature] = []
        self.active_signatures: dict[int, BoundSignature] = {}
        """For each graph, the signature whose keys its inputs and outputs carry."""

    def index(self, ref: TensorId) -> int:
        """The tensor's index in its subgraph, by which the runtimes address it."""
        index = self.slot(ref).flat_index
        assert index is not None
        return index

    def stored(self, ref: TensorId) -> StoredTensor:
        """The file's record of a tensor."""
        return self.file.subgraphs[self.subgraph_indices[self.nodes[ref[0]].graph]].tensors[self.index(ref)]

    def operator(self, node: Node) -> Operator:
        """The file's record of a node whose kind is "op"."""
        assert node.file_index is not None
        return self.file.subgraphs[self.subgraph_indices[node.graph]].operators[node.file_index]

    @cached_property
    def writers(self) -> dict[tuple[int, int], list[TensorId]]:
        """The slots that stand for each (graph, tensor index). A healthy file has one for each."""
        return grouped(self.refs(), lambda ref: (self.nodes[ref[0]].graph, self.index(ref)))

    def is_read_unwritten(self, ref: TensorId, reader: int | None) -> bool:
        """Whether the tensor is still unwritten when node `reader` reads it. None stands for the graph's caller."""
        node = self.nodes[ref[0]]
        return node.op == UNWRITTEN or (reader is not None and node.id >= reader)
