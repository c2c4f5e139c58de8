"""What a node takes from its opset: the version of its operator, and the attributes that it leaves out."""

from __future__ import annotations

from typing import Any

from onnx import helper

from ...graph.records import Node
from .protos import schema_of
from .read import ParsedModel


def attribute_defaults(parsed: ParsedModel, node: Node) -> dict[str, Any]:
    """Those of the operator's definition in the model's opset, and those that follow from the node's shapes."""
    schema = node.kind == "op" and schema_of(parsed.node_proto(node), parsed.opsets[node.graph])
    if not schema:
        return {}
    defaults = {name: each.default_value for name, each in schema.attributes.items()}
    values = {name: helper.get_attribute_value(default) for name, default in defaults.items() if default.type}
    implied = {name: value for name, value in _implied(parsed, node).items() if name in defaults}
    return implied | {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}


def operator_version(parsed: ParsedModel, node: Node) -> tuple[int, str] | None:
    """The opset in which the operator's definition last changed, and the model's own."""
    versions = parsed.opsets[node.graph]
    schema = node.kind == "op" and schema_of(parsed.node_proto(node), versions)
    return (schema.since_version, f"opset {versions[schema.domain]}") if schema else None


def _implied(parsed: ParsedModel, node: Node) -> dict[str, Any]:
    shapes = {slot: parsed.network.slot(use.source).shape for slot, use in node.inputs.items() if use.source}
    if node.op == "Transpose":
        return {"perm": list(range(len(shape)))[::-1]} if (shape := shapes.get(0)) else {}
    weights = shapes.get(3 if node.op == "QLinearConv" else 1) if "Conv" in node.op else None
    kernel = list(weights[2:]) if weights else node.attrs().get("kernel_shape")
    if not isinstance(kernel, list):
        return {}
    ones, zeros = [1] * len(kernel), [0] * len(kernel)
    window = {"strides": ones, "dilations": ones, "pads": zeros * 2, "output_padding": zeros}
    return window | ({"kernel_shape": kernel} if weights else {})
