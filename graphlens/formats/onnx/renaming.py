"""Writing names into a copy of the proto, by position and never by matching text."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from onnx import GraphProto, ModelProto

from ...graph.fresh import FreshNames, made_unique
from ...graph.records import Graph, TensorId, UseSite
from .binding import Definitions, scopes
from .generation import required_names
from .protos import Body, bodies_of_copy, copied, delete
from .read import ParsedModel


class PrivateCopy(NamedTuple):
    """A copy of the model in which every tensor has a unique name, so runtimes accept it whatever the original says."""

    proto: ModelProto
    bodies: list[Body]
    unique_names: dict[TensorId, str]
    """The unique name of each tensor. It is the original name wherever that is the first of its spelling."""
    loose: dict[UseSite, str]
    """The uses that have no source, under names that nothing defines."""


def private_copy(
    parsed: ParsedModel, defined: Definitions, *, runnable: bool = True, read_only: bool = False
) -> PrivateCopy:
    """Copy the model, giving a suffix to each repeated or empty name.

    In a `runnable` copy the inputs and outputs of a generation operator's subgraph keep their original names, which
    onnxruntime needs. Their entries in `unique_names` stay unique, and so may name nothing in the proto. If the caller
    promises `read_only`, a model that needs no new name is not copied.
    """
    network = parsed.network
    refs = network.refs()
    names = [slot.name for node in network.nodes for slot in node.outputs.values()]
    unique = made_unique(names, "unnamed")
    unbound = [site for site, _ in network.unbound()]
    fresh = FreshNames(unique if unbound else ())
    loose = {site: fresh.take("unbound") for site in unbound}
    needs_names = unique is not names or bool(loose)
    proto = copied(parsed.proto) if needs_names or not read_only else parsed.proto
    copy = PrivateCopy(proto, bodies_of_copy(proto, parsed.bodies), dict(zip(refs, unique, strict=True)), loose)
    if needs_names:
        unique_names = copy.unique_names | (required_names(parsed) if runnable else {})
        write_names(
            parsed, defined, copy.bodies, unique_names, lambda site, ref: unique_names[ref] if ref else loose[site]
        )
    return copy


def write_names(
    parsed: ParsedModel,
    defined: Definitions,
    target: list[Body],
    names: Mapping[TensorId, str],
    use_name: Callable[[UseSite, TensorId | None], str],
) -> None:
    """Give each definition its name from `names`, and each use the one that `use_name` gives for it and its source."""
    network = parsed.network
    for graph, body in zip(network.graphs, target, strict=True):
        for position, use in enumerate(graph.inputs):
            assert use.source
            body.set_port_name("input", position, names[use.source])
        for position, use in enumerate(graph.outputs):
            body.set_port_name("output", position, use_name(UseSite(graph.id, None, position), use.source))
        for node in network.nodes_of(graph):
            if node.id in parsed.initializers:
                list_name, index = parsed.initializers[node.id]
                stored = getattr(body.proto, list_name)[index]
                (stored if list_name == "initializer" else stored.values).name = names[node.id, 0]
            elif node.file_index is not None:
                proto, renamed = body.proto.node[node.file_index], {}
                for slot, use in node.inputs.items():
                    proto.input[slot] = renamed[use.name] = use_name(UseSite(graph.id, node.id, slot), use.source)
                for slot, output in node.outputs.items():
                    proto.output[slot] = renamed[output.name] = names[node.id, slot]
                for configuration in proto.device_configurations:
                    for spec in configuration.sharding_spec:
                        spec.tensor_name = renamed.get(spec.tensor_name, spec.tensor_name)
        _move_annotations(parsed, defined, graph, body, names)


def annotated(parsed: ParsedModel, defined: Definitions, graph: Graph, name: str) -> list[TensorId]:
    """The tensors that an annotation in `graph` may describe."""
    found = (defined[scope].get(name) for scope, _ in scopes(parsed.network, graph, None))
    return next(filter(None, found), [])


def _move_annotations(
    parsed: ParsedModel, defined: Definitions, graph: Graph, body: Body, names: Mapping[TensorId, str]
) -> None:
    """Annotations follow their tensor. One that could describe several is dropped: inference makes it again."""
    doubtful = []
    for index, info in enumerate(body.proto.value_info):
        meant = {names[ref] for ref in annotated(parsed, defined, graph, info.name)}
        if len(meant) > 1:
            doubtful.append(index)
        elif meant:
            info.name = meant.pop()
    delete(body.proto.value_info, doubtful)

    def moved(name: str) -> str:
        meant = {names[ref] for ref in annotated(parsed, defined, graph, name)}
        return meant.pop() if len(meant) == 1 else name

    if isinstance(body.proto, GraphProto):
        for note in body.proto.quantization_annotation:
            note.tensor_name = moved(note.tensor_name)
            for parameter in note.quant_parameter_tensor_names:
                parameter.value = moved(parameter.value)
