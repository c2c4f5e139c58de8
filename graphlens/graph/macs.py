"""How many multiply-accumulates (MACs) an operator does. The tables of meanings choose among these rules."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from .records import Node, Shape, TensorId

_PRODUCT = re.compile(
    "conv(?!ert)|mat_?mul|gem[mv]|einsum|dot|fully_?conn|lstm|gru|rnn|attention|attn|moe|regressor|classifier"
)


class Operands:
    """A node's shapes and attributes, as a rule reads them. Asking for an unknown shape raises LookupError."""

    def __init__(self, node: Node, shape_of: Callable[[TensorId], Shape | None]) -> None:
        self._node, self._shape_of = node, shape_of

    def has(self, slot: int) -> bool:
        return slot in self._node.inputs

    def gives(self, slot: int) -> bool:
        return slot in self._node.outputs

    def input(self, slot: int) -> tuple[int, ...]:
        return self._known(self._node.inputs[slot].source)

    def output(self, slot: int = 0) -> tuple[int, ...]:
        return self._known((self._node.id, slot) if self.gives(slot) else None)

    def attribute(self, *names: str) -> Any:
        """Return the first of these attributes that the node has, or None."""
        attrs = self._node.attrs()
        return next((attrs[name] for name in names if name in attrs), None)

    def _known(self, ref: TensorId | None) -> tuple[int, ...]:
        shape = ref and self._shape_of(ref)
        if shape is None or not all(isinstance(size, int) and size >= 0 for size in shape):
            raise LookupError(ref)
        return shape  # type: ignore[return-value]


MacRule = Callable[[Operands], int]


def count(rule: MacRule, node: Node, shape_of: Callable[[TensorId], Shape | None]) -> int | None:
    """Apply a rule to a node. Returns None if a shape is unknown, or is not one that the operator takes."""
    with suppress(LookupError, ArithmeticError, ValueError):
        return rule(Operands(node, shape_of))
    return None


def may_multiply(op: str, constants: Iterable[Shape | None]) -> bool:
    """Whether an unknown operator may hold a product: by its name, or since it reads a matrix of weights."""
    is_matrix = (sum(isinstance(size, int) and size > 1 for size in shape or ()) > 1 for shape in constants)
    return bool(_PRODUCT.search(op.lower())) or any(is_matrix)


def unknown(_: Operands) -> int:
    """For an operator that multiplies matrices, but whose shapes do not say how often."""
    raise LookupError


def conv(weight: int = 1, channels: int = 1) -> MacRule:
    """Each position of the output takes the whole of input `weight`. `channels` is the default axis of channels."""
    return lambda node: _positions(node, node.output(), channels) * math.prod(node.input(weight))


def transposed_conv(data: int = 0, weight: int = 1, channels: int = 1) -> MacRule:
    """Each position of input `data` takes the whole of input `weight`."""
    return lambda node: _positions(node, node.input(data), channels) * math.prod(node.input(weight))


def matmul(left: int = 0) -> MacRule:
    """Each element of the output takes a row of input `left`, or a column if an attribute transposes it."""

    def rule(node: Operands) -> int:
        shape = node.input(left)
        flag = node.attribute("transA", "transpose_a", "adj_x")
        is_transposed = str(flag).lower() in ("1", "true") and len(shape) > 1
        return math.prod(node.output()) * shape[-2 if is_transposed else -1]

    return rule


def dense(node: Operands) -> int:
    """Each element of the output takes a row of input 1, whatever shape input 0 is flattened from."""
    return math.prod(node.output()) * node.input(1)[-1]


def recurrent(*weights: int) -> MacRule:
    """Each step of each sequence takes the whole of these inputs."""

    def rule(node: Operands) -> int:
        return math.prod(node.input(0)[:-1]) * sum(math.prod(node.input(slot)) for slot in weights if node.has(slot))

    return rule


def attention(node: Operands) -> int:
    """Queries times keys, and scores times values. A mask saves nothing. Inputs 0 and 1 are queries and keys."""
    return (math.prod(node.input(0)) + math.prod(node.output())) * node.input(1)[-2]


def einsum(node: Operands) -> int:
    """One product of two operands for each combination of the equation's indices."""
    terms = str(node.attribute("equation")).replace(" ", "").partition("->")[0].split(",")
    if len(terms) != 2:
        return 0 if len(terms) == 1 else unknown(node)
    sizes: dict[str | int, int] = {}
    for slot, term in enumerate(terms):
        shape, (before, _, after) = node.input(slot), term.partition("...")
        indices: list[str | int] = [*before, *range(len(before + after) - len(shape), 0), *after]
        for index, size in zip(indices, shape, strict=True):
            sizes[index] = max(size, sizes.get(index, 0))
    return math.prod(sizes.values())


def _positions(node: Operands, shape: tuple[int, ...], channels: int) -> int:
    if isinstance(layout := node.attribute("data_format", "layout"), str) and layout.startswith("N") and "C" in layout:
        channels = layout.index("C")
    elif node.attribute("channels_last"):
        channels = -1
    return math.prod(shape) // shape[channels]
