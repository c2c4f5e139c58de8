"""Which quantiser or converter turns a into b, with which settings, and what it calls a node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

import numpy as np

from ...comparison.compared_model import ComparedModel
from ...comparison.regions.cuts import A, B
from ...graph.records import Node, TensorId
from ..differences import ChangedRegion
from ..subjects import Subjects
from .code import Name, Tool

_TYPES = {"int8": "QInt8", "uint8": "QUInt8", "int16": "QInt16", "uint16": "QUInt16"}


def tool_of(subjects: Subjects, roundings: list[ChangedRegion]) -> Tool | None:
    """From the differences in which b holds numbers more coarsely. None if there are none, or the tool is unknown."""
    a, b = subjects.matching.a, subjects.matching.b
    find = _FINDERS.get(b.model.format.name)
    return find(a, b, subjects, roundings) if find and roundings else None


def names_for_tool(subjects: Subjects, nodes: Collection[int], tool: Tool | None = None) -> list[str]:
    """What the quantiser's list of exceptions calls some nodes of a. A node without a name cannot be in one."""
    matching, model = subjects.matching, subjects.matching.a
    chosen = [model.network.nodes[node] for node in nodes]
    if tool and matching.across_formats:  # The tool gets a model of b's format, whose names b has kept.
        model, theirs = matching.b, {mine: other for other, mine in matching.node_pairs.items()}
        chosen = [model.network.nodes[theirs[node]] for node in nodes if node in theirs]
    has_names = any(node.name for node in model.network.nodes if node.kind == "op") or model.model.format.name == "onnx"
    names = [node.name if has_names else next(iter(node.outputs.values())).name for node in chosen]
    if tool and tool.kind == "dynamic":  # It turns each Gemm into a MatMul before it reads the list.
        names += [f"{node.name}_MatMul" for node in chosen if node.op == "Gemm" and node.name]
    return list(dict.fromkeys(filter(None, names)))


def left_out(subjects: Subjects, found: list[ChangedRegion], tool: Tool) -> list[int]:
    """The layers of a that b has unchanged, although the tool converted others with the same operator."""
    network, changed = subjects.models[A].network, {node for each in found for node in each.nodes}
    ops = {node.op for node in map(network.nodes.__getitem__, changed) if network.op_info(node).family == "layer"}
    graphs = {network.nodes[node].graph for node in changed}  # A branch that did not run shows no difference.
    layers = [node for node in network.nodes if node.op in ops and node.graph in graphs and node.id not in changed]
    if tool.kind != "static":  # The others convert only what has a weight.
        layers = [node for node in layers if any(map(subjects.matching.a.is_fixed, network.needs(node)))]
    return [node.id for node in layers]


def _nodes(model: ComparedModel, subjects: Subjects, found: Iterable[ChangedRegion], side: int) -> list[Node]:
    pairs = subjects.alignment.pairs
    return model.in_order({node for each in found for cut in each.cuts for node in pairs[cut].regions[side].nodes})


def _onnxruntime(a: ComparedModel, b: ComparedModel, subjects: Subjects, found: list[ChangedRegion]) -> Tool | None:
    if subjects.matching.across_formats:
        return None
    nodes = _nodes(b, subjects, found, B)
    ops = {node.op for node in nodes} - {node.op for node in a.nodes}
    affected = {a.network.nodes[node].op for each in found for node in each.nodes} - {"Input"}
    if packed := next((node for node in nodes if node.op == "MatMulNBits"), None):
        given = packed.attrs()
        settings = {name: given[name] for name in ("bits", "block_size", "accuracy_level") if given.get(name)}
        if settings.get("bits") == 4:  # The default, and onnxruntime 1.23's quantiser has no such argument.
            del settings["bits"]
        return Tool("blocks", settings | {"is_symmetric": 3 not in packed.inputs})
    stored = (node.refs[0] for node in nodes if node.kind == "constant")
    weights = _weight_settings(b, [ref for ref in stored if len(b.shape(ref) or ()) > 1 and b.quantization(ref)])
    inner = {"extra_options": {"EnableSubgraph": True}} if any(node.graph for node in nodes) else {}
    if "DynamicQuantizeLinear" in ops:
        types = sorted({"MatMul" if op == "Gemm" else op for op in affected})
        return Tool("dynamic", {"op_types_to_quantize": types, **weights, **inner})
    if "QuantizeLinear" in ops or ("DequantizeLinear" in ops and any(each.kind == "activation" for each in found)):
        dtype = next((b.type(node.refs[0])[0] for node in nodes if node.op == "QuantizeLinear"), None)
        folded = {node.op for node in _nodes(a, subjects, found, A)} & {"Relu", "Clip"}
        is_fused = any(op.startswith(("QLinear", "QGemm")) for op in ops)
        settings = {
            "quant_format": Name("QuantFormat.QOperator" if is_fused else "QuantFormat.QDQ"),
            "op_types_to_quantize": sorted(affected | folded),
            "activation_type": _type(dtype),
        }
        return Tool("static", settings | weights | inner)
    if any(cut.converts and cut.dtypes[B] == "float16" for each in found for cut in each.cuts):
        return Tool("float16", {"keep_io_types": all(b.type(ref)[0] != "float16" for ref in b.inputs)})
    return None


def _weight_settings(b: ComparedModel, weights: list[TensorId]) -> dict[str, object]:
    if not weights:
        return {}
    dtype, numbers = b.type(weights[-1])[0], b.model.constant(weights[-1]).astype(np.int16)
    return {
        "weight_type": _type(dtype),
        "per_channel": any(len(each.scale) > 1 for each in map(b.quantization, weights) if each),
        "reduce_range": bool(np.abs(numbers).max() <= (64 if dtype == "int8" else 127)),
    }


def _type(dtype: str | None) -> Name:
    return Name(f"QuantType.{_TYPES.get(dtype or '', 'QInt8')}")


def _nncf(a: ComparedModel, b: ComparedModel, subjects: Subjects, found: list[ChangedRegion]) -> Tool | None:
    nodes = _nodes(b, subjects, found, B)
    if any(node.op == "FakeQuantize" for node in nodes):
        return Tool("nncf", {})
    return Tool("nncf weights", {}) if any(b.is_quantized(node.refs[0]) for node in nodes) else None


def _tensorflow(a: ComparedModel, b: ComparedModel, subjects: Subjects, found: list[ChangedRegion]) -> Tool | None:
    return Tool("tensorflow", {}) if any(each.kind == "activation" for each in found) else None


_FINDERS: dict[str, Callable[[ComparedModel, ComparedModel, Subjects, list[ChangedRegion]], Tool | None]] = {
    "onnx": _onnxruntime,
    "openvino": _nncf,
    "tflite": _tensorflow,
}
"""By the format whose own quantiser each finds."""
