"""One pass over a model that fills in unknown sizes. It never changes a size that is known or declared.

A size stays unknown if it depends on values, on rounding, or on an operator that has no rule.
"""

from __future__ import annotations

import math
from contextlib import suppress
from functools import lru_cache

import numpy as np

from ....errors import GraphLensError
from ....graph.records import Node, Shape, TensorId, Type
from ..protos import is_standard
from ..read import ParsedModel
from .operands import Operands, Sizes
from .shapes import SHAPE_RULES
from .size import Size, Symbolic, symbol
from .values import VALUE_RULES

_MAX_ELEMENTS = 64
_MAX_DEPTH = 40
_MAX_TEXT = 80
_NOT_KNOWN = (LookupError, TypeError, ValueError, ArithmeticError, GraphLensError)
"""What a rule raises if it lacks a shape or a value, or if the node is malformed."""


def fill_in_sizes(parsed: ParsedModel, types: dict[TensorId, Type]) -> None:
    """Write the sizes that the graph implies into `types`, which has every tensor, where it has none."""
    gaps = {ref[0] for ref, (_, shape) in types.items() if shape is None or None in shape}
    known = _Known(parsed, types)
    for node in parsed.network.all_in_order() if gaps else ():
        if node.id in gaps and node.op in SHAPE_RULES:
            known.infer(node)


class _Known:
    """The shapes of tensors, and the values of the small integer ones that shapes are made from."""

    def __init__(self, parsed: ParsedModel, types: dict[TensorId, Type]) -> None:
        self._parsed, self._network, self._types = parsed, parsed.network, types
        self._shapes: dict[TensorId, Sizes | None] = {}
        self._values: dict[TensorId, np.ndarray | None] = {}
        self._texts: dict[Sizes, Shape] = {}
        self._depth = 0

    def infer(self, node: Node) -> None:
        with suppress(*_NOT_KNOWN):
            for number, shape in enumerate(SHAPE_RULES[node.op](self._operands(node))):
                if number in node.outputs:
                    self._merge((node.id, number), tuple(shape))

    def shape(self, ref: TensorId) -> Sizes | None:
        if ref not in self._shapes:
            declared = self._types[ref][1]
            self._shapes[ref] = None if declared is None else tuple(map(_parsed, declared))
        return self._shapes[ref]

    def value(self, ref: TensorId) -> np.ndarray | None:
        """Return an array of sizes, or None. It is worked out only when a rule asks for it."""
        if ref not in self._values and self._depth < _MAX_DEPTH:
            self._values[ref], self._depth = None, self._depth + 1
            with suppress(*_NOT_KNOWN):
                self._values[ref] = self._computed(ref)
            self._depth -= 1
        return self._values.get(ref)

    def _computed(self, ref: TensorId) -> np.ndarray | None:
        node, (dtype, shape) = self._network.nodes[ref[0]], self._types[ref]
        sizes = [size for size in shape or () if isinstance(size, int) and size >= 0]
        is_small = shape is not None and len(sizes) == len(shape) and math.prod(sizes) <= _MAX_ELEMENTS
        if node.kind == "constant":  # The default of an input may be replaced.
            is_usable = is_small and ref not in self._network.input_positions
            return self._parsed.weights.array(self._parsed.constants[node.id]).astype(object) if is_usable else None
        if not is_small or dtype not in ("int64", "int32", "bool") or node.kind != "op":
            return None
        value = np.asarray(VALUE_RULES[node.op](self._operands(node), shape), object)
        return value if value.shape == shape else None

    def _operands(self, node: Node) -> Operands:
        if not is_standard(self._parsed.node_proto(node)):
            raise LookupError(node.op)
        return Operands(node, self._parsed.opsets[node.graph].get("", 0), self.shape, self.value)

    def _merge(self, ref: TensorId, shape: Sizes) -> None:
        (dtype, text), declared = self._types[ref], self.shape(ref)
        if (declared is not None and len(declared) != len(shape)) or "<" in (dtype or ""):
            return
        if shape not in self._texts:
            self._texts[shape] = tuple(map(_text, shape))
        if declared is None or text is None:
            self._shapes[ref], self._types[ref] = shape, (dtype, self._texts[shape])
            return
        pairs, texts = zip(declared, shape, strict=True), zip(text, self._texts[shape], strict=True)
        self._shapes[ref] = tuple(old if isinstance(old, int) or new is None else new for old, new in pairs)
        self._types[ref] = dtype, tuple(new if old is None else old for old, new in texts)


@lru_cache(maxsize=1024)
def _parsed(size: int | str | None) -> Size:
    """Some exporters write a placeholder for every unknown size, which must not make them all equal."""
    if isinstance(size, str):
        return symbol(size) if size not in ("None", "unk") and any(map(str.isalpha, size)) else None
    return size if size is None or size >= 0 else None


def _text(size: Size) -> int | str | None:
    if isinstance(size, Symbolic):
        return text if len(text := str(size)) <= _MAX_TEXT else None
    return size if size is None or size >= 0 else None
