"""Node attributes as Python values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from ...errors import GraphLensError
from ...graph.text import type_text
from .dtypes import NUMPY_NAMES, described
from .protos import is_standard
from .weights import Weights

_SHOWN_UP_TO = 64
_PLAIN_CONSTANTS = {"float": np.float32, "int": np.int64, "string": object}


def attributes(node: NodeProto, weights: Weights) -> dict[str, Any]:
    """A node's attributes by name, as values fit for JSON. Graphs and large tensors are only described."""

    def plain(value: Any) -> Any:
        match value:
            case bytes():
                return value.decode(errors="backslashreplace")
            case list():
                return [plain(item) for item in value]
            case GraphProto():
                return f"graph {value.name}"
            case TypeProto():
                return type_text(*described(value))
            case TensorProto() if math.prod(value.dims) <= _SHOWN_UP_TO:
                return weights.array(value).tolist()
            case TensorProto() | SparseTensorProto():
                return type_text(*stored_type(value))
        return value

    def decoded(attribute: AttributeProto) -> Any:
        if attribute.ref_attr_name:
            return f"@{attribute.ref_attr_name}"
        try:
            return plain(helper.get_attribute_value(attribute))
        except (ValueError, GraphLensError):
            return "(unreadable)"

    return {plain(attribute.name): decoded(attribute) for attribute in node.attribute}


def stored_type(tensor: TensorProto | SparseTensorProto) -> tuple[str | None, tuple[int, ...]]:
    """The dtype and shape of a stored tensor, without reading its data."""
    code = tensor.data_type if isinstance(tensor, TensorProto) else tensor.values.data_type
    return NUMPY_NAMES.get(code), tuple(tensor.dims)


def constant_of(node: NodeProto) -> TensorProto | SparseTensorProto | None:
    """The value of a Constant node, unless a function's caller supplies it."""
    if node.op_type != "Constant" or not is_standard(node) or len(node.attribute) != 1 or len(node.output) != 1:
        return None
    attribute = node.attribute[0]
    if attribute.ref_attr_name:
        return None
    if attribute.name in ("value", "sparse_value"):
        return attribute.t if attribute.name == "value" else attribute.sparse_tensor
    dtype = _PLAIN_CONSTANTS.get(attribute.name.removeprefix("value_").removesuffix("s"))
    return dtype and numpy_helper.from_array(np.array(helper.get_attribute_value(attribute), dtype))
