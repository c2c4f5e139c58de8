"""An OpenVINO model that keeps a key-value cache in variables, as an exported language model does."""

import numpy as np

import needs


def stateful_attention():
    """Takes `q`, `k` and `v` of shape [batch, 2, length, 32], and `beam_idx`. Gives `y`; `keys` is the whole cache."""
    ov = needs.openvino()
    op, shape = ov.opset13, [-1, 2, -1, 32]

    def named(node, name):
        node.output(0).set_names({name})
        return node

    q, k, v = (named(op.parameter(shape, np.float32), name) for name in "qkv")
    beams = named(op.parameter([-1], np.int32), "beam_idx")
    empty_shape = op.concat([op.gather(op.shape_of(q), np.array([0]), 0), op.constant(np.array([2, 0, 32]))], 0)
    caches, sinks = [], []
    for name, new in {"keys": k, "values": v}.items():
        info = ov.op.util.VariableInfo()
        info.variable_id, info.data_type, info.data_shape = name, ov.Type.f32, ov.PartialShape(shape)
        variable = ov.op.util.Variable(info)
        past = op.read_value(op.broadcast(op.constant(np.float32(0)), empty_shape), variable)
        caches.append(named(op.concat([op.gather(past, beams, 0), new], 2), name))
        sinks.append(op.assign(caches[-1], variable))
    attended = op.scaled_dot_product_attention(op.multiply(q, np.float32(2)), *caches, causal=False)
    return ov.Model([op.result(named(op.add(attended, np.float32(1)), "y"))], sinks, [q, k, v, beams])
