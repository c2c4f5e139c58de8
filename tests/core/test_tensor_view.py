"""A tensor's pictures, numbers and code, checked without a browser."""

import ml_dtypes
import numpy as np
import pytest

import graphlens as gl
from components import cells, click, code_of, evaluate, part
from graphlens.widgets.tensor.grid import spelled
from graphlens.widgets.tensor.layers import Layer
from samples import DATA, floats, parse, same


def test_occurrences_and_sequence_items_are_sliders():
    model = gl.load(
        parse("""g (int64 n, float[1] x) => (float[1] y) {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[1] s) => (bool go, float[1] t) {
                t = Add(s, s) pair = SequenceConstruct(s, t) }> }""")
    )
    explorer = gl.explore(model, model.run([3, floats(1)]))
    explorer.select("pair")
    view = part(explorer, "value")
    view.actions["slide"]("occurrence=2")
    view.actions["slide"]("item=1")
    assert cells(view) == ["8"] and "iteration 2" in view.html and "occurrences(&#34;pair&#34;)[2][1]" in view.html
    assert [item.tolist() for item in explorer.value] == [[4], [8]]


@pytest.mark.parametrize(
    ("array", "texts"),
    [
        (np.array(2**63 - 1), ["9223372036854775807"]),
        (floats(np.nan, -np.inf, 1e-7), ["nan", "-inf", "1e-07"]),
        (np.array([1.5, -2], ml_dtypes.bfloat16), ["1.5", "-2"]),
        (np.array([-8, 7], ml_dtypes.int4), ["-8", "7"]),
        (np.array([[True], [False]]), ["True", "False"]),
        (np.array(["<a>", b"b"], object), ["'<a>'", "b'b'"]),
        (np.array([1 + 2j]), ["1+2j"]),
        (np.zeros((3, 0)), []),
    ],
)
def test_the_grid_spells_every_dtype(array, texts):
    assert spelled(Layer("", (array,))[...].ravel()) == texts


def test_first_nan_shows_the_iteration_and_the_element():
    model = gl.load(
        parse("""g (int64 n, float[3,20,20] x) => (float[3,20,20] y) <float one = {1}> {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[3,20,20] s) => (bool go, float[3,20,20] t) {
                t = Sub(s, one) root = Sqrt(t) }> }""")
    )
    x = np.full((3, 20, 20), 10, np.float32)
    x[2, 11, 17] = 3.5
    explorer, seen = gl.explore(model, model.run([5, x])), []
    explorer.observe(lambda _: seen.append(explorer.value), "selection")
    with np.errstate(invalid="ignore"):
        expected = np.sqrt(x - 4)
    for _ in range(2):  # The second time, the tensor is selected already.
        click(part(explorer, "toolbar"), "fault")
        view = part(explorer, "value")
        assert (
            "iteration 3" in part(explorer, "notice").html and "iteration 3" in view.html and "<b>nan</b>" in view.html
        )
        for value in (seen[0], explorer.value, evaluate(code_of(view))):
            np.testing.assert_allclose(value, expected, rtol=1e-6)
        click(view, "slide occurrence=0", "slide 0=0")


def test_dequantised_values_agree_with_the_code_and_the_raw_value_is_called_raw(tmp_path):
    model, raw = gl.load(DATA / "tflite/int8_conv/model.tflite"), np.array([[-128, -64, 64]], np.int8)
    np.savez(tmp_path / "v.npz", **{"PartitionedCall:0": raw})
    explorer = gl.explore(model, model.read_run(tmp_path / "v.npz"))
    explorer.select("PartitionedCall:0")
    click(view := part(explorer, "value"), "toggle dequantize")
    assert cells(view) == ["0", "0.25", "0.75"] and ".value stays raw" in view.html  # (q + 128) / 256
    same(evaluate(code_of(view)), floats(0, 0.25, 0.75)[None])
    same(explorer.value, raw)


def test_the_code_for_a_dequantised_weight_gives_what_is_shown_or_says_raw():
    model = gl.load(DATA / "tflite/int8_conv/model.tflite")
    explorer, network = gl.explore(model), model._inner.network
    weights = [
        ref for ref in network.refs() if network.slot(ref).quantization and network.nodes[ref[0]].kind == "constant"
    ]
    click(view := part(explorer, "value"), "toggle dequantize")
    assert weights
    for ref in weights:
        explorer.select(ref)
        scale, zero_point, _ = network.slot(ref).quantization
        stored, code = model.constant(ref), code_of(view)
        expected = stored if "# raw" in code else (stored.astype(float) - zero_point[0]) * scale[0]
        np.testing.assert_allclose(evaluate(code), expected, rtol=1e-6)
