"""The values of the small integer tensors that shapes are computed with. Each rule is told its output's shape."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .operands import Operands
from .shapes import slices
from .size import Size, add, divide, is_at_least, multiply, subtract

ValueRule = Callable[[Operands, Any], Any]


def _elementwise(function: Callable[..., Any]) -> ValueRule:
    return lambda node, _: np.frompyfunc(function, len(node.slots), 1)(*map(node.value, node.slots))


def _equal(a: Size, b: Size) -> bool | None:
    if a is not None and a == b:
        return True
    return False if is_at_least(a, add(b, 1)) or is_at_least(b, add(a, 1)) else None


def _slice(node: Operands, _: Any) -> Any:
    value = node.value()
    for axis, *ends in slices(node):
        if not all(isinstance(end, int) for end in ends):
            raise LookupError(ends)
        value = value.take(range(value.shape[axis])[slice(*ends)], axis)
    return value


def _concat(node: Operands, shape: Any) -> Any:
    if len(shape) == 1:
        return [size for slot in node.slots for size in node.sizes(slot)]
    return np.concatenate(list(map(node.value, node.slots)), node.attrs["axis"])


def _cast(node: Operands, _: Any) -> Any:
    is_exact = node.attrs["to"] == _INT64 and not any(isinstance(item, float) for item in node.value().flat)
    return node.value() if is_exact else None


_INT64 = 7
VALUE_RULES: dict[str, ValueRule] = {
    **dict.fromkeys(("Identity", "Reshape", "Squeeze", "Unsqueeze"), lambda node, shape: node.value().reshape(shape)),
    "Add": _elementwise(add),
    "Sub": _elementwise(subtract),
    "Mul": _elementwise(multiply),
    "Div": _elementwise(divide),
    "Neg": _elementwise(lambda size: multiply(size, -1)),
    "Equal": _elementwise(_equal),
    "Where": _elementwise(lambda condition, a, b: None if condition is None else a if condition else b),
    "Cast": _cast,
    "Concat": _concat,
    "ConstantOfShape": lambda node, shape: np.full(shape, np.ravel(node.attrs["value"]).item(), object),
    "Gather": lambda node, _: node.value().take(node.value(1).astype(int), node.attrs.get("axis", 0)),
    "Shape": lambda node, _: node.shape()[node.attrs.get("start") : node.attrs.get("end")],
    "Slice": _slice,
    "Transpose": lambda node, _: node.value().transpose(node.attrs.get("perm")),
}
