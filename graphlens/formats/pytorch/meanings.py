"""What PyTorch's operators mean."""

import math
from itertools import count, takewhile

from ...graph import macs
from ...graph.operators import OpInfo, OpTable


def base_name(op: str) -> str:
    """`aten.add_.Tensor` is an `add_`."""
    return op.split(".")[1] if "." in op else op


class _ByBaseName(OpTable):
    """An operator's overloads and its in-place form all mean the same."""

    def __getitem__(self, op: str) -> OpInfo:
        return super().__getitem__(base_name(op).strip("_"))


def _recurrent(node: macs.Operands) -> int:
    """Each step takes every weight matrix. The other inputs are biases and initial states, of other ranks."""
    shapes = map(node.input, takewhile(node.has, count(1)))
    if node.attribute("batch_first") is None:  # A packed sequence, whose second input holds the batch sizes.
        return macs.unknown(node)
    return math.prod(node.input(0)[:-1]) * sum(math.prod(shape) for shape in shapes if len(shape) == 2)


def _cell(node: macs.Operands) -> int:
    """One step. An LSTM's state is two tensors, so the weights are found from the end."""
    matrices = [shape for shape in map(node.input, takewhile(node.has, count(1))) if len(shape) == 2]
    return math.prod(node.input(0)[:-1]) * sum(map(math.prod, matrices[-2:]))


def _convolution(node: macs.Operands, is_transposed: bool) -> int:
    """An input may lack the batch axis, so the channels are found from the end."""
    channels = 1 - len(node.input(1))
    return (macs.transposed_conv if is_transposed else macs.conv)(channels=channels)(node)


def _tensordot(node: macs.Operands) -> int:
    return math.prod(node.output()) * math.prod(node.input(0)[axis] for axis in node.attribute("dims_self"))


OPS = _ByBaseName(
    {
        "add": "add",
        "mul": "mul",
        "sub": "sub",
        "div": "div",
        "equal": "eq",
        "where": "where masked_fill",
        "fill": "full full_like new_full fill scalar_tensor",
        "pad": "pad constant_pad_nd",
        "conv": "conv1d conv2d conv3d convolution",
        "transposed conv": "conv_transpose*",
        "matmul": "linear matmul linalg_matmul mm bmm addmm baddbmm",
        "recurrent": "lstm gru rnn_tanh rnn_relu",
        "attention": "scaled_dot_product*attention*",
        "relu": "relu",
        "clip": "clamp clip hardtanh relu6",
        "tanh": "tanh",
        "sigmoid": "sigmoid",
        "softmax": "softmax safe_softmax",
        "log softmax": "log_softmax",
        "log sum exp": "logsumexp cross_entropy_loss",
        "batch norm": "batch_norm native_batch_norm*",
        "layer norm": "layer_norm native_layer_norm",
        "max pool": "max_pool*",
        "average pool": "avg_pool*",
        "identity": "alias clone contiguous detach lift_fresh_copy",
        "dropout": "dropout feature_dropout",
        "cast": "to to_copy type_as",
        "reshape": "view view_as unsafe_view reshape reshape_as flatten unflatten",
        "transpose": "transpose permute t numpy_T mT movedim",
        "quantize": "quantize_per_*",
        "dequantize": "dequantize_per_*",
        "concat": "cat concat",
        "shape": "sym_size",
        "other commutative": "maximum minimum and or xor logical_and logical_or bitwise_and bitwise_or",
        "other random": "rand* bernoulli multinomial normal uniform exponential poisson native_dropout",
        "other layer": "einsum embedding embedding_bag",
        "other product": "bilinear trilinear *_cell tensordot mv addmv dot vdot inner linalg_vecdot addbmm *_mm "
        "linear_* *_linear *_linear_* *multi_dot *matrix_power *cdist* *attention* *transformer*",
        "other activation": "gelu silu elu selu celu erf leaky_relu prelu hardsigmoid hardswish mish softplus glu",
        "other summary": "*_norm *pool* sum mean var std amax amin max min argmax argmin topk",
        "other indexing": "slice select squeeze unsqueeze",
        "other layout": "split* chunk unbind stack expand* repeat* index* gather *scatter* upsample* copy Mutated",
        "other shape reader": "sym_numel sym_stride",
        "other control": "cond while_loop scan map_impl wrap_with_autocast Guard",
    },
    macs={
        "addmm baddbmm addmv": macs.matmul(left=1),
        "mv dot vdot int_mm scaled_mm": macs.matmul(),
        "conv[123]d convolution": lambda node: _convolution(node, bool(node.attribute("transposed"))),
        "conv_transpose*": lambda node: _convolution(node, True),
        "tensordot": _tensordot,
        "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell": _cell,
        "einsum": macs.einsum,
        "lstm gru rnn_tanh rnn_relu": _recurrent,
    },
)
