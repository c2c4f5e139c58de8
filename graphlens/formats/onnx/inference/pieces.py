"""Inferring a main graph piece by piece.

onnx copies the types of all earlier tensors for each subgraph that it enters, so its time grows with the square of the
number of Ifs. A piece is a model of some consecutive nodes, which is told only of the tensors that they read.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnx import ModelProto, TensorProto, helper

from ....graph.reach import reached
from ....graph.records import Node, TensorId
from ..protos import bodies, schema_of
from ..read import ParsedModel
from ..renaming import PrivateCopy
from .process import Request
from .types import declared_types, described_bytes

SUBGRAPHS_PER_PIECE = 200

_INVENTED = re.compile(rb"unk__\d+")


def needs_pieces(parsed: ParsedModel) -> bool:
    """Whether the model has so many subgraphs that pieces are faster. Each piece would repeat all functions."""
    return len(parsed.bodies) > 3 * SUBGRAPHS_PER_PIECE and not parsed.functions


class Pieces:
    """The pieces of a private copy whose nodes are sorted and in place. Use each object once."""

    def __init__(self, parsed: ParsedModel, copy: PrivateCopy) -> None:
        self._parsed, self._network, self._copy = parsed, parsed.network, copy
        self._known = declared_types(copy.bodies[:1])
        self._invented = set(_INVENTED.findall(b"\0".join(set(declared_types(copy.bodies).values()))))

    def infer(self, is_strict: bool) -> dict[str, bytes] | None:
        """The types by name that one pass over the whole would give, or None if onnx raises an error."""
        types = dict(self._known)
        for nodes in self._split():
            answer = Request(self._model(nodes).SerializeToString(), strict_mode=is_strict, data_prop=True).result()
            if answer is None:
                return None
            main, *inner = bodies(ModelProto.FromString(answer))
            own, others = declared_types([main]), declared_types(inner)
            self._known |= own
            types |= own | others
            self._invented.update(_INVENTED.findall(b"\0".join({*own.values(), *others.values()})))
        return types

    def _split(self) -> Iterator[list[int]]:
        piece, subgraphs = [], 0
        for node in self._network.nodes_of(self._network.main):
            if node.file_index is not None:
                piece.append(node.id)
                if (subgraphs := subgraphs + len(node.bodies)) >= SUBGRAPHS_PER_PIECE:
                    yield piece
                    piece, subgraphs = [], 0
        yield piece

    def _model(self, piece: list[int]) -> ModelProto:
        network, whole, unique_names = self._network, self._copy.proto, self._copy.unique_names
        model = ModelProto(ir_version=whole.ir_version, opset_import=whole.opset_import)
        graph, touched = model.graph, dict[TensorId, None]()
        for number in sorted(reached(piece, self._giving_values)):
            node = network.nodes[number]
            touched |= dict.fromkeys([*network.needs(node), *node.refs])
            if node.file_index is not None:
                graph.node.append(whole.graph.node[node.file_index])
            else:
                field, index = self._parsed.initializers[number]
                getattr(graph, field).append(getattr(whole.graph, field)[index])
        for ref in touched:
            if type := self._known.get(unique_names[ref]):
                entries = graph.input if ref in network.input_positions else graph.value_info
                entries.add(name=unique_names[ref]).type.MergeFromString(type)
        # Inference avoids the symbols that it sees. A private copy has no tensor without a name.
        symbols = [symbol.decode() for symbol in self._invented]
        graph.value_info.append(helper.make_tensor_value_info("", TensorProto.FLOAT, symbols))
        return model

    def _giving_values(self, number: int) -> list[int]:
        """The producers whose values inference may use for a node, and which its piece must therefore repeat."""
        network = self._network
        return [ref[0] for ref in network.needs(network.nodes[number]) if self._has_value(network.nodes[ref[0]], ref)]

    def _has_value(self, node: Node, ref: TensorId) -> bool:
        if node.kind != "op":
            return node.kind == "constant"
        schema = schema_of(self._parsed.node_proto(node), self._parsed.opsets[0])
        shape = described_bytes(self._known.get(self._copy.unique_names[ref], b""))[1]
        return bool(schema and schema.has_data_propagation_function) and len(shape or ()) <= 1
