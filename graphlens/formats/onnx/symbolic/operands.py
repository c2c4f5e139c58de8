"""What the rules know about one node."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ....graph.records import Node, TensorId
from .size import Size

Sizes = tuple[Size, ...]


class Operands:
    """A node's attributes, and the shapes and values of its inputs. Asking for an unknown one raises LookupError."""

    def __init__(
        self,
        node: Node,
        opset: int,
        shape_of: Callable[[TensorId], Sizes | None],
        value_of: Callable[[TensorId], np.ndarray | None],
    ) -> None:
        self._node, self._shape_of, self._value_of = node, shape_of, value_of
        self.opset, self.slots, self.outputs = opset, node.inputs.keys(), len(node.outputs)

    @cached_property
    def attrs(self) -> dict[str, Any]:
        attrs = self._node.attrs()
        if any(isinstance(value, str) and value.startswith("@") for value in attrs.values()):
            raise LookupError("Its function's caller gives an attribute.")
        return attrs

    def shape(self, slot: int = 0) -> list[Size]:
        return list(self._known(slot, self._shape_of))

    def value(self, slot: int = 0) -> np.ndarray:
        return self._known(slot, self._value_of)

    def sizes(self, slot: int) -> list[Size]:
        """Return the elements of an input that holds a shape. If only their number is known, each is None."""
        try:
            return list(self.value(slot).flat)
        except LookupError:
            [length] = self.shape(slot)
            if not isinstance(length, int) or length > 64:
                raise
            return [None] * length

    def setting(self, name: str, slot: int, default: Any = None) -> Any:
        """Return a list that old opsets give as an attribute, and newer ones as an input."""
        return self.sizes(slot) if slot in self.slots else self.attrs.get(name, default)

    def _known(self, slot: int, find: Callable[[TensorId], Any]) -> Any:
        source = self._node.inputs[slot].source
        if source is None or (found := find(source)) is None:
            raise LookupError(slot)
        return found
