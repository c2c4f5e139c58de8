"""Sizes that graphlens works out beyond onnx's inference, held against what onnxruntime computes."""

import numpy as np
import onnx
import pytest

import graphlens as gl
from needs import hub_model

CONSTANTS = {
    "zero": [0],
    "one": [1],
    "two": [2],
    "last": [-1],
    "end": [2**62],
    "heads": [2, 3],
    "pads": [0, 1, 0, 0, 2, 0],
}
SIZES = "s = Shape(x) b = Gather(s, zero) t = Gather(s, one)"


def wrong_shapes(model, dims, inputs=None):
    """The tensors whose shape, with the symbols filled in, is not the one that a run gives."""

    def fits(size, seen):
        try:
            return size is None or eval(str(size), dict(dims)) == seen
        except NameError:  # A symbol that the file declares for an output.
            return True

    pairs = zip(model.tensors["shape"].items(), model.run(inputs, dims=dims).tensors["shape"], strict=True)
    return [key for (key, said), seen in pairs if said and not (len(said) == len(seen) and all(map(fits, said, seen)))]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{SIZES} n = Concat<axis=0>(b, t, heads) y = Reshape(x, n)", ("B", "T", 2, 3)),
        (f"{SIZES} n = Concat<axis=0>(last, heads) y = Reshape(x, n)", ("B*T", 2, 3)),
        ("y = Concat<axis=1>(past, x)", ("B", "P + T", 6)),
        ("y = Pad(x, pads)", ("B", "T + 3", 6)),
        ("y = Slice(x, one, end, one)", ("B", "T - 1", 6)),
        ("y = Slice(x, zero, two, one)", ("B", None, 6)),
        (f"{SIZES} y = Slice(table, zero, t, zero)", ("min(T, 9)", 6)),
        (f"{SIZES} p = Slice(table, zero, t, zero) y = Add(x, p)", ("B", "T", 6)),
        ("u = Transpose<perm=[0,2,1]>(x) y = Conv<pads=[1,1]>(u, w)", ("B", 4, "T")),
        ("u = Transpose<perm=[0,2,1]>(x) y = Conv<pads=[1,1], strides=[2]>(u, w)", ("B", 4, None)),
        (
            "u = Transpose<perm=[0,2,1]>(x) c = Conv<pads=[1,1]>(u, w) y = ConvTranspose<strides=[2]>(c, w)",
            ("B", 6, "2*T + 1"),
        ),
        ("p = ReduceMax<axes=[1]>(past) y = Mul(x, p)", ("B", "T", 6)),
    ],
)
def test_implied_sizes(body, expected):
    stored = ", ".join(f"int64[{len(v)}] {name} = {{{str(v)[1:-1]}}}" for name, v in CONSTANTS.items())
    ports = "float[B,T,6] x, float[B,P,6] past, float[9,6] table, float[4,6,3] w"
    text = f'<ir_version: 7, opset_import: ["": 11]> g ({ports}) => (y) <{stored}> {{ {body} }}'
    model = gl.load(onnx.parser.parse_model(text))
    assert model.tensor("y").shape == expected
    assert not wrong_shapes(model, {"B": 2, "T": 5, "P": 3}) + wrong_shapes(model, {"B": 1, "T": 1, "P": 1})


def test_every_shape_of_minilm_is_known():
    model = gl.load(hub_model("minilm"))
    assert all(shape is not None and None not in shape for shape in model.tensors["shape"])
    assert not wrong_shapes(model, {"batch_size": 2, "sequence_length": 7})


def test_the_shapes_of_piper_are_right():
    inputs = {"input_lengths": np.array([7]), "scales": np.array([0.6, 1, 0.8], "f")}
    assert not wrong_shapes(gl.load(hub_model("piper")), {"batch_size": 1, "phonemes": 7}, inputs)
