"""onnxruntime's quantisers to 8-bit integers: the static one, with ranges that it calibrates, and the dynamic one.

Ranges are b's own. A new range widens one that clips the samples, or narrows one that is over four times too wide.
16-bit ranges are doubled, so that unseen values are not clipped. Generated inputs change no range.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ...comparison.compared_model import ComparedModel
from ...comparison.regions.cuts import A, B
from ...diagnosis.ranges import TOO_WIDE, extremes
from ...graph.records import Node, Quantization, TensorId
from ..conversion import Conversion, is_float
from .base import Action, Name, Recipe, arguments, has_external_data

_STATIC = """# First set `reader` to a new CalibrationDataReader. One that has been read is empty.
import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

{exclude}
# The ranges that were measured with. Any activation that is not listed is calibrated again.
ranges = {{
{ranges}}}
overrides = {{name: [{{"rmin": np.float32(low), "rmax": np.float32(high)}}] for name, (low, high) in ranges.items()}}
quantize_static(
    {model},
    "mended.onnx",
    reader,
{settings}
    nodes_to_exclude=exclude,
)
"""

_DYNAMIC = """import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

{exclude}
quantize_dynamic(
    onnx.load({source!r}),
    "mended.onnx",
{settings}
    nodes_to_exclude=exclude,
)
"""

_TYPES = {f"{sign}int{bits}": f"Q{sign.upper()}Int{bits}" for sign in ("", "u") for bits in (4, 8, 16)}
_LAYERS = ("MatMul", "Conv", "Gemm", "LSTM", "Attention")
_DYNAMIC_OPS = {"MatMul", "Conv", "LSTM", "Attention", "Gather", "Transpose", "EmbedLayerNormalization"}
_FOLDED = ("Relu", "Clip")
_PER_CHANNEL_OPSET = 13

_MARGIN = 1.25
"""A range that is narrowed to the samples gets this much more, for values that they did not show."""
_HEADROOM = 2.0
"""One of the eight bits that 16-bit activations add is spent on the same."""

Options = tuple[tuple[str, object], ...]


class Range(NamedTuple):
    tensor: str
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class _Integers(Recipe):
    """What the two quantisers have in common."""

    ops: tuple[str, ...]
    weight_type: str = "int8"
    per_channel: bool = False
    reduce_range: bool = False
    """It stays as b has it, since full 8-bit weights saturate on processors without VNNI."""
    options: Options = ()
    """The `extra_options` that are not the defaults."""
    is_external: bool = False

    def with_weights_of(self, conversion: Conversion) -> Self:
        """With the settings that b's layers show. Embeddings and addends have another type, so they do not count."""
        b, options = conversion.b, dict(self.options)
        if any(node.graph for node in conversion.nodes(B)):
            options["EnableSubgraph"] = True
        weights = dict(_layer_weights(b))
        dtype = Counter(b.type(ref)[0] for ref in weights).most_common(1)[0][0] if weights else None
        if dtype not in _TYPES:
            return replace(self, options=tuple(options.items()), is_external=has_external_data(conversion))
        assert dtype
        per_channel, middle = any(len(each.scale) > 1 for each in weights.values()), _middle(dtype)
        arrays = (array for ref in weights for array in b.stored(ref) or ())
        peak = max((int(np.abs(array.astype(np.int32)).max(initial=0)) for array in arrays), default=256)
        is_reduced = peak <= {"int8": 64, "uint8": 127}.get(dtype, 0)
        centre = middle // 2 if is_reduced else middle
        is_symmetric = all(zero == centre for each in weights.values() for zero in each.zero_point)
        if is_symmetric == dtype.startswith("u") and not per_channel:  # By default, just the signed types are.
            options["WeightSymmetric"] = is_symmetric
        if any(b.node(ref).op == "QuantizeLinear" for ref in weights):
            options["AddQDQPairToWeight"] = True
        return replace(
            self,
            weight_type=dtype,
            per_channel=per_channel,
            reduce_range=is_reduced,
            options=tuple(options.items()),
            is_external=has_external_data(conversion),
        )

    def _per_channel(self, conversion: Conversion) -> Iterator[Action]:
        if not self.per_channel and (layers := _weighted_layers(conversion)):
            yield Action("per-channel weights", layers, replace(self, per_channel=True))

    def _settings(self, **more_options: object) -> dict[str, object]:
        options = {name: list(value) if isinstance(value, tuple) else value for name, value in self.options}
        return {
            "op_types_to_quantize": list(self.ops),
            "weight_type": Name(f"QuantType.{_TYPES[self.weight_type]}"),
            "per_channel": self.per_channel,
            "reduce_range": self.reduce_range,
            "use_external_data_format": self.is_external or None,
            "extra_options": options | more_options or None,
        }


