import random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import graphlens as gl
from components import part
from conversions import compared, with_weights
from diagnosed import normal
from needs import hub_model
from samples import DATA, elements, floats, function, onnx_fixture, parse, run_directly, words

PORTS = "g (float[8,8] x) => (float[8,8] y)"
X = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)


def pairs(comparison, how=None):
    table = comparison.tensors
    return {row.key_a: row.key_b for row in table.itertuples() if how in (None, row.matched_by)}


def stripped(proto):
    """The same model with no name left, and the new name of each tensor."""
    proto, names = onnx.ModelProto.FromString(proto.SerializeToString()), {}
    graph = proto.graph
    graph.ClearField("value_info")
    for item in (*graph.input, *graph.initializer, *graph.output):
        item.name = names.setdefault(item.name, f"v{len(names)}")
    for node in graph.node:
        node.name = ""
        for listed in (node.input, node.output):
            listed[:] = [names.setdefault(name, f"v{len(names)}") for name in listed]
    return proto, names


@pytest.fixture(scope="module")
def minilm():
    ids = np.array([[101, 7592, 2088, 2003, 2307, 102]])
    inputs = [ids, np.ones_like(ids), np.zeros_like(ids)]
    return onnx.load(hub_model("minilm")), inputs, gl.load(hub_model("minilm")).run(inputs)


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_a_fault_planted_in_minilm_is_named(minilm, seed, strip):
    original, inputs, reference = minilm
    proto, chance = onnx.ModelProto.FromString(original.SerializeToString()), random.Random(seed)
    stored = chance.choice(
        [tensor for tensor in proto.graph.initializer if "_embeddings" not in tensor.name and tensor.data_type == 1]
    )
    weight = numpy_helper.to_array(stored).copy()
    weight.flat[chance.randrange(weight.size)] += np.nan if seed % 2 else 0.5
    stored.CopyFrom(numpy_helper.from_array(weight, stored.name))
    guilty, name = next(node.output[0] for node in proto.graph.node if stored.name in node.input), stored.name
    if strip:
        proto, names = stripped(proto)
        guilty, name = names[guilty], names[name]
    run = gl.load(proto).run(inputs)
    comparison = gl.compare(reference, run)
    assert comparison.first_divergence.name == comparison.culprit.name == guilty
    assert name in comparison.culprit.explanation and guilty in repr(comparison)
    assert comparison.unmatched.empty
    if seed % 2:
        assert run.first_nonfinite().name == guilty and name in run.first_nonfinite().explanation


def test_structure_alone_matches_a_stripped_minilm(minilm):
    proto, names = stripped(minilm[0])
    comparison = gl.compare(minilm[0], proto)
    found = pairs(comparison, "structure")
    assert all(names[a] == b for a, b in found.items() if "Softmax" in a or "MatMul" in a or "weight" in a)
    assert comparison.unmatched.empty and set(comparison.changes.change) == {"renamed"}
    assert comparison.first_divergence is None and "rel_l2" not in comparison.tensors


def test_quantised_minilm_agrees_with_numpy_and_is_drawn(minilm):
    comparison = gl.compare(minilm[2], hub_model("minilm_q"), run=True)
    a, b = (
        minilm[2]["last_hidden_state"].ravel().astype(float),
        gl.load(hub_model("minilm_q")).run(minilm[1])["last_hidden_state"].ravel().astype(float),
    )
    row = comparison.tensors.set_index("key_b").loc["last_hidden_state"]
    norm = np.linalg.norm
    assert [row.max_abs, row.rel_l2, row.cosine] == pytest.approx(
        [abs(a - b).max(), norm(a - b) / norm(a), a @ b / norm(a) / norm(b)]
    )
    assert row.rel_l2 > 0.1 and comparison.outputs_agree is False
    assert not comparison.tensors.set_index("key_b").diverges["/embeddings/word_embeddings/Gather_output_0"]
    assert comparison.culprit.explanation.startswith(("Gather", "MatMul"))  # Only these are quantised.
    assert "culprit: " in comparison._repr_html_()
    assert all("worst inside" in words(group) for group in elements(comparison.draw(), "group"))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("p = Sin(x) q = Exp(p) y = Cos(q)", "a = Sin(x) i = Identity(a) b = Exp(i) y = Cos(b)", {"p": "a", "q": "b"}),
        (
            "m = MatMul(x, x) s = Add(m, x) r = Relu(s) y = Sin(r)",
            "f = Gemm(x, x, x) u = Relu(f) y = Sin(u)",
            {"s": "f", "r": "u"},
        ),
        ("p = Sin(x) q = Cos(x) y = Add(p, q)", "b = Cos(x) a = Sin(x) y = Add(b, a)", {"p": "a", "q": "b"}),
        ("z = Sub(x, x) y = Add(x, z)", "s = Sign(x) f = Mul(s, s) o = Log(f) y = Sub(x, o)", {}),
    ],
)
def test_inserted_fused_and_reordered_nodes_and_no_coincidence(before, after, expected):
    comparison = gl.compare(parse(f"{PORTS} {{ {before} }}"), parse(f"{PORTS} {{ {after} }}"), inputs=[X])
    assert pairs(comparison) == {"x": "x", "y": "y", **expected}
    assert comparison.first_divergence is comparison.culprit is None


