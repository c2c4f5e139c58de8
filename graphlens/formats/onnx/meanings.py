"""What ONNX's and onnxruntime's operators mean."""

from ...graph.operators import OpTable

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
    }
)