@dataclass(frozen=True, kw_only=True)
class Dynamic(_Integers):
    """`quantize_dynamic`."""

    @classmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        stored = {conversion.b.network.slot(ref).name for ref in conversion.b.refs("constant")}
        tables = [node for node in conversion.a.nodes if node.op == "Gather" and conversion.weights(node)]
        quantised = [node for node in tables if f"{node.inputs[0].name}_quantized" in stored]
        if not any(node.op.startswith(("DynamicQuantize", "QAttention")) for node in conversion.nodes(B)):
            return None
        changed = [*conversion.changed, *quantised]
        ops = {"MatMul" if node.op == "Gemm" else node.op for node in changed} & _DYNAMIC_OPS
        is_general = any(node.op == "MatMul" and not conversion.weights(node) for node in changed)
        recipe = cls(ops=tuple(sorted(ops)), options=(("MatMulConstBOnly", False),) * is_general)
        others = _unchanged(conversion, changed, ops | ({"Gemm"} if "MatMul" in ops else set()))
        left_out = [node.id for node in others if conversion.weights(node) or (is_general and node.op == "MatMul")]
        return replace(recipe, left_out=tuple(recipe.names(conversion, left_out))).with_weights_of(conversion)

    def names(self, conversion: Conversion, nodes: Collection[int]) -> list[str]:
        """The tool turns each Gemm into a MatMul before it reads the list, so those have two names."""
        gemms = [node for node in nodes if conversion.a.network.nodes[node].op == "Gemm"]
        return [*conversion.names(nodes), *(f"{name}_MatMul" for name in conversion.names(gemms))]

    def improvements(self, conversion: Conversion) -> Iterator[Action]:
        yield from self._per_channel(conversion)
        if self.weight_type == "int8" and "WeightSymmetric" not in dict(self.options):
            yield Action("asymmetric weights", _weighted_layers(conversion), replace(self, weight_type="uint8"))

    def code(self, source: str) -> str:
        return _DYNAMIC.format(exclude=self._exclusions(), source=source, settings=arguments(self._settings()))


