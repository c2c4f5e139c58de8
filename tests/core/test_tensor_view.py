"""A tensor's pictures, numbers and code, checked without a browser."""

import base64
import json
import re

import ml_dtypes
import numpy as np
import pytest

import graphlens as gl
from components import cells, click, code_of, evaluate, part
from graphlens.values.run import RunValues
from graphlens.values.store import Store
from graphlens.widgets.state import ExplorerState
from graphlens.widgets.tensor.grid import spelled
from graphlens.widgets.tensor.layers import Layer, difference
from graphlens.widgets.tensor.view import ValueView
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


def viewing(array):
    """A view of an array, as the recorded output of a model that accepts anything."""
    model = gl.load(parse("g (x) => (y) { y = Identity(x) }"))
    store = Store()
    store.add(ref := model._inner.network.ref("y"), array)
    view = ValueView(ExplorerState(model, gl.Run(RunValues(model._inner, store))))
    view.show(ref)
    return view


def claims(view, layer=0):
    """The values that the picture holds, and the index that it gives each."""
    picture = json.loads(view.picture)
    drawn = picture["layers"][layer]

    def unpacked(packed):
        dtype = packed["type"].removeprefix("Big").removesuffix("Array").lower()
        return np.frombuffer(base64.b64decode(packed["bytes"]), dtype)

    if drawn["places"]:
        places = unpacked(drawn["places"])
    else:
        places = picture["origin"] + np.tensordot(picture["strides"], np.indices(picture["cells"]), 1).ravel()
    return unpacked(drawn["values"]), np.unravel_index(places.astype(np.int64), picture["shape"])


def reading(view):
    return " ".join(re.sub("<.*?>", "", re.search("gl-reading.*?>(.*?)</div>", view.html, re.DOTALL)[1]).split())


@pytest.mark.parametrize(
    ("shape", "first"),
    [
        ((300_001,), "line"),
        ((701, 1003), "map"),
        ((9001, 2), "line"),
        ((1, 12, 201, 203), "tiles"),
        ((1, 90, 90, 8), "tiles"),
        ((1, 3, 301, 400), "rgb"),
        ((330, 310, 3), "rgb"),
    ],
)
def test_shrinking_keeps_what_stands_out_and_each_cell_tells_its_true_index(shape, first):
    array = np.random.default_rng(0).normal(100, 1, shape).astype(np.float32)
    planted = {1 / 9: np.nan, 3 / 9: np.inf, 5 / 9: 0.0, 7 / 9: 150.0, 1: -np.inf}  # 0 is an outlier beside 100.
    for share, value in planted.items():
        array.flat[int(share * (array.size - 1))] = value
    view = viewing(array)
    assert json.loads(view.picture)["kind"] == first
    whole = {first, "ranges"} - ({"line"} if len(shape) > 1 else set())
    for kind in re.findall('data-click="draw" data-value="(.*?)"', view.html):
        click(view, f"draw {kind}")
        if kind in whole and kind != "ranges":
            assert set(map(str, planted.values())) <= set(map(str, claims(view)[0].tolist()))
        elif kind == "ranges":
            values = claims(view)[0]
            assert np.isnan(values).any() and {0, 150} <= set(values.tolist())
        for action in ("jump max", "zoom 1", "zoom 1", f"draw {kind}", "axis 0=" + str(len(shape) - 1)):
            click(view, action)
            values, index = claims(view)
            np.testing.assert_array_equal(values, array[index])
            assert len(view.picture) < 2_000_000 and not view.error


