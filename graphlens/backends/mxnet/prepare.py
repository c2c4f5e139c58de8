"""Describes a run for the MXNet worker."""

from __future__ import annotations

from ...errors import GraphLensError
from ...execution.backend import RunRequest
from ...formats.mxnet.operators import PARTITION, is_random
from ...formats.mxnet.read import ParsedSymbol
from ...formats.mxnet.weights import Weights
from ...formats.nnvm import Json
from ...graph.records import Graph, Node, TensorId, UseSite
from ...values.tensor_file import TensorFile
from .program import NodeEntry, Program


def prepare(parsed: ParsedSymbol, weights: Weights, request: RunRequest) -> Program:
    """Returns the worker's program, and writes the weights to a file for it."""
    inlined, file = _InlinedSymbol(parsed), TensorFile(request.folder / "weights.bin")
    stored = {
        index: (file.write(weights.array(ref[0])), weights[ref[0]].storage)
        for ref, (index, _) in inlined.entries.items()
        if parsed.network.nodes[ref[0]].kind == "constant" and ref not in request.fed
    }
    return Program(
        nodes=inlined.nodes,
        origins=inlined.origins,
        attrs=parsed.graphs[0].get("attrs", {}),
        numpy_shapes=parsed.numpy_shapes,
        wanted=[(ref, entry) for ref, entry in inlined.entries.items() if ref in request.keep],
        random=[index for index, node in enumerate(inlined.nodes) if is_random(node)],
        skipped=inlined.skipped,
        feeds={inlined.entries[ref][0]: ref for ref in request.fed},
        weights_file=str(file.path),
        weights=stored,
    )


class _InlinedSymbol:
    """The symbol as one list of nodes, in which each partition is replaced by its subgraph's nodes."""

    def __init__(self, parsed: ParsedSymbol) -> None:
        self._parsed, self._network = parsed, parsed.network
        self.nodes: list[Json] = []
        """Producers come first."""
        self.origins: list[tuple[int, str]] = []
        """The id and title of the node that each one stands for."""
        self.entries: dict[TensorId, NodeEntry] = {}
        """Where each tensor is, in execution order. A partition's inputs and outputs share another tensor's entry."""
        self.skipped: list[tuple[int, str]] = []
        """The subgraphs that stay closed, and why."""
        self._add_graph(self._network.main)

    def _add_graph(self, graph: Graph) -> None:
        for node in self._network.in_order(graph):
            if (node.id, 0) in self.entries:
                continue
            inputs = [self._entry(UseSite(graph.id, node.id, slot)) for slot in node.inputs]
            if node.op == PARTITION:
                self._add_partition(node, inputs)
            else:
                self._add_node(node, inputs)

    def _add_partition(self, node: Node, inputs: list[NodeEntry]) -> None:
        if (body := self._parsed.body(node)) is None:
            raise GraphLensError(f"{self._network.label}: cannot run, as {node.title} does not fit its subgraph.")
        self.entries |= {use.source: entry for use, entry in zip(body.inputs, inputs, strict=True) if use.source}
        self._add_graph(body)
        self.entries |= {ref: self._entry(UseSite(body.id, None, ref[1])) for ref in node.refs}

    def _add_node(self, node: Node, inputs: list[NodeEntry]) -> None:
        self.entries |= {ref: (len(self.nodes), ref[1]) for ref in node.refs}
        entry = {key: value for key, value in self._parsed.node_json[node.id].items() if key != "control_deps"}
        self.nodes.append({**entry, "inputs": inputs})
        self.origins.append((node.id, node.title))
        for body in node.bodies:
            self.skipped.append((body, f"MXNet runs {node.title} as one step, and shows nothing inside it"))

    def _entry(self, site: UseSite) -> NodeEntry:
        source = self._network.use(site).source
        if source is None or source not in self.entries:
            fault = "depends on itself" if source else "does not exist"
            raise GraphLensError(f"{self._network.label}: cannot run, as {self._network.describe(site)} {fault}.")
        return self.entries[source]
