"""What OpenVINO's operators mean, by the spelling of a layer's `type`."""

from ...graph import macs
from ...graph.operators import OpTable

OPS = OpTable(
    {
        "add": "Add",
        "mul": "Multiply",
        "sub": "Subtract",
        "div": "Divide",
        "pow": "Power",
        "equal": "Equal",
        "where": "Select",
        "fill": "Broadcast",
        "pad": "Pad",
        "conv": "Convolution GroupConvolution BinaryConvolution",
        "transposed conv": "ConvolutionBackpropData GroupConvolutionBackpropData",
        "matmul": "MatMul",
        "recurrent": "LSTMCell LSTMSequence GRUCell GRUSequence RNNCell RNNSequence",
        "attention": "ScaledDotProductAttention PagedAttention*",
        "relu": "ReLU Relu",
        "clip": "Clamp",
        "tanh": "Tanh",
        "sigmoid": "Sigmoid",
        "softmax": "SoftMax Softmax",
        "log softmax": "LogSoftmax",
        "batch norm": "BatchNormInference",
        "layer norm": "MVN",
        "max pool": "MaxPool",
        "average pool": "AvgPool",
        "identity": "Identity",
        "cast": "Convert ConvertLike",
        "reshape": "Reshape",
        "transpose": "Transpose",
        "quantize": "FakeQuantize FakeConvert",
        "concat": "Concat",
        "shape": "ShapeOf",
        "other commutative": "Maximum Minimum NotEqual SquaredDifference LogicalAnd LogicalOr LogicalXor BitwiseAnd "
        "BitwiseOr BitwiseXor",
        "other random": "RandomUniform Multinomial",
        "other layer": "Einsum DeformableConvolution Embedding*",
        "other activation": "PReLU PRelu Elu Selu Gelu Erf HardSigmoid HSigmoid HSwish Swish Mish SoftPlus SoftSign",
        "other summary": "Reduce* *Pool *Pooling TopK LRN GRN NormalizeL2 GroupNormalization",
        "other indexing": "Gather Slice StridedSlice Squeeze Unsqueeze",
        "other layout": "*Split Gather* Scatter* SliceScatter Tile Interpolate Roll Reverse* ShuffleChannels "
        "DepthToSpace SpaceToDepth BatchToSpace SpaceToBatch",
        "other control": "If Loop TensorIterator ReadValue Assign",
    },
    macs={
        "DeformableConvolution": macs.conv(weight=2),
        "GRUCell RNNCell": macs.recurrent(2, 3),
        "LSTMCell GRUSequence RNNSequence": macs.recurrent(3, 4),
        "LSTMSequence": macs.recurrent(4, 5),
        "Einsum": macs.einsum,
        "PagedAttention*": macs.unknown,
    },
)
