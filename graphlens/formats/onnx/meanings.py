"""What ONNX's and onnxruntime's operators mean."""

import math

from ...graph import macs
from ...graph.operators import OpTable


def _attention(node: macs.Operands) -> int:
    """Output 1, where there is one, has the keys with those of the cache. Input 1 may be a projection's weights."""
    output, second = node.output(), node.input(1) if node.has(1) else ()
    keys = node.output(1)[-2] if node.gives(1) else second[1] if len(second) == 5 else None
    if len(second) == 2:
        return math.prod(output[:-1]) * math.prod(second) + 2 * math.prod(output) * (keys or output[1])
    return (math.prod(node.input(0) if second else output) + math.prod(output)) * (keys or (second or output)[-2])


OPS = OpTable(
    {
        "add": "Add QLinearAdd",
        "mul": "Mul QLinearMul",
        "sub": "Sub",
        "div": "Div",
        "equal": "Equal",
        "where": "Where QLinearWhere",
        "fill": "ConstantOfShape",
        "pad": "Pad",
        "conv": "Conv ConvInteger QLinearConv FusedConv NhwcConv NhwcFusedConv",
        "transposed conv": "ConvTranspose",
        "matmul": "MatMul Gemm MatMulInteger QLinearMatMul QGemm MatMulNBits FusedMatMul FusedGemm "
        "DynamicQuantizeMatMul MatMulIntegerToFloat",
        "recurrent": "LSTM GRU RNN DynamicQuantizeLSTM",
        "attention": "*Attention",
        "relu": "Relu",
        "clip": "Clip",
        "tanh": "Tanh",
        "sigmoid": "Sigmoid QLinearSigmoid",
        "softmax": "Softmax QLinearSoftmax BiasSoftmax",
        "log softmax": "LogSoftmax",
        "log sum exp": "ReduceLogSumExp SoftmaxCrossEntropyLoss",
        "batch norm": "BatchNormalization",
        "layer norm": "LayerNormalization",
        "max pool": "MaxPool NhwcMaxPool",
        "average pool": "AveragePool QLinearAveragePool",
        "identity": "Identity MemcpyToHost MemcpyFromHost",
        "dropout": "Dropout",
        "cast": "Cast CastLike",
        "reshape": "Reshape",
        "transpose": "Transpose",
        "quantize": "QuantizeLinear DynamicQuantizeLinear",
        "dequantize": "DequantizeLinear",
        "concat": "Concat QLinearConcat",
        "shape": "Shape",
        "other commutative": "And Or Xor Max Min Sum Mean BitwiseAnd BitwiseOr BitwiseXor",
        "other random": "Random* Bernoulli Multinomial Sampling",
        "other layer": "Einsum DeformConv EmbedLayerNormalization RotaryEmbedding",
        "other activation": "*Relu *Gelu Elu Selu Celu Erf HardSigmoid HardSwish Swish Mish Softplus Softsign",
        "other summary": "*Normalization *Pool Reduce* Arg* TopK LRN",
        "other indexing": "Gather Slice Squeeze Unsqueeze",
        "other layout": "Split* Gather* Scatter* Flatten Tile Expand Resize Upsample Reorder* DepthToSpace "
        "SpaceToDepth ConcatFromSequence",
        "other shape reader": "Size",
        "other control": "If Loop Scan SequenceMap",
    },
    macs={
        "QLinearConv": macs.conv(weight=3),
        "NhwcConv NhwcFusedConv": macs.conv(channels=-1),
        "DeformConv": macs.conv(),
        "LSTM GRU RNN DynamicQuantizeLSTM": macs.recurrent(1, 2),
        "Einsum": macs.einsum,
        "Attention QAttention MultiHeadAttention GroupQueryAttention": _attention,
        "*Attention": macs.unknown,
    },
)
