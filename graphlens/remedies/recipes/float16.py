"""onnxruntime's converter to float16."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

from ...comparison.regions.cuts import B
from ..conversion import Conversion
from .base import Recipe, has_external_data

_CODE = """import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

{exclude}
model = convert_float_to_float16(
    onnx.load({source!r}),
    keep_io_types={keep_io_types},
    op_block_list={ops},
    node_block_list=exclude,
)
# Between two blocked nodes the converter casts to float16 and back, which would still overflow.
casts = {{node.output[0]: node for node in model.graph.node if node.op_type == "Cast"}}
blocked = {{name for node in model.graph.node if node.name in exclude for name in node.output}}
for node in casts.values():
    if node.input[0] in casts and casts[node.input[0]].input[0] in blocked:
        node.input[0] = casts[node.input[0]].input[0]
mended = OnnxModel(model)
mended.prune_graph()
mended.save_model_to_file("mended.onnx"{external})
"""


@dataclass(frozen=True, kw_only=True)
class Float16(Recipe):
    """`convert_float_to_float16`. What b computes in float32 stays so."""

    keep_io_types: bool
    blocked_ops: tuple[str, ...]
    is_external: bool

    @classmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        a, b = conversion.a, conversion.b
        if not any(cut.converts and cut.dtypes[B] == "float16" for each in conversion.roundings for cut in each.cuts):
            return None
        names, known_ops = {node.name for node in a.nodes}, {node.op for node in a.nodes if node.kind == "op"}
        dtypes = {
            node: {b.type(ref)[0] for ref in (*b.network.needs(node), *node.refs)}
            for node in b.nodes
            if node.op in known_ops and not node.bodies
        }
        converted = {node.op for node, found in dtypes.items() if "float16" in found} | {"Cast"}
        kept = [node for node, found in dtypes.items() if "float32" in found and "float16" not in found]
        ports = (*b.inputs, *b.network.output_positions)
        return cls(
            keep_io_types=all(b.type(ref)[0] != "float16" for ref in ports),
            blocked_ops=tuple(sorted({node.op for node in kept} - converted)),
            left_out=tuple(node.name for node in kept if node.op in converted and node.name and node.name in names),
            is_external=has_external_data(conversion),
        )

    def code(self, source: str) -> str:
        return _CODE.format(
            exclude=self._exclusions(),
            source=source,
            keep_io_types=self.keep_io_types,
            ops=list(self.blocked_ops),
            external=", use_external_data_format=True" * self.is_external,
        )
