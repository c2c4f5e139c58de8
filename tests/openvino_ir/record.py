"""Records tests/data/openvino and the bundled example. Run it with tests/support on PYTHONPATH."""

import numpy as np

import needs
from ir_text import ir
from samples import DATA, ROOT, parse

ov = needs.openvino()
ops = ov.opset13

CONTROL = """g (float[N,6] x, bool c, int64 n) => (float[N,2] z, float[M,N,2] history, float[N,2] b) <float[2] w = {1, 2}, int64[3] s = {2, 2, 2}> {
    a, b, d = Split<axis = 1>(x, s)
    y = If(c) <then_branch = p () => (float[N,2] sum) { sum = Add(a, w) }, else_branch = q () => (float[N,2] neg) { neg = Neg(d) }>
    z, history = Loop(n, , y) <body = l (int64 i, bool go, float[N,2] v) => (bool more, float[N,2] product, float[N,2] relu) {
        more = Identity(go)
        product = Mul(v, w)
        relu = Relu(v)
    }>
}"""
REPEATED_NAMES = ir(
    ("Parameter", "image", "x"),
    ("Negative", "head", "scores", 0),
    ("Exp", "head", "boxes,scores", 0),
    ("Abs", "mask", "scores_1", 0),
    *(("Result", f"sink_{layer}", None, layer) for layer in (1, 2, 3)),
)
VERSION_10 = ir(("Parameter", "data", None), ("Exp", "prob", None, 0), ("Result", "sink", None, 1), version=10)


def named(node, friendly, *names):
    node.friendly_name = friendly
    for output, name in zip(node.outputs(), names, strict=False):
        output.set_names(set(name.split()))
    return node


def detector():
    """A convolution whose result is split in three. Its friendly names and its tensor names differ."""
    random = np.random.default_rng(0)
    image = named(ops.parameter([1, 3, 8, 8], np.float32), "image", "image pixel_values")
    weight = named(ops.constant(random.normal(0, 0.3, (6, 3, 3, 3)).astype(np.float32)), "backbone/weight", "weight")
    conv = named(ops.convolution(image, weight, [2, 2], [1, 1], [1, 1], [1, 1]), "backbone/Conv", "conv")
    relu = named(ops.relu(conv), "backbone/Relu", "features relu")
    axis, sizes = named(ops.constant(1), "head/axis"), named(ops.constant([4, 1, 1]), "head/sizes")
    split = named(ops.variadic_split(relu, axis, sizes), "head/Split", "boxes", "logits", "depth")
    scores = named(ops.sigmoid(split.output(1)), "head/Sigmoid", "scores")
    outputs = {"boxes": split.output(0), "scores": scores.output(0), "depth": split.output(2)}
    return ov.Model([ops.result(port, name=f"{name}/sink") for name, port in outputs.items()], [image], "detector")


def iterator():
    """A running sum over the rows of x, from the last to the first."""
    x, start = (named(ops.parameter(s, np.float32), n, n) for n, s in {"x": [4, 2], "start": [1, 2]}.items())
    row, before = (named(ops.parameter([1, 2], np.float32), name, name) for name in ("row", "before"))
    after = ops.result(named(ops.add(row, before), "Add", "after"))
    layer = ov.op.tensor_iterator()
    layer.set_function(ov.Model([after], [row, before]))
    layer.set_sliced_input(row, x.output(0), -1, -1, 1, 0, 0)
    layer.set_merged_input(before, start.output(0), after.output(0))
    outputs = [
        layer.get_iter_value(after.output(0), -1),
        layer.get_concatenated_slices(after.output(0), -1, -1, 1, 0, 0),
    ]
    named(layer, "scan", "total", "sums").validate_and_infer_types()
    return ov.Model(outputs, [x, start], "iterator")


def compressed():
    """Weights of 4 bits and in bfloat16, strings, and a variable."""
    x = named(ops.parameter([1, 3], np.float32), "x", "x")
    packed = named(ov.op.Constant(ov.Type.i4, ov.Shape([3, 3]), list(range(-4, 5))), "packed", "packed")
    bias = named(ov.op.Constant(ov.Type.bf16, ov.Shape([3]), [0.5, -1.5, 3.0]), "bias", "bias")
    y = ops.add(ops.matmul(x, ops.convert(packed, "f32"), False, False), ops.convert(bias, "f32"))
    state = ops.read_value(ops.constant(np.ones((1, 3), np.float32)), "state", np.float32, [1, 3])
    total = named(ops.add(named(y, "y", "y"), state), "total", "total")
    labels = named(ov.op.Constant(np.array(["cat", "", "élan"])), "labels", "labels")
    return ov.Model([ops.result(total), ops.result(labels)], [ops.assign(total, "state")], [x], "compressed")


if __name__ == "__main__":
    control = ov.Core().read_model(parse(CONTROL).SerializeToString())
    models = {"control": control, "iterator": iterator(), "compressed": compressed(), "detector": detector()}
    for name, model in {**models, "repeated_names": REPEATED_NAMES, "version_10": VERSION_10}.items():
        path = DATA / "openvino" / name / "model.xml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model) if isinstance(model, bytes) else ov.save_model(model, path)
    # In the example, two outputs have one name, as they may after the file is edited by hand.
    path = ROOT / "graphlens/examples/renamed_on_load/model.xml"
    ov.save_model(detector(), path)
    path.write_text(path.read_text().replace('names="depth"', 'names="scores"'))
