"""The shapes that ONNX's operators give. Each rule returns one list of sizes per output."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import zip_longest
from typing import Any

from .operands import Operands
from .size import Size, add, broadcast, capped, divide, is_at_least, multiply, subtract

Shapes = list[list[Size]]

_END = 1 << 30
"""Exporters write a huge number for the end of an axis."""


def slices(node: Operands) -> list[tuple[Any, Any, Any, Any]]:
    """Return the axis, start, end and step of each slice of a Slice."""
    starts, ends = node.setting("starts", 1), node.setting("ends", 2)
    axes, steps = node.setting("axes", 3, range(len(starts))), node.setting("steps", 4, [1] * len(starts))
    return list(zip(axes, starts, ends, steps, strict=True))


def _broadcast(*shapes: list[Size]) -> list[Size]:
    return [reduce(broadcast, sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)][::-1]


def _elementwise(node: Operands) -> Shapes:
    return [node.shape() if node.opset < 7 else _broadcast(*map(node.shape, node.slots))]


def _positive(sizes: list[Size]) -> list[Size]:
    return [size if isinstance(size, int) or is_at_least(size, 0) else None for size in sizes]


def _matmul(node: Operands) -> Shapes:
    a, b = node.shape(0), node.shape(1)
    return [_broadcast(a[:-2], b[:-2]) + a[-2:-1] + b[-1:] * (len(b) > 1)]


def _gemm(node: Operands) -> Shapes:
    return [[node.shape(0)[node.attrs.get("transA", 0)], node.shape(1)[1 - node.attrs.get("transB", 0)]]]


def _windows(node: Operands, kernel: list[Any], *, transposed: bool = False) -> list[Size]:
    """Return the spatial sizes of a convolution or a pooling."""
    attrs, count, sizes = node.attrs, len(kernel), []
    if attrs.get("auto_pad", "NOTSET") != "NOTSET" or attrs.get("ceil_mode") or "output_shape" in attrs:
        return [None] * count
    for axis, size in enumerate(node.shape()[2:]):
        stride, dilation = (attrs.get(name, [1] * count)[axis] for name in ("strides", "dilations"))
        margin = (kernel[axis] - 1) * dilation + 1 - sum(attrs.get("pads", [0, 0] * count)[axis::count])
        if transposed:
            sizes.append(add(multiply(size, stride), margin - stride + attrs.get("output_padding", [0] * count)[axis]))
        else:
            sizes.append(add(divide(subtract(size, margin), stride), 1))
    return sizes


def _conv(node: Operands) -> Shapes:
    return [[node.shape()[0], node.shape(1)[0], *_windows(node, node.shape(1)[2:])]]


def _conv_transpose(node: Operands) -> Shapes:
    channels = multiply(node.shape(1)[1], node.attrs.get("group", 1))
    return [[node.shape()[0], channels, *_windows(node, node.shape(1)[2:], transposed=True)]]


def _reduce(node: Operands) -> Shapes:
    shape, axes = node.shape(), node.setting("axes", 1)
    if not axes and node.attrs.get("noop_with_empty_axes"):
        return [shape]
    reduced = {axis % len(shape) for axis in axes or range(len(shape))}
    keeps = node.attrs.get("keepdims", 1)
    return [[1 if axis in reduced else size for axis, size in enumerate(shape) if keeps or axis not in reduced]]


def _reshape(node: Operands) -> Shapes:
    target = _positive(node.sizes(1))
    try:
        shape = node.shape()
    except LookupError:
        return [[None if size in (0, -1) else size for size in target]]
    if not node.attrs.get("allowzero"):
        target = [shape[axis] if size == 0 else size for axis, size in enumerate(target)]
    rest = divide(multiply(*shape), multiply(*(size for size in target if size != -1))) if -1 in target else None
    return [[rest if size == -1 else size for size in target]]


def _sliced(size: Size, start: Size, end: Size, step: Size) -> Size:
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
        return len(range(size)[start:end:step]) if step > 0 or start >= -size else None
    if step != 1:
        return size if step == start == -1 and isinstance(end, int) and end <= -_END else None
    first, last = (
        at if not isinstance(at, int) else size if at >= _END else add(size, at) if at < 0 else at
        for at in (start, end)
    )
    if is_at_least(first, 0) and is_at_least(last, first) and is_at_least(size, last):
        return subtract(last, first)
    return capped(last, size) if first == 0 and isinstance(size, int) and is_at_least(last, 0) else None


def _slice(node: Operands) -> Shapes:
    shape = node.shape()
    for axis, *ends in slices(node):
        shape[axis] = _sliced(shape[axis], *ends)
    return [shape]


def _concat(node: Operands) -> Shapes:
    columns = list(zip(*map(node.shape, node.slots), strict=True))
    shape = [min(sizes, key=lambda size: (size is None, not isinstance(size, int))) for sizes in columns]
    shape[node.attrs["axis"]] = add(*columns[node.attrs["axis"]])
    return [shape]


def _split(node: Operands) -> Shapes:
    shape = node.shape()
    axis = node.attrs.get("axis", 0) % len(shape)
    even = divide(shape[axis], node.outputs)
    sizes = node.setting("split", 1) or [even if multiply(even, node.outputs) == shape[axis] else None] * node.outputs
    return [[*shape[:axis], size, *shape[axis + 1 :]] for size in sizes]


def _gather(node: Operands) -> Shapes:
    shape = node.shape()
    axis = node.attrs.get("axis", 0) % len(shape)
    return [shape[:axis] + node.shape(1) + shape[axis + 1 :]]


def _unsqueeze(node: Operands) -> Shapes:
    shape, axes = node.shape(), node.setting("axes", 1)
    for axis in sorted([axis % (len(shape) + len(axes)) for axis in axes]):
        shape.insert(axis, 1)
    return [shape]


def _squeeze(node: Operands) -> Shapes:
    shape = node.shape()
    axes = {axis % len(shape) for axis in node.setting("axes", 1)}
    return [[size for axis, size in enumerate(shape) if axis not in axes]] if axes else []


def _flatten(node: Operands) -> Shapes:
    shape, axis = node.shape(), node.attrs.get("axis", 1)
    return [[multiply(*shape[:axis]), multiply(*shape[axis:])]]


def _transpose(node: Operands) -> Shapes:
    shape = node.shape()
    return [[shape[axis] for axis in node.attrs["perm"]] if "perm" in node.attrs else shape[::-1]]


def _pad(node: Operands) -> Shapes:
    shape, pads = node.shape(), node.setting("pads", 1)
    axes = node.setting("axes", 3, range(len(shape)))
    for place, axis in enumerate(axes):
        shape[axis] = add(shape[axis], pads[place], pads[place + len(axes)])
    return [shape]


def _range(node: Operands) -> Shapes:
    start, end, step = (node.value(slot).item() for slot in range(3))
    is_plain = step == 1 and float not in (type(start), type(end)) and is_at_least(end, start)
    return [[subtract(end, start) if is_plain else None]]


def _recurrent(node: Operands) -> Shapes:
    (steps, batch, _), (directions, _, hidden) = node.shape(), node.shape(2)
    state = [directions, batch, hidden]
    return [] if node.attrs.get("layout") else [[steps, *state], state, state]


def _each(ops: str, rule: Callable[[Operands], Shapes]) -> dict[str, Callable[[Operands], Shapes]]:
    return dict.fromkeys(ops.split(), rule)


SHAPE_RULES: dict[str, Callable[[Operands], Shapes]] = {
    **_each(
        "Abs Atan BatchNormalization Cast CastLike Ceil Clip Cos CumSum DequantizeLinear Dropout DynamicQuantizeLinear "
        "Elu Erf Exp Floor Gelu GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN "
        "LayerNormalization LeakyRelu Log LogSoftmax Mish Neg Not PRelu QuantizeLinear RandomNormalLike Reciprocal "
        "RandomUniformLike Relu RMSNormalization RotaryEmbedding Round ScatterElements ScatterND Selu Sigmoid Sign Sin "
        "Softmax Softplus Sqrt Tanh Trilu",
        lambda node: [node.shape()],
    ),
    **_each(
        "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor",
        _elementwise,
    ),
    **_each("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum", _reduce),
    **_each("MatMul MatMulInteger", _matmul),
    **_each("Conv ConvInteger", _conv),
    **_each("LSTM GRU RNN", _recurrent),
    **_each("MaxPool AveragePool", lambda node: [node.shape()[:2] + _windows(node, node.attrs["kernel_shape"])]),
    **_each("GlobalAveragePool GlobalMaxPool", lambda node: [node.shape()[:2] + [1] * (len(node.shape()) - 2)]),
    "Concat": _concat,
    "ConstantOfShape": lambda node: [_positive(node.sizes(0))],
    "ConvTranspose": _conv_transpose,
    "Expand": lambda node: [_broadcast(node.shape(), node.sizes(1))],
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": lambda node: [node.shape(1)],
    "Gemm": _gemm,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": lambda node: [[len(node.shape()[node.attrs.get("start") : node.attrs.get("end")])]],
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": lambda node: [[multiply(*pair) for pair in zip(node.shape(), node.sizes(1), strict=True)]],
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
