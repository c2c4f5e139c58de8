"""Node attributes as Python values."""

from __future__ import annotations

import math
from typing import Any

from ...graph.text import type_text
from .tensors import MAX_RANK, Proto, array_of, dtype_of, shape_of

_SHOWN_UP_TO = 64


def attribute(node: Proto, name: str) -> Proto | None:
    """Returns the node's attribute, or None. Indexing the proto's map instead would add a missing one."""
    return node.attr[name] if name in node.attr else None  # noqa: SIM401


def attributes(node: Proto) -> dict[str, Any]:
    """Returns all the node's attributes, and its device, as plain Python values."""
    values = {name: _plain("list", node.attr[name]) for name in sorted(node.attr)}
    return values | ({"device": node.device} if node.device else {})


def _plain(kind: str, value: Any) -> Any:
    match kind:
        case "list":  # An AttrValue or its ListValue, which name their fields alike.
            items = [(field.name, item) for field, item in value.ListFields()]
            if hasattr(value, "placeholder"):
                return _plain(*items[0]) if items else None
            return [_plain(name, item) for name, repeated in items for item in repeated]
        case "s":
            return value.decode(errors="backslashreplace")
        case "type":
            return dtype_of(value)
        case "shape":
            return shape_of(value)
        case "func":
            return f"function {value.name}"
        case "placeholder":
            return f"${value}"
        case "tensor":
            return _plain_tensor(value)
    return value


def _plain_tensor(tensor: Proto) -> Any:
    dims = [dim.size for dim in tensor.tensor_shape.dim]
    if len(dims) > MAX_RANK or math.prod(filter(None, dims)) > _SHOWN_UP_TO:
        return type_text(dtype_of(tensor.dtype), shape_of(tensor.tensor_shape))
    try:
        return array_of(tensor).tolist()
    except ValueError:
        return "(unreadable)"