@dataclass(frozen=True, kw_only=True)
class Static(_Integers):
    """`quantize_static`. The ranges are spelt out, so the model does not depend on how b was calibrated."""

    is_qdq: bool
    activation_type: str
    ranges: tuple[Range, ...]
    opset: int
    needs_reader = True

    @classmethod
    def shown_by(cls, conversion: Conversion) -> Self | None:
        b, changed = conversion.b, conversion.changed
        rounded = dict(_activations(conversion))
        dtype = Counter(b.type(ref)[0] for ref in rounded.values()).most_common(1)[0][0] if rounded else None
        if dtype not in ("int8", "uint8", "int16", "uint16"):
            return None
        scales = {name: each for name, ref in rounded.items() if (each := b.quantization(ref))}
        is_symmetric = all(set(each.zero_point) <= {_middle(dtype)} for each in scales.values())
        kept = {node.name for node in b.nodes}
        folded = [node for node in conversion.nodes(A) if node.op in _FOLDED and not (node.name and node.name in kept)]
        ops = {node.op for node in (*changed, *folded)}
        is_qdq = not any(node.op.startswith(("QLinear", "QGemm")) for node in conversion.nodes(B))

        def is_rounded(node: Node) -> bool:
            readers = (conversion.a.network.nodes[each] for each in conversion.a.network.consumers(node.refs[0]))
            givers = (node, *(each for each in readers if each in folded))
            return any(slot.name in rounded for each in givers for slot in each.outputs.values())

        unrounded = sorted(
            {node.op for node in changed if node.op in _LAYERS and not node.graph and not is_rounded(node)}
        )
        quantisers = Counter(node.inputs[0].source for node in b.nodes if node.op == "QuantizeLinear")
        has_bias = any(node.op in ("Conv", "Gemm") and 2 in node.inputs for node in changed)
        options = {
            "ActivationSymmetric": is_symmetric or None,
            "OpTypesToExcludeOutputQuantization": tuple(unrounded) if is_qdq and unrounded else None,
            "DedicatedQDQPair": max(quantisers.values(), default=0) > 1 or None,
            "QuantizeBias": False if has_bias and all(b.type(ref)[0] != "int32" for ref in b.model.encodings) else None,
        }
        others = _unchanged(conversion, [*changed, *folded], ops)
        left_out = [
            n.id for n in others if is_float(conversion.a, n.refs[0]) and (n.op in _LAYERS or not is_rounded(n))
        ]
        return cls(
            ops=tuple(sorted(ops)),
            options=tuple((name, value) for name, value in options.items() if value is not None),
            left_out=tuple(conversion.names(left_out)),
            is_qdq=is_qdq,
            activation_type=dtype,
            ranges=tuple(_range(name, each, dtype, is_symmetric) for name, each in scales.items()),
            opset=_opset(conversion),
        ).with_weights_of(conversion)

    def improvements(self, conversion: Conversion) -> Iterator[Action]:
        is_narrow, options = self.activation_type.endswith("8"), dict(self.options)
        if is_narrow and (new := dict(self._new_ranges(conversion))):
            network, ranges = conversion.a.network, tuple(new.get(each, each) for each in self.ranges)
            refs = [conversion.tensors[each.tensor] for each in new]
            near = {node for ref in refs for node in (ref[0], *network.consumers(ref))}
            nodes = tuple(node.id for node in conversion.changed if node.id in near)
            yield Action("new ranges", nodes, replace(self, ranges=ranges))
        yield from self._per_channel(conversion)
        if is_narrow:
            ranges = tuple(_with_headroom(each, conversion) for each in self.ranges)
            wider = replace(self, activation_type=self.activation_type.replace("8", "16"), is_qdq=True, ranges=ranges)
            text = "16-bit activations" + ", in QDQ format" * (not self.is_qdq)
            yield Action(text, tuple(node.id for node in conversion.changed), wider)
        done = options.get("OpTypesToExcludeOutputQuantization", ())
        if self.is_qdq and (layers := [n for n in conversion.changed if n.op in _LAYERS and n.op not in done]):  # type: ignore[operator]
            options["OpTypesToExcludeOutputQuantization"] = tuple(op for op in self.ops if op in _LAYERS)
            unquantised = replace(self, options=tuple(options.items()))
            yield Action("outputs not quantised", tuple(node.id for node in layers), unquantised)

    def code(self, source: str) -> str:
        model = f"onnx.load({source!r})"
        if self.per_channel and self.is_qdq and self.opset < _PER_CHANNEL_OPSET:
            model = f"onnx.version_converter.convert_version({model}, {_PER_CHANNEL_OPSET})"
        settings = {
            "quant_format": Name("QuantFormat.QDQ" if self.is_qdq else "QuantFormat.QOperator"),
            "activation_type": Name(f"QuantType.{_TYPES[self.activation_type]}"),
            **self._settings(TensorQuantOverrides=Name("overrides")),
        }
        ranges = "".join(f"    {name!r}: ({low:.9g}, {high:.9g}),\n" for name, low, high in self.ranges)
        return _STATIC.format(exclude=self._exclusions(), ranges=ranges, model=model, settings=arguments(settings))

    def _new_ranges(self, conversion: Conversion) -> Iterator[tuple[Range, Range]]:
        """For the ranges that clip the samples, or are far too wide for them. Generated inputs tell neither."""
        for old in self.ranges:
            if seen := _seen(old.tensor, conversion):
                step = (old.high - old.low) / 255
                if old.high - old.low > TOO_WIDE * (seen.high - seen.low) > 0:
                    low, high = max(old.low, _MARGIN * seen.low), min(old.high, _MARGIN * seen.high)
                    yield old, _joined(seen, low, high)
                elif seen.low < old.low - step or seen.high > old.high + step:
                    yield old, _joined(seen, old.low, old.high)