def test_channels_last_is_no_divergence():
    a = parse("g (float[1,3,4,5] x) => (float[1,3,4,5] y) { t = Sin(x) y = Exp(t) }")
    b = parse("g (float[1,4,5,3] x) => (float[1,4,5,3] y) { u = Sin(x) y = Exp(u) }")
    comparison = gl.compare(a, b, run=True)
    assert list(comparison.tensors.note) == ["channels last in b"] * 3 and comparison.tensors.max_abs.max() < 1e-6


def test_onnx_against_tvm_by_value():
    case = DATA / "tvm/after_split/v0.16"
    tvm = gl.load(case / "graph.json").read_run(case)
    text = "g (float[6,2] data) => (int32[1,2] i, float[3,2] n) <int64[3] k = {1, 2, 3}> { a, b, c = Split(data, k) n = Neg(c) i = Cast<to = 6>(a) }"
    comparison = gl.compare(parse(text), tvm, run=True)
    assert comparison.outputs[["position_a", "position_b"]].values.tolist() == [[0, 1], [1, 0]]
    assert comparison.first_divergence is None


@pytest.mark.parametrize("strip", [False, True])
def test_shuffled_outputs_are_plain(strip):
    after = onnx.load(onnx_fixture("output_order_a"))
    comparison = gl.compare(onnx_fixture("output_order_a_before"), stripped(after)[0] if strip else after)
    assert comparison.outputs[["position_a", "position_b"]].values.tolist() == [[0, 1], [1, 0]]
    assert "0 -> 1 and 1 -> 0" in repr(comparison)


def test_the_structural_difference():
    a = parse(PORTS + " { p = Sin(x) q = Cos(p) gone = Tan(x) s = Softmax<axis = 0>(q) y = Sub(s, p) }")
    b = parse(PORTS + " { p = Sin(x) r = Cos(p) new = Abs(r) s = Softmax<axis = 1>(r) y = Sub(s, x) }")
    changes = {row.change: (row.key_a, row.key_b) for row in gl.compare(a, b).changes.itertuples()}
    assert changes == {
        "removed": ("gone", None),
        "added": (None, "new"),
        "renamed": ("q", "r"),
        "changed": ("s", "s"),
        "rewired": ("y", "y"),
    }


def test_tolerances_and_the_larger_of_two_faults():
    text = PORTS + " <float k = {%r}, float m = {%r}> { p = Mul(x, k) e = Sin(p) y = Mul(e, m) }"
    a, b = parse(text % (1.0, 1.0)), parse(text % (1.001, 1.5))
    comparison = gl.compare(a, b, inputs=[X])
    assert (comparison.first_divergence.key, comparison.culprit.key) == ("p", "y")
    assert gl.compare(a, b, inputs=[X], rtol=0.01).first_divergence.key == "y"
    assert gl.compare(a, b, inputs=[X], atol=10).first_divergence is None


@pytest.mark.parametrize(
    ("change", "note"), [("Sqrt(x)", "NaN"), ("ReduceMax(x)", "shape"), ("local.Mystery(x)", "failed")]
)
def test_a_nan_a_new_shape_or_a_failure_is_a_divergence(change, note):
    comparison = gl.compare(
        parse(PORTS + " { t = Abs(x) y = Neg(t) }"),
        parse(f"g (float[8,8] x) => (y) {{ t = {change} y = Neg(t) }}"),
        inputs=[X],
    )
    assert comparison.first_divergence == comparison.culprit and comparison.culprit.key == "t"
    assert note in comparison.culprit.explanation


