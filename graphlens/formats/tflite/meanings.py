"""What TFLite's and Circle's operators mean."""

from ...graph.operators import OpTable

OPS = OpTable(
    {
        "add": "ADD",
        "mul": "MUL",
        "sub": "SUB",
        "div": "DIV",
        "equal": "EQUAL",
        "where": "SELECT_V2",
        "where by rows": "SELECT",
        "fill": "FILL",
        "pad": "PAD PADV2",
        "conv": "CONV_2D CONV_3D DEPTHWISE_CONV_2D",
        "transposed conv": "TRANSPOSE_CONV CONV_3D_TRANSPOSE Convolution2DTransposeBias",
        "matmul": "FULLY_CONNECTED BATCH_MATMUL BatchMatMulV2",
        "recurrent": "*LSTM *RNN GRU",
        "attention": "ATTENTION",
        "relu": "RELU",
        "tanh": "TANH",
        "sigmoid": "LOGISTIC",
        "softmax": "SOFTMAX",
        "log softmax": "LOG_SOFTMAX",
        "max pool": "MAX_POOL_2D",
        "average pool": "AVERAGE_POOL_2D",
        "identity": "READ_VARIABLE",
        "cast": "CAST",
        "reshape": "RESHAPE",
        "transpose": "TRANSPOSE",
        "quantize": "QUANTIZE",
        "dequantize": "DEQUANTIZE",
        "concat": "CONCATENATION",
        "shape": "SHAPE",
        "other commutative": "ADD_N MAXIMUM MINIMUM LOGICAL_AND LOGICAL_OR NOT_EQUAL",
        "other random": "RANDOM_* MULTINOMIAL Random* Multinomial",
        "other layer": "SVDF EMBEDDING_LOOKUP*",
        "other fusible activation": "RELU6 RELU_N1_TO_1",
        "other activation": "*RELU* *ELU HARD_SWISH",
        "other summary": "*NORM* *POOL* REDUCE_* MEAN SUM ARG_* TOPK_V2",
        "other indexing": "GATHER SLICE SQUEEZE",
        "other layout": "SPLIT* STRIDED_SLICE GATHER_ND SCATTER_ND MIRROR_PAD TILE EXPAND_DIMS PACK UNPACK RESIZE_* "
        "FAKE_QUANT *_TO_SPACE* SPACE_TO_*",
        "other shape reader": "RANK",
        "other control": "IF WHILE CALL CALL_ONCE",
    }
)
