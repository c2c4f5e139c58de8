"""A network that remembers where in the file its graphs, tensors and signature keys are."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...graph.grouping import grouped
from ...graph.network import Network
from ...graph.records import Node, Ref, Side

if TYPE_CHECKING:
    from .schema import Key, ModelFile, Operator, Signature, StoredTensor

OMITTED = -1
"""The tensor index of an optional input or output that is left out."""

VARIABLE, INTERMEDIATE, SCRATCH, UNWRITTEN = "Variable", "Intermediate", "Scratch", "Unwritten"
"""The ops of source nodes that are neither inputs nor constants."""


class BoundKey(NamedTuple):
    key: Key
    ref: Ref
    position: int | None
    """None if the graph's own list has no place left for it."""


class BoundSignature(NamedTuple):
    signature: Signature
    graph: int
    keys: dict[Side, list[BoundKey]]
    """In the signature's order."""


class FlatNetwork(Network):
    def __init__(self, label: str, file: ModelFile, main: int) -> None:
        super().__init__(label)
        self.file = file
        self.subgraph_indices = [main, *(index for index in range(len(file.subgraphs)) if index != main)]
        """The file's index of each graph."""
        self.signatures: list[BoundSignature] = []
        self.shown: dict[int, BoundSignature] = {}
        """For each graph, the signature whose keys its inputs and outputs carry."""

    def index(self, ref: Ref) -> int:
        index = self.slot(ref).flat_index
        assert index is not None
        return index

    def stored(self, ref: Ref) -> StoredTensor:
        return self.file.subgraphs[self.subgraph_indices[self.nodes[ref[0]].graph]].tensors[self.index(ref)]

    def operator(self, node: Node) -> Operator:
        """The file's record of a node whose kind is "op"."""
        assert node.file_index is not None
        return self.file.subgraphs[self.subgraph_indices[node.graph]].operators[node.file_index]

    @cached_property
    def writers(self) -> dict[tuple[int, int], list[Ref]]:
        """The slots that stand for each (graph, tensor index). A healthy file has one for each."""
        return grouped(self.refs(), lambda ref: (self.nodes[ref[0]].graph, self.index(ref)))

    def is_read_unwritten(self, ref: Ref, reader: int | None) -> bool:
        """Whether a node, or else the graph's caller, would find the tensor's memory untouched."""
        node = self.nodes[ref[0]]
        return node.op == UNWRITTEN or (reader is not None and node.id >= reader)
