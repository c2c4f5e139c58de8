"""Which of onnxruntime's tools turns a into b, and with which settings, as far as b's nodes tell."""

from __future__ import annotations

import numpy as np
from onnx import helper

from ..code import Name, Tool
from .cuts import DEQUANTIZE, QUANTIZE, A, B, Cuts
from .differences import Difference

_TYPES = {"int8": "QInt8", "uint8": "QUInt8", "int16": "QInt16", "uint16": "QUInt16"}


def tool_of(cuts: Cuts, found: list[Difference]) -> Tool | None:
    """None if b is not a quantised or float16 version of a."""
    a, b = cuts.wirings
    nodes = [b.nodes[at] for each in found for at in each.cut.cones[B]]
    ops = {node.op_type for node in nodes} - {node.op_type for node in a.nodes}
    affected = {a.network.nodes[node].op for each in found for node in each.nodes} - {"Input"}
    if packed := next((node for node in nodes if node.op_type == "MatMulNBits"), None):
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in packed.attribute}
        settings = {name: given[name] for name in ("bits", "block_size", "accuracy_level") if given.get(name)}
        if settings.get("bits") == 4:  # The default, and onnxruntime 1.23's quantiser has no such argument.
            del settings["bits"]
        return Tool("blocks", settings | {"is_symmetric": not any(packed.input[3:4])})
    read = dict.fromkeys(wire for node in nodes for wire in node.input if wire in b.stored)
    weights = [wire for wire in read if len(b.stored[wire].dims) > 1 and cuts.quantization(wire)]
    if "DynamicQuantizeLinear" in ops:
        types = sorted({"MatMul" if op == "Gemm" else op for op in affected})
        return Tool("dynamic", {"op_types_to_quantize": types, **_weight_settings(cuts, weights)})
    if QUANTIZE in ops or (DEQUANTIZE in ops and any(each.kind == "activation" for each in found)):
        stored = next((cuts.dtype(B, node.output[0]) for node in nodes if node.op_type == QUANTIZE), None)
        folded = {a.nodes[at].op_type for each in found for at in each.cut.cones[A]} & {"Relu", "Clip"}
        is_fused = any(op.startswith(("QLinear", "QGemm")) for op in ops)
        settings = {
            "quant_format": Name("QuantFormat.QOperator" if is_fused else "QuantFormat.QDQ"),
            "op_types_to_quantize": sorted(affected | folded),
            "activation_type": _type(stored),
        }
        return Tool("static", settings | _weight_settings(cuts, weights))
    if any(each.cut.converts and each.cut.dtypes[B] == "float16" for each in found):
        return Tool("float16", {"keep_io_types": not any(cut.converts for cut in cuts.inputs)})
    return None


def left_out(cuts: Cuts, found: list[Difference], tool: Tool) -> list[int]:
    """The layers of a that b has unchanged, although the tool converted others with the same operator."""
    network, changed = cuts.wirings[A].network, {node for each in found for node in each.nodes}
    ops = {node.op for node in map(network.nodes.__getitem__, changed) if network.op_info(node).family == "layer"}
    layers = [node for node in network.nodes_of(network.main) if node.op in ops and node.id not in changed]
    if tool.kind in ("dynamic", "blocks"):  # These convert only what has a weight.
        layers = [node for node in layers if any(network.nodes[n].kind == "constant" for n, _ in network.needs(node))]
    return [node.id for node in layers]


def _weight_settings(cuts: Cuts, weights: list[str]) -> dict[str, object]:
    if not weights:
        return {}
    b, wire = cuts.wirings[B], weights[-1]
    numbers = b.weights.array(b.stored[wire]).astype(np.int16)
    return {
        "weight_type": _type(cuts.dtype(B, wire)),
        "per_channel": any(len(each.scale) > 1 for each in map(cuts.quantization, weights) if each),
        "reduce_range": bool(np.abs(numbers).max() <= (64 if cuts.dtype(B, wire) == "int8" else 127)),
    }


def _type(dtype: str | None) -> Name:
    return Name(f"QuantType.{_TYPES.get(dtype or '', 'QInt8')}")
