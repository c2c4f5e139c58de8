"""onnxruntime's quantiser of weights in blocks, which language models use for 4 bits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ...graph.grouping import grouped
from ...graph.records import Node
from ..conversion import Conversion
from .base import Name, Recipe, arguments, has_external_data, name_list

_IMPORTS = """import onnx
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer{more}

{exclude}
"""

# onnxruntime 1.23 takes `bits` only through a config.
_ONE_PASS = """config = DefaultWeightOnlyQuantConfig(
{settings}
)
quantizer = MatMulNBitsQuantizer(onnx.load({source!r}), algo_config=config, nodes_to_exclude=exclude)
quantizer.process()
"""

_PASSES = """# Each pass quantises the nodes that are left, other than those listed for a later one.
passes = [
{passes}]
model = onnx.load({source!r})
for number, (settings, _) in enumerate(passes):
    later = [name for _, names in passes[number + 1 :] for name in names]
    config = DefaultWeightOnlyQuantConfig(**settings)
    quantizer = MatMulNBitsQuantizer(model, algo_config=config, nodes_to_exclude=exclude + later)
    quantizer.process()
    model = quantizer.model.model
"""

_SMALLEST_BLOCK, _LARGE_BLOCK = 16, 128


class Precision(NamedTuple):
    """How one weight is stored."""

    bits: int
    block_size: int
    is_symmetric: bool

    def size(self, rows: int, columns: int) -> int:
        """The bytes of such a matrix, with a float32 scale for each block and, if asymmetric, a zero point."""
        blocks = -(-rows // self.block_size)
        zero_points = 0 if self.is_symmetric else -(-blocks * self.bits // 8)
        return columns * (blocks * (self.block_size * self.bits // 8 + 4) + zero_points)

    def __str__(self) -> str:
        return f"{self.bits} bits, {'symmetric' if self.is_symmetric else 'asymmetric'}, blocks of {self.block_size}"


@dataclass(frozen=True, kw_only=True)
class Blocks(Recipe):
    """`MatMulNBitsQuantizer`, with a precision for each MatMul."""

    precisions: tuple[tuple[Node, Precision], ...]
    embeddings: Precision | None
    """That of the Gather nodes, if b has those quantised."""
    accuracy_level: int | None
    is_qdq: bool
    is_external: bool

    @classmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        found = dict(_quantised(conversion))
        if not found:
            return None
        ops = {"MatMul", *(node.op for node in found)}
        unchanged = (n.id for n in conversion.a.nodes if n.op in ops and n not in found and conversion.weights(n))
        packed = [node.attrs() for node in conversion.b.nodes if node.op == "MatMulNBits"]
        return cls(
            precisions=tuple((node, each) for node, each in found.items() if node.op == "MatMul"),
            embeddings=next((each for node, each in found.items() if node.op == "Gather"), None),
            accuracy_level=(packed[0].get("accuracy_level") or None) if packed else None,
            is_qdq=not packed and "Gather" not in ops,
            is_external=has_external_data(conversion),
            left_out=tuple(conversion.names(list(unchanged))),
        )

    @property
    def usual(self) -> Precision:
        """The precision of most MatMuls."""
        counts = Counter(each for _, each in self.precisions) or Counter(filter(None, [self.embeddings]))
        return counts.most_common(1)[0][0]

    def alternatives(self) -> list[Precision]:
        """Other precisions to try. Larger blocks make room for more bits elsewhere."""
        bits, size, _ = usual = self.usual
        found = [Precision(bits, each, False) for each in (size, max(size // 2, _SMALLEST_BLOCK), _LARGE_BLOCK)]
        if bits < 8 and not self.is_qdq:  # The tool writes QDQ for 4 bits only.
            found.append(Precision(2 * bits, max(size, _LARGE_BLOCK // 2), bits == 4))
        return [each for each in dict.fromkeys(found) if each != usual]

    def with_precisions(self, changes: Mapping[int, Precision]) -> Self:
        return replace(self, precisions=tuple((node, changes.get(node.id, each)) for node, each in self.precisions))

    def code(self, source: str) -> str:
        first = self.embeddings or self.usual
        others = grouped((pair for pair in self.precisions if pair[1] != first), lambda pair: pair[1])
        settings = self._settings(first) | ({"op_types_to_quantize": ("MatMul", "Gather")} if self.embeddings else {})
        if others:
            passes = [(settings, list[str]())]
            passes += [(self._settings(each), [node.name for node, _ in pairs]) for each, pairs in others.items()]
            lines = "".join(f"    ({each!r}, {name_list(names, '    ')}),\n" for each, names in passes)
            body = _PASSES.format(passes=lines, source=source)
        else:
            body = _ONE_PASS.format(source=source, settings=arguments(settings))
        imports = _IMPORTS.format(more=", QuantFormat" * self.is_qdq, exclude=self._exclusions())
        external = ", use_external_data_format=True" * self.is_external
        return f'{imports}{body}quantizer.model.save_model_to_file("mended.onnx"{external})\n'

    def _settings(self, precision: Precision) -> dict[str, object]:
        settings: dict[str, object] = precision._asdict()
        if self.accuracy_level:
            settings["accuracy_level"] = self.accuracy_level
        return settings | ({"quant_format": Name("QuantFormat.QDQ")} if self.is_qdq else {})


def _quantised(conversion: Conversion) -> Iterator[tuple[Node, Precision]]:
    """a's nodes whose weights b stores in blocks. The tool keeps the names of their results."""
    b = conversion.b
    for node in b.nodes:
        if node.op in ("MatMulNBits", "GatherBlockQuantized"):
            holder, zero_point = node, 3
        elif node.op == "MatMul" and (weight := node.inputs[1].source) and b.meaning(weight) == "dequantize":
            holder, zero_point = b.node(weight), 2
        else:
            continue
        given, result = holder.attrs(), conversion.tensors.get(node.outputs[0].name.removesuffix("_pre_reshape"))
        if result and given.get("block_size") and conversion.a.node(result).op in ("MatMul", "Gather"):
            precision = Precision(int(given.get("bits", 4)), int(given["block_size"]), zero_point not in holder.inputs)
            yield conversion.a.node(result), precision
