"""Small ONNX models with several inputs and outputs of one shape, and ways to spoil them or their names."""

import numpy as np
import onnx
from onnx import numpy_helper

from samples import parse


def with_weights(text, seed=0, **shapes):
    proto, random = parse(text), np.random.default_rng(seed)
    for name, shape in shapes.items():
        weight = random.standard_normal(shape) / np.sqrt(shape[0])
        proto.graph.initializer.append(numpy_helper.from_array(weight.astype("float32"), name))
    return proto


def towers(seed=0, rows=2, width=4):
    """Inputs left and right, and outputs start and end."""
    ports = f"(float[{rows},4] left, float[{rows},4] right) => (float[{rows},{width}] start, float[{rows},{width}] end)"
    body = "p = MatMul(left, u) q = MatMul(right, v) s = Add(p, q) h = Tanh(s) start = MatMul(h, w) end = MatMul(h, x)"
    return with_weights(f"g {ports} {{ {body} }}", seed, u=(4, 8), v=(4, 8), w=(8, width), x=(8, width))


def decoder(layers):
    """Each layer has the inputs key<n> and value<n>, and gives them out with one more row."""
    caches = [f"{kind}{n}" for n in range(layers) for kind in ("key", "value")]
    body = " ".join(
        f"""k{n} = MatMul(h{n}, wk{n}) v{n} = MatMul(h{n}, wv{n})
        new_key{n} = Concat<axis=0>(key{n}, k{n}) new_value{n} = Concat<axis=0>(value{n}, v{n})
        t{n} = Transpose(new_key{n}) s{n} = MatMul(h{n}, t{n}) p{n} = Softmax(s{n}) o{n} = MatMul(p{n}, new_value{n})
        r{n} = Add(h{n}, o{n}) h{n + 1} = Tanh(r{n})"""
        for n in range(layers)
    )
    inputs = ", ".join(["float[1,8] h0", *(f"float[5,8] {name}" for name in caches)])
    outputs = ", ".join([f"float[1,8] h{layers}", *(f"float[6,8] new_{name}" for name in caches)])
    weights = {f"w{kind}{n}": (8, 8) for n in range(layers) for kind in "kv"}
    return with_weights(f"g ({inputs}) => ({outputs}) {{ {body} }}", **weights)


def inputs_for(proto, seed=0):
    random = np.random.default_rng(seed)
    shapes = {port.name: [dim.dim_value for dim in port.type.tensor_type.shape.dim] for port in proto.graph.input}
    return {name: random.standard_normal(shape).astype("float32") for name, shape in shapes.items()}


def renamed(proto, names, inputs=None, outputs=None):
    """A copy with new names, and with its inputs and outputs in these orders."""
    proto = onnx.ModelProto.FromString(proto.SerializeToString())
    graph = proto.graph
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for port in (*graph.input, *graph.output, *graph.initializer):
        port.name = names.get(port.name, port.name)
    for ports, order in ((graph.input, inputs), (graph.output, outputs)):
        moved = [onnx.ValueInfoProto.FromString(ports[at].SerializeToString()) for at in order or range(len(ports))]
        del ports[:]
        ports.extend(moved)
    return proto


def exchanged(proto, *pairs):
    return renamed(proto, {name: other for pair in pairs for name, other in (pair, pair[::-1])})


def quantised(proto, levels=127):
    """With each weight in int8, which leaves no weight to recognise it by."""
    proto = renamed(proto, {})
    weights, nodes = list(proto.graph.initializer), list(proto.graph.node)
    del proto.graph.initializer[:], proto.graph.node[:]
    for tensor in weights:
        weight, name = numpy_helper.to_array(tensor), tensor.name
        scale = np.float32(np.abs(weight).max() / levels)
        stored = {f"{name}_q": np.round(weight / scale).astype("int8"), f"{name}_scale": np.array(scale)}
        proto.graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in stored.items())
        proto.graph.node.append(onnx.helper.make_node("DequantizeLinear", list(stored), [name]))
    proto.graph.node.extend(nodes)
    return proto


def spoilt(proto, name, change):
    """With one weight changed."""
    proto = renamed(proto, {})
    tensor = next(tensor for tensor in proto.graph.initializer if tensor.name == name)
    tensor.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(tensor)).astype("float32"), name))
    return proto
