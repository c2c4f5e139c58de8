"""An IR against the ONNX model that it was converted from."""

import numpy as np
import pytest

import graphlens as gl
import needs
from conversions import with_weights
from diagnosed import bare, normal
from samples import parse

WEIGHT, READER = "onnx::MatMul_837", "/encoder/layer.3/intermediate/dense/MatMul_output_0"
FEED = {
    "input_ids": [[101, 7592, 2088, 2003, 2307, 102]],
    "attention_mask": [[1] * 6],
    "token_type_ids": [[0] * 6],
}


@pytest.fixture(scope="module")
def source():
    return gl.load(needs.hub_model("minilm")).run(FEED)


@pytest.mark.parametrize("compressed", [False, True])
def test_minilm_agrees_with_its_source_and_a_planted_weight_is_found(source, tmp_path, compressed):
    ov = needs.openvino()
    ov.save_model(ov.Core().read_model(needs.hub_model("minilm")), tmp_path / "m.xml", compress_to_fp16=compressed)
    model = gl.load(tmp_path / "m.xml")
    sound = gl.compare(source, model.run(FEED))
    assert model.check().empty and sound.agrees and sound.culprit is None and not sound.tensors.diverges.any()

    weight = model.constant(WEIGHT)
    planted = (
        (tmp_path / "m.bin").read_bytes().replace(weight.tobytes(), (weight * np.array(1.05, weight.dtype)).tobytes())
    )
    faulty = gl.compare(source, gl.load(tmp_path / "m.xml", params=planted).run(FEED))
    assert not faulty.agrees and faulty.culprit.key == READER and f"weight {WEIGHT!r}" in faulty.culprit.explanation


def test_an_infinity_that_is_cast_to_integers_counts_only_if_it_is_used():
    """T5 takes the logarithm of a distance of 0, and then discards it."""
    needs.openvino()
    text = "g (float[4] x, bool[4] far) => (int64[4] y) <int64 near = {0}> { l = Log(x) i = Cast<to = 7>(l) y = Where(far, i, near) }"
    proto, x = parse(text), np.array([0, 1, 30, 500], np.float32)
    for far, agrees in ((x > 0, True), (x >= 0, False)):
        assert gl.compare(proto, proto, inputs=[x, far], runtime=(None, "openvino")).agrees is agrees


def test_another_activation_is_blamed_and_not_the_product_that_magnifies_it():
    """The sum of many tanh cancels, and that of as many sigmoids does not."""
    text = "g (float[4,4096] x) => (float[4,2] y) {{ t = {}(x) y = MatMul(t, w) }}"
    source, other = (with_weights(text.format(op), w=np.ones((4096, 2), np.float32)) for op in ("Tanh", "Sigmoid"))
    converted = needs.openvino().Core().read_model(other.SerializeToString())
    diagnosis = gl.diagnose(source, converted, inputs=[np.random.default_rng(0).normal(size=(4, 4096)).astype("f")])
    assert diagnosis.comparison.culprit.key == "t" and list(diagnosis.causes.key) == ["t"]


def test_a_stray_transpose_is_named_itself():
    text = (
        "g (float[1,3,6,6] x) => (float[1,6,6,6] y) {{ s = Sigmoid(x) p = Softmax(x) {} y = Concat<axis = 1>(s, {}) }}"
    )
    other = parse(text.format("stray = Transpose<perm = [0, 1, 3, 2]>(p)", "stray"))
    converted = needs.openvino().Core().read_model(other.SerializeToString())
    assert gl.compare(parse(text.format("", "p")), converted, run=True).culprit.key == "stray"


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv(x, w, b) n = BatchNormalization(c, scale, b, mean, scale) r = Relu(n) y = Flatten(r)",
        "m = MatMul(x, dense) a = Add(m, b) s = Mul(a, scale) r = Tanh(s) y = Flatten(r)",
    ],
)
def test_work_that_the_converter_moves_is_no_alarm(body):
    weights = {"w": normal(0, 4, 4, 1, 1), "dense": normal(1, 4, 4), "b": normal(2, 4), "mean": normal(3, 4)}
    used = {name: value for name, value in (weights | {"scale": normal(4, 4) ** 2 + 0.5}).items() if name in body}
    source, x = with_weights(f"g (float[N,4,4,4] x) => (float[N,64] y) {{ {body} }}", **used), normal(5, 2, 4, 4, 4)
    converted = needs.openvino_converted(source.SerializeToString())
    compiled = needs.openvino().compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.testing.assert_allclose(compiled(x)[0], bare(source, {"x": x})[0], atol=1e-4)
    comparison = gl.compare(source, converted, inputs=[x])
    assert comparison.agrees, comparison


def test_a_cast_that_is_dropped_after_a_fault_shifts_no_blame():
    norm = "{0}c = Cast<to = 1>({0}) {0}p = Pow({0}c, two) {0}m = ReduceMean({0}p, last) {0}n = Div({0}c, {0}m)"
    text = f"g (float[4,8] x) => (float[4,8] y) {{{{ s = {{}}(x) q = MatMul(s, u) k = MatMul(s, w) {norm.format('q')} {norm.format('k')} y = Mul(qn, kn) }}}}"
    weights = {"u": normal(0, 8, 8), "w": normal(1, 8, 8), "two": np.float32(2), "last": [-1]}
    source, other = (with_weights(text.format(op), **weights) for op in ("Sin", "Tanh"))
    diagnosis = gl.diagnose(source, needs.openvino_converted(other.SerializeToString()), inputs=[normal(2, 4, 8)])
    assert list(diagnosis.causes.key) == ["s"]
    assert {"qp", "kp"} <= set(diagnosis.comparison.tensors.query("key_a == key_b and matched_by != 'inserted'").key_a)


def test_a_mean_that_only_b_subtracts_is_named_beside_the_weight_that_took_the_scale():
    text, weight = "g (float[1,3,6,6] x) => (float[1,4,4,4] y) {{ {} y = Relu(c) }}", normal(0, 4, 3, 3, 3)
    source = with_weights(text.format("c = Conv(x, w)"), w=weight)
    other = with_weights(text.format("s = Sub(x, mean) c = Conv(s, v)"), mean=np.float32(120), v=weight / 58)
    converted = needs.openvino().Core().read_model(other.SerializeToString())
    told = gl.diagnose(source, converted, inputs=[normal(1, 1, 3, 6, 6)]).causes.explanation[0]
    assert "Only b has the Subtract" in told and "weight 'w'" in told