@pytest.mark.parametrize("neighbour", [0, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("outlier", [0, 500])
def test_a_lone_outlier_gets_a_ring_whatever_shares_its_cell(neighbour, outlier):
    array = np.random.default_rng(0).normal(size=(900, 900)).astype(np.float32)
    array[400, 600], array[400, 601] = outlier, neighbour
    picture = json.loads(viewing(array).picture)
    (down, across), columns = picture["steps"], picture["cells"][-1]
    assert 600 // across == 601 // across
    assert picture["layers"][0]["peak"] == (400 // down * columns + 600 // across if outlier else None)


@pytest.mark.parametrize("dtype", [bool, "int8", "uint64", "float16", "float64", ml_dtypes.bfloat16, ml_dtypes.int4])
def test_every_real_dtype_is_drawn_exactly(dtype):
    array = np.random.default_rng(0).integers(0, 7, (2, 300, 310)).astype(dtype)
    if dtype in ("uint64", "float64"):
        array[1, 5, 6] = 2**64 - 1 if dtype == "uint64" else 1.7e308
    view = viewing(array)
    for action in ("draw tiles", "draw ranges", "jump min", "draw line", "toggle numbers", "jump max", "draw map"):
        click(view, action)
        values, index = claims(view)
        assert not view.error and values.tolist() == array[index].tolist()
    assert view.position.index == np.unravel_index(array.astype(float).argmax(), array.shape)


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (np.full((9, 9), 3 + 4j), "(3+4j)"),
        (np.full((2, 30, 30), "<b>", object), "&#39;&lt;b&gt;&#39;"),
        (np.array("alone", object), "alone"),
        (np.zeros((3, 0, 5)), "No elements"),
        (np.full((1, 1), 2.5), ">2.5<"),
        (np.full((400, 400), np.nan), "160,000"),
        (np.zeros((40, 40)), "1,600"),
        ([], "An empty sequence"),
        ([np.arange(50), np.arange(3)], "of 2"),
        ([{"a": 0.25}], "0.25"),
        (None, "An empty optional"),
    ],
)
def test_odd_values_show_something_sensible(value, said):
    assert said in viewing(value).html


@pytest.mark.parametrize(
    "values", [floats(0.008441, -1.788e-07, 0.5), floats(12345.04, 12345.41, 12345.85), 1 + np.arange(24) * 2.0**-52]
)
def test_numbers_tell_neighbours_apart(values):
    texts = cells(viewing(values))
    assert len(set(texts)) == len(texts) > 2
    np.testing.assert_allclose(list(map(float, texts)), values[: len(texts)], rtol=5e-4)


def test_jumps_and_typed_indices():
    array = np.zeros((3, 700, 500), np.float32)
    array[0, 1, 1], array[2, 650, 3], array[1, 2, 499], array[1, 600, 7], array[2, 0, 0] = np.inf, 9, -4, np.nan, np.nan
    view = viewing(array)
    assert reading(view) == "[1, 600, 7] = nan"
    for action, read in {
        "jump max": "[2, 650, 3] = 9.0",
        "jump min": "[1, 2, 499] = -4.0",
        "jump nonfinite": "[1, 600, 7] = nan",
        "go [0, 1, -499]": "[0, 1, 1] = inf",
    }.items():
        click(view, action)
        assert reading(view) == read
    for typed, said in {"3 0 0": "Axis 0 goes from 0 to 2", "1, 2": "one number for each axis"}.items():
        click(view, f"go {typed}")
        assert said in view.html and view.position.index == (0, 1, 1)


def test_the_head_and_the_iteration_follow_from_tensor_to_tensor():
    model = gl.load(
        parse("""g (int64 n, float[1,6,5,5] x) => (float[1,6,5,5] y) {
            y = Loop(n, , x) <body = b (int64 i, bool go, float[1,6,5,5] s) => (bool go, float[1,6,5,5] t) {
                t = Add(s, s) turned = Transpose<perm = [0, 2, 1, 3]>(t) total = ReduceSum<keepdims = 0>(t) }> }""")
    )
    x = np.arange(150, dtype=np.float32).reshape(1, 6, 5, 5)
    explorer = gl.explore(model, model.run([4, x]))
    explorer.select("t")
    click(view := part(explorer, "value"), "slide occurrence=2", "go 0 4 1 3")
    left = view.position
    for key in ("n", "total", "x", "s"):
        explorer.select(key)
    assert "iteration 2" in view.html and reading(view) == f"[0, 4, 1, 3] = {4 * x[0, 4, 1, 3]}"
    same(explorer.value, 4 * x)
    same(evaluate(code_of(view)), 4 * x)
    explorer.select("turned")
    assert view.position.index[2] == 4
    click(view, "slide occurrence=0", "draw line", "go 0 0 0 0")
    explorer.select("t")
    view.position = left
    assert view.position == left and reading(view) == f"[0, 4, 1, 3] = {8 * x[0, 4, 1, 3]}"


def test_a_comparison_shows_both_and_their_difference_on_one_scale():
    model = gl.load(parse("g (float[4,200,200] x) => (float[4,200,200] y) { y = Neg(x) }"))
    x = np.random.default_rng(0).random((4, 200, 200), np.float32)
    x[0, 0, :2], x[3, 150, 20] = (np.nan, np.inf), 0.25  # Both sides have the first two, so they are no difference.
    other = x.copy()
    other[3, 150, 20] = 0.75
    with pytest.warns(UserWarning, match="different inputs"):
        explorer = gl.explore(gl.compare(model.run([x]), model.run([other])))
    explorer.select("y")
    click(view := part(explorer, "value"), "go 0 0 0", "jump largest")
    assert reading(view) == "[3, 150, 20] a = -0.25 b = -0.75 b \u2212 a = -0.5"
    for layer, expected in enumerate([-x[3], -other[3], x[3] - other[3]]):
        values, index = claims(view, layer)
        np.testing.assert_array_equal(values, expected[index[1:]])
    assert -0.5 in values and len(json.loads(view.picture)["scales"]) == 1
    click(view, "toggle magnify")
    assert json.loads(view.picture)["scales"][1]["low"] == -0.5


def test_two_images_keep_their_own_scale_and_no_difference_is_grey():
    model = gl.load(parse("g (float[1,3,32,32] image) => (float[1,3,32,32] y) { y = Neg(image) }"))
    x = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    with pytest.warns(UserWarning, match="different inputs"):
        explorer = gl.explore(gl.compare(model.run([x]), model.run([x / 2])))
    explorer.select("image")
    click(view := part(explorer, "value"), "draw rgb")
    scales = [(scale["low"], scale["high"]) for scale in json.loads(view.picture)["scales"]]
    assert scales == [(0, x.max()), (-x.max() / 2, x.max() / 2)]
    assert "Magnify" not in view.html


@pytest.mark.parametrize("kind", ["map", "ranges"])
def test_a_mask_does_not_hide_an_overflow(kind):
    array = np.full((700, 700), -np.inf, np.float32)
    array[302, 302] = np.inf
    click(view := viewing(array), f"draw {kind}")
    assert np.inf in claims(view)[0]


def test_large_integers_differ_exactly():
    a = np.array([2**62, -(2**63)])
    assert difference(a, np.array([2**62 - 1, 2**63 - 1]))[...].tolist() == [-1, 2.0**64]
