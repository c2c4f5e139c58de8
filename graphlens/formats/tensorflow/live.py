"""A GraphDef of our own from the objects that a notebook holds, without importing TensorFlow."""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.types_pb2 import DT_RESOURCE, DT_STRING, DT_VARIANT

from ...graph.fresh import FreshNames
from .tensors import Proto, tensor_of


def graph_of(live: Any) -> Proto:
    """Returns a copy of a live GraphDef, or a concrete function's graph with its captured values stored in it."""
    if hasattr(live, "SerializeToString"):
        return GraphDef.FromString(live.SerializeToString())
    graph = GraphDef.FromString(live.graph.as_graph_def(add_shapes=True).SerializeToString())
    nodes = {node.name: node for node in graph.node}
    fresh = FreshNames(nodes, str.lower)
    variables = {id(variable.handle): variable for variable in live.variables}
    captured = live.captured_inputs
    for outer, inner in zip(captured, live.inputs[len(live.inputs) - len(captured) :], strict=True):
        node = nodes[inner.op.name]
        if id(outer) in variables:
            _make_variable(graph, node, variables[id(outer)], fresh)
        elif outer.dtype.as_datatype_enum not in (DT_RESOURCE, DT_VARIANT):
            _make_constant(node, outer)
    return graph


def _make_constant(node: Proto, value: Any) -> None:
    code = value.dtype.as_datatype_enum
    node.op = "Const"
    node.ClearField("attr")
    node.attr["dtype"].type = code
    node.attr["value"].tensor.CopyFrom(
        tensor_of(np.asarray(value.numpy(), object if code == DT_STRING else None), code)
    )


def _make_variable(graph: Proto, node: Proto, variable: Any, fresh: FreshNames) -> None:
    """The placeholder comes to pass on the handle of a variable, once that has been given its value."""
    value, handle, assign = (graph.node.add(name=fresh.take(f"{node.name}/{p}")) for p in ("value", "handle", "assign"))
    _make_constant(value, variable)
    handle.op, assign.op, node.op = "VarHandleOp", "AssignVariableOp", "Identity"
    handle.attr["dtype"].type = assign.attr["dtype"].type = value.attr["dtype"].type
    handle.attr["shape"].shape.CopyFrom(value.attr["value"].tensor.tensor_shape)
    handle.attr["shared_name"].s = handle.name.encode()
    assign.input[:] = handle.name, value.name
    node.input[:] = handle.name, f"^{assign.name}"
    node.ClearField("attr")
    node.attr["T"].type = DT_RESOURCE
