"""Which tensors are quantised, and how. ONNX says so only through the operators that write and read them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ...graph.network import Network
from ...graph.records import Node, TensorId
from ...values.quantization import Encoding, Packing

_OUTPUT = -1
_UNKNOWN = Encoding(())
_UNARY = {0: (1, 2), _OUTPUT: (3, 4)}
_BINARY = {0: (1, 2), 3: (4, 5), _OUTPUT: (6, 7)}
_PARAMETERS: dict[str, dict[int, tuple[int, int]]] = {
    "QuantizeLinear": {_OUTPUT: (1, 2)},
    "DequantizeLinear": {0: (1, 2)},
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), _BINARY),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearReduceMean"), _UNARY),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), _UNARY),
    "QGemm": {0: (1, 2), 3: (4, 5), _OUTPUT: (7, 8)},
    "QLinearWhere": {1: (2, 3), 4: (5, 6), _OUTPUT: (7, 8)},
    "QLinearConcat": {_OUTPUT: (0, 1)},
    "DynamicQuantizeMatMul": {1: (2, 3)},
    "MatMulIntegerToFloat": {0: (2, 4), 1: (3, 5)},
    "MatMulNBits": {1: (2, 3)},
    "GatherBlockQuantized": {},
    "MatMulBnb4": {},
    "DynamicQuantizeLinear": {},
    "MatMulInteger": {},
    "ConvInteger": {},
}
"""For each quantised input of an operator, and its output, the input slots of the scale and the zero point."""
_BIASES = {"QLinearConv": 8, "QGemm": 6}
_OPAQUE_WEIGHTS = {"GatherBlockQuantized": 0, "MatMulBnb4": 1}
_KEEP_SCALE = {"Identity", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Gather", "Slice", "Split"} | {
    "Expand", "Tile", "Pad", "Resize", "MaxPool", "NhwcMaxPool", "Relu", "Clip", "DepthToSpace", "SpaceToDepth",
}  # fmt: skip

Found = Iterator[tuple[TensorId | None, Encoding]]


def encodings(network: Network) -> dict[TensorId, Encoding]:
    """The node that writes a tensor decides. Otherwise its readers do, if they agree."""
    written, read = dict[TensorId, Encoding](), dict[TensorId, Encoding]()
    for node in network.nodes:
        for ref, encoding in _stated(network, node) if node.op in _PARAMETERS and node.outputs else ():
            if ref and ref[0] == node.id:
                written[ref] = encoding
            elif ref and read.setdefault(ref, encoding) != encoding:
                read[ref] = _UNKNOWN
    found = _passed_on(network, written)
    return _passed_on(network, read | found) if read else found


def _stated(network: Network, node: Node) -> Found:
    attrs, output = node.attrs(), node.refs[0]
    slots = dict(_PARAMETERS[node.op])
    if node.op == "QLinearConcat":
        slots |= {slot: (slot + 1, slot + 2) for slot in range(2, len(node.inputs), 3)}
    axis = {"QLinearConv": 0, "QGemm": 1 - _number(attrs, "transB")}.get(node.op, -1)
    axis = _number(attrs, "axis", 1) if node.op in ("QuantizeLinear", "DequantizeLinear") else axis
    packing = None
    if node.op == "MatMulNBits":
        packing = Packing(_number(attrs, "bits", 4), _number(attrs, "K"), _number(attrs, "N"))
    for slot, (scale_slot, zero_slot) in slots.items():
        if scale := _source(node, scale_slot):
            encoding = Encoding((scale,), _source(node, zero_slot), axis, _number(attrs, "block_size"), packing)
            is_reordered = packing and _source(node, 4)  # By `g_idx`.
            yield output if slot == _OUTPUT else _source(node, slot), _UNKNOWN if is_reordered else encoding
    if node.op in _BIASES:
        yield _source(node, _BIASES[node.op]), Encoding(tuple(filter(None, (_source(node, 1), _source(node, 4)))))
    elif node.op in _OPAQUE_WEIGHTS:
        yield _source(node, _OPAQUE_WEIGHTS[node.op]), _UNKNOWN
    elif node.op == "DynamicQuantizeLinear" and len(node.outputs) == 3:
        yield output, Encoding((node.refs[1],), node.refs[2])
    elif node.op in ("MatMulInteger", "ConvInteger"):
        yield from _integer_product(network, node)


def _integer_product(network: Network, node: Node) -> Found:
    """Dynamic quantisation scales the sums afterwards: Mul(Cast(sums), Mul(activation's scale, weight's scale))."""

    def reader(ref: TensorId, op: str) -> Node | None:
        return next((each for at in network.consumers(ref) if (each := network.nodes[at]).op == op and each.refs), None)

    cast = reader(node.refs[0], "Cast")
    scaling = cast and reader(cast.refs[0], "Mul")
    both = scaling and _source(scaling, 1)
    if not (cast and both and network.nodes[both[0]].op == "Mul"):
        return
    axis = -1 if node.op == "MatMulInteger" else 1
    for sums in (node.refs[0], cast.refs[0]):
        yield sums, Encoding((both,), axis=axis)
    scales = [ref for ref in network.needs(network.nodes[both[0]]) if network.nodes[ref[0]].kind == "constant"]
    if len(scales) == 1:
        yield _source(node, 1), Encoding((scales[0],), _source(node, 3), min(axis, 0))


def _passed_on(network: Network, found: dict[TensorId, Encoding]) -> dict[TensorId, Encoding]:
    """With the tensors that hold the same integers in other places, where one scale serves them all."""
    neighbours = defaultdict(list)
    for node in network.nodes if found else ():
        if node.op in _KEEP_SCALE and (source := _source(node, 0)):
            for ref in node.refs if node.op == "Split" else node.refs[:1]:
                neighbours[source].append(ref)
                neighbours[ref].append(source)
    pending = list(found)
    while pending:
        encoding = found[ref := pending.pop()]
        is_uniform = all(network.slot(scale).shape in ((), (1,), None) for scale in encoding.scales)
        for neighbour in neighbours.get(ref, ()):
            if neighbour not in found:
                found[neighbour] = encoding if is_uniform and not encoding.block else _UNKNOWN
                pending.append(neighbour)
    return found


def _source(node: Node, slot: int) -> TensorId | None:
    return node.inputs[slot].source if slot in node.inputs else None


def _number(attrs: dict[str, object], name: str, default: int = 0) -> int:
    value = attrs.get(name)
    return value if isinstance(value, int) else default
