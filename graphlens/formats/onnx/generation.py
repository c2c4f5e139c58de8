"""The subgraphs of onnxruntime's text generation operators, whose inputs and outputs must keep their names.

Every standard operator binds a subgraph by position. These look for names such as `input_ids` and `logits`, and
refuse a subgraph that lacks them.
"""

from __future__ import annotations

from ...errors import GraphLensError
from ...graph.records import SIDES, Graph, TensorId
from .protos import Body
from .read import ParsedModel

_OPERATORS = {"BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}


def generation_graphs(parsed: ParsedModel) -> list[Graph]:
    """The encoders and decoders that generation operators hold."""
    network = parsed.network
    owners = ((graph, network.nodes[graph.owner]) for graph in network.graphs if graph.owner is not None)
    return [
        graph
        for graph, owner in owners
        if owner.op in _OPERATORS and parsed.node_proto(owner).domain == "com.microsoft"
    ]


def required_names(parsed: ParsedModel) -> dict[TensorId, str]:
    """The tensors that generation operators find by name, each with that name. No graph has a name twice."""
    network, required = parsed.network, dict[TensorId, str]()
    for graph in generation_graphs(parsed):
        ports = reversed([*graph.inputs, *graph.outputs])
        holders = {use.name: use.source for use in ports if use.name and use.source}
        required |= {ref: name for name, ref in holders.items() if network.graph_of(ref) is graph}
    return required


def verify_required_names(parsed: ParsedModel, edited: list[Body]) -> None:
    """Raise GraphLensError if an edit took a name from the inputs or outputs of a generation operator's subgraph."""
    network = parsed.network
    for graph in generation_graphs(parsed):
        for side in SIDES:
            if lost := {use.name for use in graph.ports(side)} - {"", *edited[graph.id].port_names(side)}:
                raise GraphLensError(
                    f"{network.label}: {min(lost)!r} must keep its name, since onnxruntime finds the {side}s of "
                    f"{graph.title} by name. Rename another tensor instead."
                )
