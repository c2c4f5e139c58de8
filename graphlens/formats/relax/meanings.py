"""What Relax's operators mean."""

import math
from string import digits

from ...graph import macs
from ...graph.operators import OpInfo, OpTable


class _ByBaseName(OpTable):
    """`relax.nn.relu` is a `relu`, and so are the kernels `relu` and `relu1` that LegalizeOps makes of it."""

    def __getitem__(self, op: str) -> OpInfo:
        return super().__getitem__(op.rpartition(".")[2] if op.startswith("relax.") else op.rstrip(digits))


def _channels(node: macs.Operands, layout: str) -> int:
    """A kernel no longer tells its layout, and one such as NCHW4c has its channels on two axes."""
    axes = node.attribute(layout)
    return axes.index("C") if isinstance(axes, str) and axes.isalpha() else macs.unknown(node)


def _attention(node: macs.Operands) -> int:
    """As `macs.attention`, but the sequence's axis comes before that of the heads."""
    return (math.prod(node.input(0)) + math.prod(node.output())) * node.input(1)[1]


OPS = _ByBaseName(
    {
        "other control": "If Function Call @* *_closure",
        "add": "add",
        "mul": "multiply",
        "sub": "subtract",
        "div": "divide",
        "equal": "equal",
        "where": "where",
        "fill": "full full_like",
        "pad": "pad",
        "conv": "conv1d conv2d conv3d group_conv2d",
        "transposed conv": "conv*d_transpose",
        "matmul": "matmul",
        "attention": "attention attention_bias attention_var_len",
        "relu": "relu",
        "clip": "clip tir_clip",
        "tanh": "tanh tir_tanh",
        "sigmoid": "sigmoid tir_sigmoid",
        "softmax": "softmax",
        "log softmax": "log_softmax",
        "batch norm": "batch_norm",
        "layer norm": "layer_norm",
        "max pool": "max_pool*d",
        "average pool": "avg_pool*d",
        "identity": "Alias match_cast to_vdevice hint_on_device stop_lift_params shape_to_tensor tensor_to_shape",
        "dropout": "dropout",
        "cast": "astype cast",
        "reshape": "reshape flatten batch_flatten",
        "transpose": "permute_dims transpose",
        "quantize": "quantize",
        "dequantize": "dequantize",
        "concat": "concat concatenate",
        "shape": "shape_of",
        "other commutative": "maximum minimum not_equal logical_and logical_or bitwise_and bitwise_or",
        # FuseTIR names a kernel after all the operators in it.
        "other product": "fused*conv*d* fused*matmul* fused*einsum* fused*attention*",
        "other layer": "einsum",
        "other activation": "gelu gelu_tanh silu selu erf leakyrelu leaky_relu prelu softplus",
        "other summary": "*_norm *pool*d sum prod mean variance std max min argmax argmin topk",
        "other view": "layout_transform te_layout_transform",
        "other indexing": "strided_slice dynamic_strided_slice squeeze expand_dims take",
        "other layout": "split stack tile repeat broadcast_to flip gather_* *scatter* resize*d Literal TupleGetItem",
        "other shape reader": "size",
    },
    macs={
        "conv*d group_conv2d": lambda node: macs.conv(channels=_channels(node, "out_layout"))(node),
        "conv*d_transpose": lambda node: macs.transposed_conv(channels=_channels(node, "data_layout"))(node),
        "attention attention_bias": _attention,
        "attention_var_len": macs.unknown,
        "einsum": macs.einsum,
    },
)
