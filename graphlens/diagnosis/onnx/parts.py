"""Some nodes of a model as a model of their own, fed with the values that they read in a run of the whole."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ...formats.onnx.document import OnnxDocument
from ...formats.onnx.extract import extracted
from ...graph.records import TensorId
from ...model import LoadedModel
from ...values.run import RunValues
from ..samples import Feed


class Part(NamedTuple):
    model: LoadedModel
    feed: Feed
    outputs: list[TensorId]
    """The tensors of the whole model that its outputs are."""


class PartCutter:
    def __init__(self, run: RunValues[LoadedModel]) -> None:
        self._run, self._network = run, run.network
        network = run.network
        useful = network.ancestors(ref[0] for ref in network.output_positions)
        self.nodes = [node.id for node in network.in_order(network.main) if node.kind == "op" and node.id in useful]
        """The operators that lead to an output, in order."""
        self._fixed = {node.id for node in network.nodes if node.kind == "constant"}
        self._readers: dict[TensorId, set[int]] = {}
        for node in map(network.nodes.__getitem__, self.nodes):
            if all(ref[0] in self._fixed for ref in network.needs(node)):
                self._fixed.add(node.id)
            for ref in network.needs(node):
                self._readers.setdefault(ref, set()).add(node.id)

    def part(self, nodes: Collection[int]) -> Part:
        """Its outputs are what the rest of the model reads, since any other would keep an optimiser from fusing.

        For the same reason, what is made from constants alone is made again.
        """
        network, model, members = self._network, self._run.model, set(nodes)
        chosen = [network.nodes[node] for node in self.nodes if node in members]
        read = (ref for node in chosen for ref in network.needs(node))
        inputs = list(dict.fromkeys(ref for ref in read if ref[0] not in members and ref[0] not in self._fixed))
        outputs = [
            ref
            for node in chosen
            for ref in node.refs
            if ref in network.output_positions or not self._readers.get(ref, members) <= members
        ]
        whole = model.document
        assert isinstance(whole, OnnxDocument)
        proto = extracted(
            whole.parsed, whole.defined, whole.types.annotated(), outputs, inputs, self._run, as_declared=True
        )
        document = OnnxDocument(proto, whole.parsed.weights, f"part of {network.label}")
        feed = dict(zip(document.network.required_inputs, map(self._run.value, inputs), strict=True))
        return Part(LoadedModel(model.format, document, workers=model.workers), feed, outputs)
