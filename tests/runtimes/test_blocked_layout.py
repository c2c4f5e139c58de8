"""Convolutional networks under onnxruntime's last optimisation level, which keeps tensors in blocks of channels."""

from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import graphlens as gl
from samples import run_directly

FAST = gl.Runtime("onnxruntime", optimize="all")


class ConvNet:
    """Each layer's result has the same height and width, so that any two can be added or joined."""

    def __init__(self, seed, channels=3):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.channels = [], [], {"x": channels}
        self.feed = {"x": self.random.normal(size=(2, channels, 6, 6)).astype("f")}

    def stored(self, array):
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def node(self, op, *inputs, channels=None, **attributes):
        name = f"{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        self.channels[name] = channels or self.channels[inputs[0]]
        return name

    def conv(self, x, channels, group=1, pad=1):
        weight = self.random.normal(size=(channels, self.channels[x] // group, 3, 3)).astype("f")
        weights = self.stored(weight / np.sqrt(weight[0].size, dtype="f")), self.vector(channels)
        return self.node("Conv", x, *weights, channels=channels, group=group, pads=[pad] * 4)

    def vector(self, channels):
        return self.stored(self.random.uniform(0.5, 1, channels).astype("f"))

    def layer(self, earlier):
        """Adds a random layer, which reads the last of the earlier results, and perhaps another."""
        x, node, window = earlier[-1], self.node, {"kernel_shape": [3, 3], "pads": [1] * 4}
        channels, other, width = (
            self.channels[x],
            str(self.random.choice(earlier)),
            int(self.random.choice([16, 20, 32])),
        )
        twice = partial(self.stored, np.array([1, 1, 2, 2], "f"))
        layers = [
            lambda: self.conv(x, width),
            lambda: self.conv(x, channels, group=channels),
            lambda: self.conv(node("Pad", x, self.stored(np.array([0, 0, 1, 1] * 2))), width, pad=0),
            lambda: node("Add", self.conv(other, channels), x),
            lambda: node("Add", x, self.conv(other, channels)),
            lambda: node("Concat", x, other, channels=channels + self.channels[other], axis=1),
            lambda: node("BatchNormalization", x, *(self.vector(channels) for _ in range(4))),
            lambda: node(str(self.random.choice(["Relu", "Tanh", "HardSigmoid", "HardSwish", "Identity"])), x),
            lambda: node(str(self.random.choice(["MaxPool", "AveragePool"])), x, **window),
            lambda: node("Mul", x, node("Sigmoid", x)),
            lambda: node("Mul", x, node("GlobalAveragePool", x)),
            lambda: node(
                "AveragePool", node("Resize", x, "", twice(), mode="linear"), kernel_shape=[2, 2], strides=[2, 2]
            ),
        ]
        return layers[self.random.integers(len(layers))]()

    def model(self, output):
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.feed["x"].shape)]
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "net", inputs, outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)

    def shown(self, model):
        """The tensors that the optimised run has, each held against the unoptimised runtime's."""
        run = gl.load(model).run(self.feed, runtime=FAST)
        names = [node.output[0] for node in self.nodes if node.output[0] in run]
        model.graph.ClearField("output")
        for name, expected in zip(names, run_directly(model, self.feed, expose=names), strict=True):
            atol = 1e-4 * np.abs(expected).max()
            np.testing.assert_allclose(run[name], expected, rtol=0, atol=atol, err_msg=name, strict=True)
        return names


@pytest.mark.parametrize("annotated", [None, 16, 32])
def test_each_fused_convolution_shows_the_tensor_that_it_ends_with(annotated):
    net = ConvNet(0)
    stem = net.node("Relu", net.conv("x", 20))  # Its last block of channels is padded.
    pooled = net.node("MaxPool", wide := net.conv(stem, 32), kernel_shape=[1, 1])
    inner, shortcut = net.node("Relu", net.conv(pooled, 16)), net.conv(pooled, 32)
    block = net.node("Relu", net.node("Add", shortcut, branch := net.conv(inner, 32)))
    model = net.model(net.conv(block, 16))
    if annotated:  # A wrong number of channels must neither cut the tensor nor show its padding.
        model.graph.value_info.append(helper.make_tensor_value_info(stem, 1, (2, annotated, 6, 6)))
    shown = set(net.shown(model))
    assert {wide, pooled, inner, block} | (set() if annotated else {stem}) <= shown
    assert shown & {shortcut, branch}  # The other one takes in the sum.


@pytest.mark.parametrize("seed", range(12))
def test_random_convolutional_networks_show_the_runtimes_values(seed):
    net = ConvNet(seed, channels=(3, 16)[seed % 2])
    results = ["x", net.conv("x", 32)]
    for _ in range(16):
        results.append(net.layer(results))
    assert len(net.shown(net.model(results[-1]))) > len(net.nodes) // 3