def _layer_weights(b: ComparedModel) -> Iterator[tuple[TensorId, Quantization]]:
    def leads_to_layer(ref: TensorId) -> bool:
        readers = [b.network.nodes[node] for node in b.network.consumers(ref)]
        dequantised = (node.refs[0] for node in readers if node.op == "DequantizeLinear")
        return any(op in node.op for node in readers for op in _LAYERS) or any(map(leads_to_layer, dequantised))

    for ref in b.model.encodings:
        if b.is_fixed(ref) and len(b.shape(ref) or ()) > 1 and leads_to_layer(ref) and (found := b.quantization(ref)):
            yield ref, found


def _activations(conversion: Conversion) -> Iterator[tuple[str, TensorId]]:
    """The names of a's tensors that b holds as integers with one stored scale, each with b's tensor for those."""
    b = conversion.b
    for ref in b.model.encodings:
        if not (b.is_fixed(ref) or b.node(ref).graph) and (found := b.quantization(ref)) and len(found.scale) == 1:
            # The tool adds a suffix to the name. At an output of the model, only the dequantised tensor keeps it.
            readers = (each for each in b.network.first_refs(b.network.consumers(ref)) if b.converted_from(each))
            names = (b.network.slot(each).name for each in (b.unconverted(ref), *readers))
            names = (name.removesuffix("_quantized") for name in names)
            if name := next((name for name in names if name in conversion.tensors), None):
                yield name, ref


def _unchanged(conversion: Conversion, changed: list[Node], ops: set[str]) -> list[Node]:
    """The nodes that b has as they were, although the tool converted others with the same operator."""
    graphs, known = {node.graph for node in changed}, set(changed)  # A branch that did not run shows no difference.
    return [node for node in conversion.a.nodes if node.op in ops and node.graph in graphs and node not in known]


def _weighted_layers(conversion: Conversion) -> tuple[int, ...]:
    return tuple(node.id for node in conversion.changed if node.op in _LAYERS and conversion.weights(node))


def _opset(conversion: Conversion) -> int:
    from ...diagnosis.onnx.graph import standard_opset  # Imports onnx, which is slow.

    return standard_opset(conversion.a.model)


def _middle(dtype: str) -> int:
    """The zero point of a symmetric range."""
    return 1 << int(dtype.removeprefix("uint")) - 1 if dtype.startswith("u") else 0


def _range(tensor: str, quantization: Quantization, dtype: str, is_symmetric: bool) -> Range:
    """The range from which the tool computes this scale and zero point."""
    limits, scale, zero = np.iinfo(dtype), quantization.scale[0], (*quantization.zero_point, 0)[0]
    if is_symmetric:
        half = scale * (limits.max / 2 if dtype.startswith("u") else limits.max)
        return Range(tensor, -half, half)
    return Range(tensor, (limits.min - zero) * scale, (limits.max - zero) * scale)


def _seen(tensor: str, conversion: Conversion) -> Range | None:
    """The range of a's values on the samples, with 0 in it."""
    found = None if conversion.subjects.samples.generated else extremes(conversion.subjects, conversion.tensors[tensor])
    return Range(tensor, min(found[0], 0.0), max(found[1], 0.0)) if found else None


def _joined(one: Range, low: float, high: float) -> Range:
    return Range(one.tensor, min(one.low, low), max(one.high, high))


def _with_headroom(old: Range, conversion: Conversion) -> Range:
    if conversion.a.node(conversion.tensors[old.tensor]).op == "Clip":  # The range may do the Clip's work.
        return old
    _, low, high = _joined(_seen(old.tensor, conversion) or old, old.low, old.high)
    return Range(old.tensor, _HEADROOM * low, _HEADROOM * high)