def test_warnings_about_inputs_and_chance():
    model = gl.load(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"))
    with pytest.warns(UserWarning, match="different inputs"):
        comparison = gl.compare(model.run([floats(1, 2)]), model.run([floats(1, 3)]))
    assert "input 'x' differs" in comparison.first_divergence.explanation and "Warning" in repr(comparison)
    noisy = parse("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }")
    with pytest.warns(UserWarning, match="RandomNormalLike"):
        gl.compare(noisy, noisy, run=True)


def test_exploring_a_comparison_starts_at_the_culprit():
    text = "g (float[2] x) => (float[2] y) <float k = {%d}> { t = Mul(x, k) y = Neg(t) }"
    explorer = gl.explore(gl.compare(parse(text % 2), parse(text % 5), inputs=[floats(1, 10)]))
    assert explorer.selection.key == "t" and "relative error" in part(explorer, "canvas").svg
    assert all(f"= {value}" in part(explorer, "value").html for value in (50.0, 20.0, 30.0))


@pytest.mark.parametrize(
    ("inserted", "blamed", "cause"),
    [("r = Add(t, t)", "r", "Only b has the Add"), ("r = Reshape(t, five)", "r", "fail"), ("", "y", "nothing defines")],
)
def test_an_inserted_or_broken_node_is_named(inserted, blamed, cause):
    a = parse(PORTS + " { t = Exp(x) y = Neg(t) }")
    comparison = gl.compare(
        a, parse(f"{PORTS} <int64[1] five = {{5}}> {{ t = Exp(x) {inserted} y = Neg(r) }}"), inputs=[X]
    )
    assert comparison.first_divergence.key == comparison.culprit.key == blamed
    assert cause in comparison.culprit.explanation


def test_what_could_not_be_compared_is_said():
    comparison = gl.compare(parse(PORTS + " { y = local.Mystery(x) }"), parse(PORTS + " { y = Neg(x) }"), inputs=[X])
    assert "Not compared" in repr(comparison)


def test_outputs_without_a_counterpart_leave_it_inconclusive():
    ports = "g (float[8,8] x) => (float[8,8] %s, float[8,8] %s)"
    a = parse(ports % ("p", "q") + " { t = Exp(x) p = Mul(t, x) q = Div(x, t) }")
    b = parse(ports % ("u", "v") + " { t = Exp(x) u = Sub(t, x) v = Max(x, t) }")
    comparison = gl.compare(a, b, inputs=[X])
    assert "Inconclusive" in repr(comparison) and comparison.agrees is None
    assert gl.compare(a, a, inputs=[X]).agrees and gl.compare(a, a).agrees is None


@pytest.mark.parametrize(
    ("a", "b", "agrees"),
    [
        ("(y, z) { t = Tanh(x) y = Neg(t) z = Neg(t) }", "(y, y) { t = Tanh(x) y = Neg(t) }", True),
        ("(y) { t = Tanh(x) u = Neg(t) y = Exp(u) }", "(t) { t = Tanh(x) }", True),
        ("(y, k) <float k = {1}> { y = Neg(x) }", "(y, k) <float k = {5}> { y = Neg(x) }", False),
        ("(y, k) <float c = {1}> { y = Neg(x) k = Neg(c) }", "(y, k) <float k = {1}> { y = Neg(x) }", False),
        ("(y) { y = Neg(x) }", "(x) { t = Abs(x) }", False),
        ("(y) { t = local.F(x) unused = local.F(t) y = Exp(t) }", "(y) { n = Neg(x) t = Sin(n) y = Exp(t) }", True),
    ],
    ids=["merged outputs", "a part", "constant", "folded wrongly", "input returned", "a call that leads nowhere"],
)
def test_whether_the_outputs_agree(a, b, agrees):
    a, b = (
        parse(f"g (float[8,8] x) => {text}" + function("F (u) => (v) { c = Neg(u) v = Sin(c) }")) for text in (a, b)
    )
    assert gl.compare(a, b, inputs=[X]).agrees is agrees
    assert gl.compare(b, a, inputs=[X]).agrees is agrees


def test_a_swapped_and_renamed_operator_is_blamed_and_not_its_reader():
    a = parse(PORTS + " { t = Exp(x) p = Mul(t, x) y = Neg(p) }")
    b = parse(PORTS + " { t = Exp(x) q = Sub(t, x) y = Neg(q) }")
    assert gl.compare(a, b, inputs=[X]).culprit.key == "q"


def test_a_step_that_b_lacks_is_named():
    a = parse(PORTS + " { t = Sin(x) r = Relu(t) y = Exp(r) }")
    culprit = gl.compare(a, parse(PORTS + " { t = Sin(x) y = Exp(t) }"), inputs=[X]).culprit
    assert culprit.key == "y" and "b lacks the Relu" in culprit.explanation


@pytest.mark.parametrize("swap", [False, True])
def test_a_last_node_that_only_one_model_has_is_a_divergence(swap):
    whole = parse("g (float[8,8] x) => (float[8,8] scores) { t = Neg(x) scores = Softmax(t) }")
    cut = parse("g (float[8,8] x) => (float[8,8] logits) { logits = Neg(x) }")
    comparison = gl.compare(*((cut, whole) if swap else (whole, cut)), inputs=[X])
    assert comparison.first_divergence.key == comparison.culprit.key == ("scores" if swap else "logits")
    assert ("Only b has the Softmax" if swap else "b lacks the Softmax") in comparison.culprit.explanation


def test_an_error_that_was_not_measured_is_not_stated():
    a = parse(PORTS + " { t = Exp(x) p = Mul(t, x) y = Neg(p) }")
    b = parse(PORTS + " { t = Exp(x) s = Sub(t, x) q = Max(s, t) y = Neg(q) }")
    assert "b has Sub and Max where a has Mul" in gl.compare(a, b, inputs=[X]).culprit.explanation
    explanation = compared(a, b, {"x": X}).culprit.explanation  # Recorded values, which cannot be replayed.
    assert "anywhere after 't'" in explanation and "in its inputs" not in explanation


def test_a_function_matches_its_inlined_copy():
    called = parse(
        PORTS + " <float k = {2}> { r = local.F(x, k) y = Neg(r) }"
        + function("F (u, w) => (v) { s = Sin(u) m = Mul(s, w) v = Exp(m) }")
    )  # fmt: skip
    inlined = parse(PORTS + " <float c = {3}> { a = Sin(x) b = Mul(a, c) e = Exp(b) y = Neg(e) }")
    assert gl.compare(called, inlined, inputs=[X]).first_divergence.key == "b"
    assert gl.compare(inlined, called, inputs=[X]).first_divergence.key == "m"


def test_a_mask_does_not_hide_an_error():
    text = "g (float[3] x) => (float[3] y) <float[3] m = {0, %d, -1e9}> { y = Add(x, m) }"
    assert gl.compare(parse(text % 0), parse(text % 50), run=True).first_divergence.key == "y"


def test_inputs_paired_by_position_alone_are_doubted():
    a, b = (
        parse("g (float[2] p, float[2] q) => (y) { y = Sub(p, q) }"),
        parse("g (float[2] v, float[2] u) => (z) { z = Div(u, v) }"),
    )
    with pytest.warns(UserWarning, match="positions"):
        gl.compare(a, b, run=True)


FOLDED = {
    "a scale folded under the old name": ("m = MatMul(x, w) s = Mul(m, scale) y = Add(s, x)", "m = MatMul(x, scaled) y = Add(m, x)"),
    "a scale moved past a bias": ("m = MatMul(x, w) s = Add(m, scale) t = Mul(s, scale) y = Sin(t)", "n = MatMul(x, scaled) u = Add(n, square) y = Sin(u)"),
    "a scale folded through a Transpose": ("m = MatMul(x, w) t = Transpose(m) s = Mul(t, half) y = Add(s, x)", "m = MatMul(x, halved) t = Transpose(m) y = Add(t, x)"),
    "Reshapes moved past a node": ("r = Reshape(x, cube) s = Sin(r) y = Reshape(s, flat)", "s = Sin(x) y = Identity(s)"),
    "Transposes moved past a node": ("t = Transpose(x) s = Sin(t) y = Transpose(s)", "s = Sin(x) y = Identity(s)"),
}  # fmt: skip


def with_constants(body, outputs="float[8,8] y"):
    w, scale = normal(0, 8, 8), normal(1, 8)
    constants = {"w": w, "scale": scale, "scaled": w * scale, "square": scale**2, "cube": [2, 4, 8], "flat": [8, 8]}
    constants |= {"half": np.float32(0.5), "halved": w / 2}
    used = {name: value for name, value in constants.items() if f" {name})" in body}
    return with_weights(f"g (float[8,8] x) => ({outputs}) {{ {body} }}", **used)


@pytest.mark.parametrize("edit", FOLDED)
def test_what_a_simplifier_moves_is_no_divergence(edit):
    feed, models = {"x": normal(2, 8, 8)}, list(map(with_constants, FOLDED[edit]))
    np.testing.assert_allclose(*(run_directly(each, feed) for each in models), atol=1e-5)
    for a, b in (models, models[::-1]):
        assert (comparison := compared(a, b, feed)).agrees, comparison


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (FOLDED["a scale folded under the old name"][0], "m = MatMul(x, w) y = Add(m, x)"),
        (FOLDED["Transposes moved past a node"][0], "s = Sin(x) y = Transpose(s)"),
    ],
)
def test_a_step_that_was_not_moved_but_lost_is_a_divergence(a, b):
    assert compared(with_constants(a), with_constants(b), {"x": normal(2, 8, 8)}).agrees is False


def test_a_label_that_stays_the_same_excuses_no_fault():
    bodies = "m = MatMul(x, w) s = Mul(m, scale) y = ArgMax(s)", "n = MatMul(x, w) t = Mul(n, scale) y = ArgMax(t)"
    a, b = (with_constants(body, "int64[1,8] y") for body in bodies)
    b.graph.initializer[0].CopyFrom(numpy_helper.from_array(normal(0, 8, 8) * np.float32(1.1), "w"))
    comparison = compared(a, b, {"x": normal(2, 8, 8)})
    assert comparison.outputs_agree and comparison.culprit.key == "n"
