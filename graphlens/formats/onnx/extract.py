"""Cutting a runnable part out of the main graph."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, TypeProto, ValueInfoProto, numpy_helper

from ...errors import GraphLensError
from ...graph.fresh import made_unique
from ...graph.network import Network
from ...graph.reach import reached
from ...graph.records import Node, TensorId
from ...graph.types import is_array_type
from ...values.run import RunValues
from .binding import Definitions
from .dtypes import tensor_type
from .inference.types import Types
from .protos import copied
from .read import ParsedModel
from .renaming import private_copy


def extracted(
    parsed: ParsedModel,
    defined: Definitions,
    types: Types,
    outputs: list[TensorId],
    inputs: list[TensorId],
    run: RunValues | None,
    *,
    as_declared: bool = False,
) -> ModelProto:
    """A model of the main graph's nodes between `inputs` and `outputs`. A run's values become the inputs' defaults.

    It is built from the private copy, so a name that the original repeats gets a suffix. With
    `as_declared`, the run only fills in unknown types, so that an optimiser sees the part as it does in the model.
    """
    network, copy = parsed.network, private_copy(parsed, defined)
    if not outputs or any(network.graph_of(ref).id for ref in (*outputs, *inputs)):
        raise GraphLensError(f"{network.label}: a part needs at least one output, and all its ends in the main graph.")
    nodes = _between(network, outputs, set(inputs))
    kept = {node.id for node in nodes}
    if loose := next((site for site in copy.loose if site.node in kept), None):
        raise GraphLensError(f"{network.label}: {network.describe(loose)} has no certain source. Settle it with fix().")
    inputs = list(dict.fromkeys([*inputs, *((node.id, 0) for node in nodes if node.kind == "input")]))
    unique_names = copy.unique_names

    def port(ref: TensorId) -> ValueInfoProto:
        dtype, shape = network.slot(ref).type
        if run and not (as_declared and dtype and shape is not None):
            dtype, shape = run.type(ref)
        if dtype is None and ref in inputs:
            raise GraphLensError(
                f"{network.label}: the dtype of {network.key(ref)!r} is unknown. Pass run=model.run()."
            )
        type = tensor_type(dtype, shape) if is_array_type(dtype) else types.get(ref) or TypeProto()
        return ValueInfoProto(name=unique_names[ref], type=type)

    whole = copied(copy.proto.graph)
    part = copy.proto
    for field in ("graph", "training_info", *(() if any(node.bodies for node in nodes) else ("functions",))):
        part.ClearField(field)
    part.ir_version, part.graph.name = max(part.ir_version, 4), f"{whole.name}_part"
    part.graph.input.extend(map(port, inputs))
    part.graph.input.extend(port(ref) for ref in network.input_positions if ref[0] in kept and ref not in inputs)
    part.graph.output.extend(map(port, outputs))
    for node in nodes:
        if node.id in parsed.initializers:
            field, index = parsed.initializers[node.id]
            getattr(part.graph, field).append(getattr(whole, field)[index])
            if run and (node.id, 0) in run.store.values:  # The run replaced this default.
                del getattr(part.graph, field)[-1]
                part.graph.initializer.append(
                    numpy_helper.from_array(run.value((node.id, 0)), unique_names[node.id, 0])
                )
        elif node.file_index is not None:
            part.graph.node.append(whole.node[node.file_index])
            for slot in (slot for slot in node.outputs if (node.id, slot) in inputs):
                part.graph.node[-1].output[slot] = made_unique(
                    [*unique_names.values(), unique_names[node.id, slot]], ""
                )[-1]
    names = made_unique([proto.name for proto in part.graph.node], "node")
    for proto, name in zip(part.graph.node, names, strict=True):
        proto.name = proto.name and name
    for ref in inputs:
        if run and not as_declared and isinstance(value := run.value(ref), np.ndarray):
            part.graph.initializer.append(numpy_helper.from_array(value, unique_names[ref]))
    return part


def _between(network: Network, outputs: list[TensorId], inputs: set[TensorId]) -> list[Node]:
    def producers(refs: list[TensorId]) -> list[int]:
        return [ref[0] for ref in refs if ref not in inputs]

    found = reached(producers(outputs), lambda node: producers(network.needs(network.nodes[node])))
    return [node for node in network.in_order(network.main) if node.id in found]
