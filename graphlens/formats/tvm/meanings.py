"""What TVM's operators mean."""

from ...graph.operators import OpTable

OPS = OpTable(
    {
        # A kernel is named after all the operators that were fused into it.
        "identity": "__nop __copy",
        "other random": "*random* *threefry*",
        "other product": "*conv[123]d* *dense* *matmul* *einsum*",
        "other activation": "*relu* *softmax* *sigmoid* *tanh* *erf* *clip*",
        "other summary": "*norm* *pool* *mean* *argm* *topk*",
        "other view": "*_layout_transform *_layout_transform_[0-9]* *fused_cast *fused_cast_[0-9]* *fused_transpose "
        "*fused_reshape",
        "other layout": "*shape* *transpose* *concat* *split* *slice* *squeeze* *take* *flatten* *pad* *layout* *cast*",
    }
)
