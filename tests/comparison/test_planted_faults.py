"""Random faults in sound conversions. As a script, it prints the table in docs/comparison.md for a number of seeds."""

import dataclasses
import sys
from collections import Counter
from itertools import product

import numpy as np
import pytest
from onnx import helper, numpy_helper

import conversions
import graphlens as gl
from conversions import recorded_run, with_weights
from graphlens.backends.registry import BACKENDS

LAYERS = ["Conv", "MatMul", "Gemm"]
CONVERSIONS = {
    "optimised": conversions.optimised,
    "float16": conversions.float16,
    "QDQ": lambda proto, feeds: conversions.static(proto, feeds, op_types_to_quantize=[*LAYERS, "Relu"]),
    "QOperator": lambda proto, feeds: conversions.qoperator(proto, feeds, op_types_to_quantize=[*LAYERS, "Relu"]),
    "dynamic": conversions.dynamic,
}


def weight(rng, *shape, inputs=1):
    return (rng.normal(size=shape) / np.sqrt(inputs)).astype(np.float32)


def convolutional(rng):
    text = """g (float[2,3,8,8] x) => (float[2,10] y) {
        c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1) r1 = Relu(c1)
        c2 = Conv<pads = [1, 1, 1, 1]>(r1, w2, b2) r2 = Relu(c2)
        c3 = Conv(r2, w3, b3) sum = Add(c3, r1) r3 = Relu(sum)
        pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r3)
        c4 = Conv(pool, w4, b4) r4 = Tanh(c4) flat = Flatten(r4) y = Gemm(flat, w5, b5)
    }"""
    shapes = {1: (16, 3, 3, 3), 2: (24, 16, 3, 3), 3: (16, 24, 1, 1), 4: (8, 16, 1, 1)}
    weights = {f"w{n}": weight(rng, *shape, inputs=np.prod(shape[1:])) for n, shape in shapes.items()}
    weights |= {f"b{n}": weight(rng, shape[0], inputs=4) for n, shape in shapes.items()}
    proto = with_weights(text, **weights, w5=weight(rng, 128, 10, inputs=128), b5=weight(rng, 10))
    return proto, [{"x": weight(rng, 2, 3, 8, 8)} for _ in range(2)]


def transformer(rng):
    """With a mask, a norm that is written out, and a channel of outliers."""
    text = """g (float[16,16] x, bool[16,16] keep) => (float[16,16] y) {
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) kt = Transpose(k) s = MatMul(q, kt) scaled = Mul(s, gain)
        mask = Where(keep, zero, lowest) masked = Add(scaled, mask) p = Softmax(masked) mixed = MatMul(p, v)
        sum = Add(mixed, x) mean = ReduceMean(sum, last) centred = Sub(sum, mean) square = Mul(centred, centred)
        variance = ReduceMean(square, last) safe = Add(variance, eps) root = Sqrt(safe) unit = Div(centred, root)
        again = ReduceMean(unit, last) level = Sub(unit, again)
        up = MatMul(level, wu) biased = Add(up, bu) r = Relu(biased) down = MatMul(r, wd) y = Add(down, level)
    }"""
    weights = {name: weight(rng, 16, 16, inputs=16) for name in ("wq", "wk", "wv")}
    weights |= {"wu": weight(rng, 16, 64, inputs=16), "bu": weight(rng, 64), "wd": weight(rng, 64, 16, inputs=64)}
    weights["wu"][:, 0] *= 4
    numbers = {"gain": 0.25, "zero": 0, "lowest": np.finfo(np.float32).min, "eps": 1e-12}
    proto = with_weights(text, **weights, **{k: np.float32(v) for k, v in numbers.items()}, last=np.array([-1]))
    return proto, [{"x": weight(rng, 16, 16), "keep": np.tri(16, dtype=bool)} for _ in range(2)]


