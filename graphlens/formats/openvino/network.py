"""A network with the layers that it was read from."""

from __future__ import annotations

from functools import cached_property
from xml.etree.ElementTree import Element

from ...graph.network import Network
from ...graph.records import TensorId
from .layers import Layer, Port
from .meanings import OPS


class IrNetwork(Network):
    """Every layer but a Result is a node. A Result is an entry in its graph's outputs."""

    def __init__(self, label: str, version: int) -> None:
        super().__init__(label, OPS)
        self.version, self.dialect = version, [f"IR {version}"]
        self.indices_are_ports = True
        self.elements: list[Element] = []
        """The <net> or the body of each graph."""
        self.layers: list[Layer] = []
        """The layer of each node."""
        self.results: list[list[Layer]] = []
        """For each graph, the Result at each position of its outputs."""

    def port(self, ref: TensorId) -> Port:
        return self.layers[ref[0]].outputs[ref[1]]

    def output_names(self, result: Layer) -> tuple[str, ...]:
        """The names that a Result has of its own. Version 10 has none."""
        return result.output_names if self.version > 10 else ()

    def results_of(self, ref: TensorId) -> list[Layer]:
        sites = self.readers.get(ref, ())
        return [self.results[site.graph][site.number] for site in sites if site.node is None]

    @cached_property
    def loaded(self) -> set[int]:
        """The nodes that OpenVINO creates: the Parameters, and all that a Result or an Assign depends on."""
        loaded: set[int] = set()
        for graph in self.graphs:
            if graph.owner is None or graph.owner in loaded:
                ends = [use.source[0] for use in graph.inputs + graph.outputs if use.source]
                loaded |= self.ancestors([*ends, *(node.id for node in self.nodes_of(graph) if node.op == "Assign")])
        return loaded

    @cached_property
    def constant_nodes(self) -> set[int]:
        """The main graph's constants, and the nodes that compute from nothing else."""
        found: set[int] = set()
        for node in self.in_order(self.main):
            is_pure = node.kind == "op" and node.op != "ReadValue" and not self.op_info(node).random
            if node.kind == "constant" or (is_pure and all(source in found for source, _ in self.needs(node))):
                found.add(node.id)
        return found
