"""Small models, onnxruntime's own conversions of them, and errors measured with the bare runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnxruntime import quantization

import graphlens as gl
from graphlens.api.facade import unwrap
from graphlens.execution.pool import SHARED_POOL


def parsed(text, opset=18, **weights):
    """Each node is named after its first output."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
    return model


def normal(seed, *shape, scale=1.0):
    return (np.random.default_rng(seed).standard_normal(shape) * scale).astype(np.float32)


def perceptron(op="MatMul"):
    """Four layers. The third has a large weight that no input reaches, which ruins the rounding of all its others."""
    weights = {f"w{n}": normal(n, 32, 32, scale=0.2) for n in range(4)}
    weights["w1"][:, 0] = 0
    weights["w2"][0] = 30
    text = f"""g (float[8,32] x) => (float[8,32] y) {{
        h0 = {op}(x, w0) t0 = Tanh(h0) h1 = {op}(t0, w1) t1 = Tanh(h1) h2 = {op}(t1, w2) t2 = Tanh(h2) y = {op}(t2, w3) }}"""
    return parsed(text, **weights), [{"x": normal(10 + n, 8, 32)} for n in range(4)]


def convolutions():
    """A residual block, with the same flaw in its second convolution."""
    weights = {f"w{n}": normal(n, 8, 8, 3, 3, scale=0.12) for n in range(3)} | {"b": normal(5, 8, scale=0.1)}
    weights["w0"][0], weights["b"][0], weights["w1"][:, 0] = 0, 0, 20
    text = """g (float[1,8,8,8] x) => (float[1,8,4,4] y) {
        c0 = Conv<pads=[1,1,1,1]>(x, w0, b) r0 = Relu(c0) c1 = Conv<pads=[1,1,1,1]>(r0, w1) s = Add(c1, x) r1 = Relu(s)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r1) y = Conv<pads=[1,1,1,1]>(p, w2) }"""
    return parsed(text, **weights), [{"x": normal(10 + n, 1, 8, 8, 8)} for n in range(4)]


class Reader(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._feeds = iter(feeds)

    def get_next(self):
        return next(self._feeds, None)


def bare(model, feed, level="ORT_DISABLE_ALL", disabled=()):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = getattr(ort.GraphOptimizationLevel, level), 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return ort.InferenceSession(source, options, disabled_optimizers=set(disabled)).run(None, feed)


def warm(source):
    """The model, with workers that other tests have started already."""
    model = gl.load(source)
    unwrap(model).workers = SHARED_POOL
    return model


def strict(model, feed):
    loaded = warm(model)
    run = loaded.run(feed, runtime=gl.Runtime("onnxruntime", strict=True))
    return [run[key] for key in loaded.outputs.key]


def bare_error(a, b, feeds, run_b=bare):
    pairs = [(bare(a, feed)[0].astype(float), run_b(b, feed)[0]) for feed in feeds]
    return np.mean([np.linalg.norm(x - y) / np.linalg.norm(x) for x, y in pairs])