def plant(proto, rng):
    """Break a random node in a random way, and return the output of that node."""
    graph = proto.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}

    def pick(*ops, among=None):
        nodes = [node for node in graph.node if node.op_type in ops and (not among or node.input[1] in among)]
        return nodes[rng.integers(len(nodes))]

    kind = rng.choice(["scaled weight", "shuffled weight", "dropped activation", "other operator", "stray transpose"])
    if kind.endswith("weight"):
        node = pick(*LAYERS, among=stored)
        array = numpy_helper.to_array(tensor := stored[node.input[1]])
        wrong = array * rng.uniform(1.3, 2) if kind == "scaled weight" else rng.permutation(array)
        tensor.CopyFrom(numpy_helper.from_array(wrong.astype(np.float32), tensor.name))
    elif kind == "dropped activation":
        node = pick("Relu", "Tanh")
        for reader in graph.node:
            reader.input[:] = [node.input[0] if name == node.output[0] else name for name in reader.input]
        graph.node.remove(node)
    elif kind == "other operator":
        node = pick("Relu", "Tanh", "Softmax", "MaxPool")
        node.op_type = "AveragePool" if node.op_type == "MaxPool" else "Sigmoid"
    else:
        node = pick("Conv", "Softmax")
        order = [0, 1, 3, 2] if node.op_type == "Conv" else [1, 0]
        stray = helper.make_node("Transpose", node.input[:1], ["stray"], perm=order)
        node.input[0] = "stray"
        graph.node.insert(list(graph.node).index(node), stray)
    return node.output[0]


def is_located(comparison, source, guilty, is_dropped):
    """Whether the culprit is the broken node, the stray one, or the first after it that the conversion has kept.

    A node that was dropped cannot be the culprit, so it is enough that the explanation says which it is.
    """
    if "b lacks the" in (told := comparison.culprit.explanation):
        return f"that gives {guilty!r}" in told and is_dropped
    table, culprit = comparison.tensors, comparison.culprit.key
    names, kept = {guilty}, set(table.key_a[table.matched_by != "inserted"])
    for node in source.graph.node:
        if names & set(node.input) - kept:
            names.update(node.output)
    return "stray" in culprit or table.key_a[table.key_b == culprit].item() in names


def live_run(proto, feed):
    return gl.load(proto).run(feed)


def campaign(conversion, run, seeds, faults):
    """With a live `run` the culprit comes from replay, and with a recorded one from how the error grows."""
    counts, convert = Counter(), CONVERSIONS[conversion]
    for seed in range(seeds):
        for number, network in enumerate((convolutional, transformer)):
            source, feeds = network(np.random.default_rng(seed))
            reference = run(source, feeds[0])
            sound = gl.compare(reference, run(convert(source, feeds), feeds[0]))
            counts.update(sound=1, alarms=not sound.agrees)
            for fault in range(faults):
                broken = network(np.random.default_rng(seed))[0]
                guilty = plant(broken, np.random.default_rng([seed, number, fault, len(conversion)]))
                comparison = gl.compare(reference, run(convert(broken, feeds), feeds[0]))
                found = comparison.agrees is False
                is_dropped = len(broken.graph.node) < len(source.graph.node)
                counts.update(
                    faults=1, found=found, located=found and is_located(comparison, source, guilty, is_dropped)
                )
    return counts


@pytest.mark.parametrize("run", [live_run, recorded_run])
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_faults_are_found_and_located_and_sound_conversions_agree(conversion, run):
    counts = campaign(conversion, run, seeds=1, faults=4)
    assert counts["alarms"] == 0 and counts["found"] == counts["faults"] == counts["located"] == 8, counts


if __name__ == "__main__":
    BACKENDS["onnxruntime"] = dataclasses.replace(BACKENDS["onnxruntime"], shares_workers=True)
    for name, run in product(CONVERSIONS, (live_run, recorded_run)):
        print(name, run.__name__, dict(campaign(name, run, int(sys.argv[1]), faults=5)))
