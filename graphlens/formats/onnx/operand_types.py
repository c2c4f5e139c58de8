"""The dtypes that a runtime infers for each node's operands, and the nodes whose operands disagree."""

from __future__ import annotations

import math
from collections import Counter
from functools import cache, cached_property
from typing import NamedTuple

from onnx.defs import OpSchema

from ...graph.dtype_origins import dtype_origin
from ...graph.records import Node, TensorId
from ...graph.types import is_array_type
from .inference.lazy import LazyTypes
from .protos import schema_of
from .read import ParsedModel

_CASTS = ("Cast", "CastLike")


class Mismatch(NamedTuple):
    """Two operands of a node that must have one dtype. `odd` has the one that the model uses less."""

    node: Node
    usual: TensorId
    odd: TensorId


class OperandTypes:
    """Dtypes as they follow from the inputs and the weights, whatever the annotations say.

    After a mismatch they are what they would be without it, so that one fault does not show again at later nodes.
    """

    def __init__(self, parsed: ParsedModel, types: LazyTypes) -> None:
        self._parsed, self._network = parsed, parsed.network
        self._types = types.annotated() if types.annotated().confirm_annotations else types.unannotated()
        self._corrected: dict[TensorId, str] = {}
        self.mismatches: list[Mismatch] = []
        for node in self._network.all_in_order():
            if node.kind == "op" and node.graph in parsed.used_graphs and (self._corrected or len(node.inputs) > 1):
                self._visit(node)

    def dtype(self, ref: TensorId) -> str | None:
        return self._corrected.get(ref) or self._inferred(ref)

    def origin(self, ref: TensorId) -> Node:
        """The node at which the tensor's dtype enters the model."""
        return dtype_origin(self._network, ref, self.dtype)

    def _inferred(self, ref: TensorId) -> str | None:
        is_constant = self._network.nodes[ref[0]].kind == "constant"
        return self._network.slot(ref).dtype if is_constant else self._types.described(ref)[0]

    def _visit(self, node: Node) -> None:
        sources = {slot: use.source for slot, use in node.inputs.items() if use.source}
        changes = {self._inferred(ref): self._corrected[ref] for ref in sources.values() if ref in self._corrected}
        if len(set(map(self.dtype, sources.values()))) > 1 and (mismatch := self._mismatch(node, sources)):
            self.mismatches.append(mismatch)
            changes[self.dtype(mismatch.odd)] = self.dtype(mismatch.usual) or ""
        for ref in node.refs if changes and node.op not in _CASTS else ():
            if corrected := changes.get(self._inferred(ref)):
                self._corrected[ref] = corrected

    def _mismatch(self, node: Node, sources: dict[int, TensorId]) -> Mismatch | None:
        schema = schema_of(self._parsed.node_proto(node), self._parsed.opsets[node.graph])
        first: dict[str, TensorId] = {}
        for slot, ref in sources.items():
            variable = _type_variable(schema, slot) if schema and is_array_type(self.dtype(ref)) else None
            if variable and self.dtype(other := first.setdefault(variable, ref)) != self.dtype(ref):
                usual, odd = sorted((other, ref), key=self._rarity)
                return Mismatch(node, usual, odd)
        return None

    def _rarity(self, ref: TensorId) -> tuple[float, bool]:
        return -self._elements[self.dtype(ref)], self.origin(ref).kind != "input"

    @cached_property
    def _elements(self) -> Counter[str | None]:
        """How many elements of each dtype the weights and inputs have. What is only cast does not count."""
        network, counts = self._network, Counter[str | None]()
        for ref in (ref for node in network.nodes if node.kind != "op" for ref in node.refs):
            if any(network.nodes[reader].op not in _CASTS for reader in network.consumers(ref)):
                shape = network.slot(ref).shape or ()
                counts[self.dtype(ref)] += math.prod(dim for dim in shape if isinstance(dim, int))
        return counts


@cache
def _type_variable(schema: OpSchema, slot: int) -> str | None:
    """The name, such as `T`, that an input shares with all that must have its type."""
    if not schema.inputs:
        return None
    parameter = schema.inputs[min(slot, len(schema.inputs) - 1)]
    is_variadic = parameter.option == OpSchema.FormalParameterOption.Variadic
    is_shared = parameter.is_homogeneous if is_variadic else slot < len(schema.inputs)
    return parameter.type_str if is_shared and "(" not in parameter.type_str else None
