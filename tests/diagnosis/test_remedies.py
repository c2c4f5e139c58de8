"""Remedies by size and by error, and their code for each tool and setting. The bare runtime judges them."""

import os
import re

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import CalibrationMethod, QuantFormat, QuantType, quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

import graphlens as gl
from diagnosed import Reader, bare, bare_error, convolutions, normal, parsed, perceptron, strict, warm

FEEDS = [{"ids": np.arange(start, start + 16)} for start in (0, 16, 32)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encoder(opset=21):
    """An embedding and three layers. A few channels of the second are far larger than the rest."""
    weights = {f"w{n}": normal(n, 128, 128, scale=0.09) for n in range(3)}
    weights["w1"][::32, ::31] *= 25
    text = """g (int64[16] ids) => (float[16,128] y) { e = Gather(table, ids) n = Softsign(e)
        h0 = MatMul(n, w0) t0 = Tanh(h0) h1 = MatMul(t0, w1) t1 = Softsign(h1) y = MatMul(t1, w2) }"""
    onnx.save(parsed(text, opset, table=normal(5, 48, 128), **weights), "a.onnx")


def static(ops=("MatMul",), feeds=FEEDS, **settings):
    return lambda: quantize_static("a.onnx", "b.onnx", Reader(feeds), op_types_to_quantize=list(ops), **settings)


def dynamic(**settings):
    return lambda: quantize_dynamic("a.onnx", "b.onnx", **settings)


def blocks(**settings):
    def convert():
        quantizer = MatMulNBitsQuantizer(onnx.load("a.onnx"), **{"block_size": 32, "is_symmetric": True} | settings)
        quantizer.process()
        quantizer.model.save_model_to_file("b.onnx")

    return convert


def diagnosed(convert, feeds=FEEDS):
    convert()
    return gl.diagnose(warm("a.onnx"), "b.onnx", samples=feeds)


def assert_is_what_was_measured(remedy, feeds=FEEDS):
    """The saved model and the code's both have the error and the size. The code's reader gives other data."""
    remedy.model.save("saved.onnx", overwrite=True)
    exec(remedy.code, {"reader": Reader(feeds[:1])})
    for path in ("saved.onnx", "mended.onnx"):
        assert bare_error("a.onnx", path, feeds) == pytest.approx(remedy.error, rel=0.01)
    assert os.path.getsize("saved.onnx") == remedy.size == pytest.approx(os.path.getsize("mended.onnx"), rel=0.03)
    assert remedy.seconds > 0
    assert (remedy.actions.bytes.iloc[-1], remedy.actions.error.iloc[-1]) == (remedy.size, remedy.error)


SETTINGS = {
    "symmetric, outputs not quantised": static(
        extra_options={"ActivationSymmetric": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}
    ),
    "percentiles, unsigned": static(
        calibrate_method=CalibrationMethod.Percentile,
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QUInt8,
        extra_options={"CalibPercentile": 99.0, "WeightSymmetric": True},
    ),
    "static embeddings": static(("MatMul", "Gather"), activation_type=QuantType.QUInt8, per_channel=True),
    "pairs at weights": static(extra_options={"AddQDQPairToWeight": True}, reduce_range=True),
    "dynamic embeddings": dynamic(reduce_range=True),
    "4-bit embeddings": blocks(op_types_to_quantize=("MatMul", "Gather"), is_symmetric=False),
    "4-bit QDQ": blocks(quant_format=QuantFormat.QDQ, nodes_to_exclude=["y_node"]),
}


@pytest.mark.parametrize("case", SETTINGS)
def test_the_code_keeps_the_settings_of_the_first_conversion(case):
    encoder()
    remedy = diagnosed(SETTINGS[case]).remedy(nodes=1)
    assert len(remedy.exclude) == 1 and "Save the remedy's model" not in repr(remedy)
    assert_is_what_was_measured(remedy)


def test_the_code_keeps_in_float32_what_the_first_conversion_did():
    encoder()
    model = convert_float_to_float16(onnx.load("a.onnx"), keep_io_types=True, op_block_list=["Softsign"])
    remedy = diagnosed(lambda: onnx.save(model, "b.onnx")).remedy(nodes=1)
    exec(remedy.code, {})
    tensors = warm("mended.onnx").run(FEEDS[0])
    results = (node.output[0] for node in onnx.load("mended.onnx").graph.node if node.op_type == "Softsign")
    assert [tensors[name].dtype for name in results] == [np.float32] * 2
    assert bare_error("a.onnx", "mended.onnx", FEEDS, strict) == pytest.approx(remedy.error, rel=0.05)


def test_a_remedy_that_the_tool_cannot_express_says_so_and_has_its_model():
    model, feeds = perceptron()
    for node in model.graph.node:
        node.name = ""
    onnx.save(model, "a.onnx")
    remedy = diagnosed(dynamic(weight_type=QuantType.QUInt8), feeds).remedy(nodes=1)
    assert "Save the remedy's model" in repr(remedy)
    remedy.model.save("saved.onnx")
    assert bare_error("a.onnx", "saved.onnx", feeds) == pytest.approx(remedy.error, rel=1e-3)


def test_where_the_tool_does_better_than_restoring_in_b_its_model_is_the_remedy():
    """Without the embedding's range to reuse, the dynamic quantiser gives the next MatMul one of its own."""
    gl.example("attention").save("a.onnx")
    feeds = [{"token_ids": np.array([3, 1, 4])}]
    remedy = diagnosed(dynamic(), feeds).remedy(nodes=1)
    assert remedy.exclude == ["embedding"] and "another model" not in repr(remedy)
    exec(remedy.code, {})
    pairs = zip(bare("a.onnx", feeds[0]), bare("mended.onnx", feeds[0]), strict=True)
    assert max(np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs) == pytest.approx(remedy.error, rel=1e-3)


def test_settings_beat_restoring_nodes_at_nearly_the_same_size():
    encoder(opset=11)  # Per-channel QDQ needs opset 13.
    diagnosis = diagnosed(static())
    size = os.path.getsize("b.onnx")
    remedy = diagnosis.remedy(size=1.05 * size)
    assert {"per-channel weights", "16-bit activations"} <= set(remedy.actions.action)
    assert remedy.size <= 1.05 * size and remedy.error < diagnosis.error / 4
    assert_is_what_was_measured(remedy)

    exact = diagnosis.remedy(error=remedy.error / 2)
    assert exact.error <= remedy.error / 2 and exact.exclude[0] == "h1_node"
    assert remedy.size < exact.size < os.path.getsize("a.onnx")
    assert_is_what_was_measured(exact)


def test_a_size_that_cannot_be_met_names_the_least_that_can():
    encoder()
    diagnosis = diagnosed(dynamic(op_types_to_quantize=["MatMul"], reduce_range=True))
    with pytest.raises(gl.GraphLensError, match="no model of at most 1,000 bytes") as refusal:
        diagnosis.remedy(size=1000)
    least = int(re.search(r"size=(\d+)", str(refusal.value))[1])
    assert diagnosis.remedy(size=least).size == least <= os.path.getsize("b.onnx")
    assert_is_what_was_measured(diagnosis.remedy(size=1.1 * least))
    with pytest.raises(gl.GraphLensError, match="size is a number of bytes"):
        diagnosis.remedy(size="60 MB")


def test_bits_go_to_the_weights_that_are_worth_them():
    encoder()
    diagnosis = diagnosed(blocks())
    size = int(1.13 * os.path.getsize("b.onnx"))
    remedy = diagnosis.remedy(size=size)
    assert remedy.size <= size
    assert remedy.actions.nodes[remedy.actions.action.str.startswith("8 bits")].tolist() == [["h1_node"]]
    assert_is_what_was_measured(remedy)
    blocks(is_symmetric=False, block_size=16)()
    assert remedy.error < bare_error("a.onnx", "b.onnx", FEEDS)


@pytest.mark.parametrize(("factor", "reason"), [(0.2, "clips"), (40, "is far too wide")])
def test_a_range_from_the_wrong_data_is_explained_and_replaced(factor, reason):
    text = "g (float[32,64] x) => (float[32,64] y) { h = MatMul(x, w0) r = Relu(h) y = MatMul(r, w1) }"
    onnx.save(parsed(text, w0=normal(0, 64, 64), w1=normal(1, 64, 64)), "a.onnx")
    feeds = [{"x": normal(seed, 32, 64)} for seed in (2, 3)]
    diagnosis = diagnosed(static(("MatMul", "Relu"), [{"x": factor * normal(4, 32, 64)}]), feeds)
    assert reason in diagnosis.causes.explanation[0]
    remedy = diagnosis.remedy()
    assert remedy.actions.action[0] == "new ranges" and not remedy.exclude
    assert remedy.error < diagnosis.error / 10 and remedy.size < 1.05 * os.path.getsize("b.onnx")
    assert_is_what_was_measured(remedy, feeds)


def test_weights_that_are_not_centred_are_explained():
    onnx.save(parsed("g (float[8,64] x) => (float[8,64] y) { y = MatMul(x, w) }", w=normal(0, 64, 64) + 6), "a.onnx")
    diagnosis = diagnosed(blocks(), [{"x": normal(1, 8, 64)}])
    assert "The weight is not centred" in diagnosis.causes.explanation[0]


def test_the_default_is_never_larger_than_the_float_model_and_keeps_a_folded_clip():
    text = """g (float[1,8,8,8] x) => (float[1,8,8,8] y) <float low = {0}, float high = {1}> {
        c = Conv<pads=[1,1,1,1]>(x, w0, b) r = Clip(c, low, high) y = Conv<pads=[1,1,1,1]>(r, w1) }"""
    onnx.save(parsed(text, w0=normal(0, 8, 8, 3, 3), w1=normal(1, 8, 8, 3, 3), b=normal(2, 8)), "a.onnx")
    feeds = convolutions()[1]
    diagnosis = diagnosed(static((), feeds), feeds)
    assert diagnosis.remedy().size <= os.path.getsize("a.onnx") == diagnosis.remedy(size=10**6).size
    remedy = diagnosis.remedy(size=1.3 * os.path.getsize("b.onnx"))
    assert "16-bit activations" in set(remedy.actions.action) and remedy.error < diagnosis.error
    assert_is_what_was_measured(remedy, feeds)


def classifier(shift=0.0, noise=0.0, classes=100, name="logits"):
    text = f"g (float[50,16] x) => (float[50,{classes}] {name}) {{ h = MatMul(x, w) {name} = Add(h, bias) }}"
    weights = normal(0, 16, classes) + noise * normal(1, 16, classes)
    return parsed(text, w=weights, bias=normal(2, classes) + np.float32(shift))


def test_each_named_metric_gives_what_its_definition_does():
    a, b, feed = classifier(), classifier(noise=0.2), {"x": normal(3, 50, 16)}
    left, right = (bare(model, feed)[0].astype(float) for model in (a, b))
    p, q = (np.exp(each) / np.exp(each).sum(1, keepdims=True) for each in (left, right))
    expected = {
        "l2": np.linalg.norm(left - right) / np.linalg.norm(left),
        "cosine": 1 - np.sum(left * right) / np.linalg.norm(left) / np.linalg.norm(right),
        "kl": np.mean(np.sum(p * np.log(p / q), 1)),
        "top1": np.mean(left.argmax(1) != right.argmax(1)),
    }
    a, b = warm(a), warm(b)
    for metric, error in expected.items():
        assert 0 < gl.diagnose(a, b, inputs=feed, metric=metric).error == pytest.approx(error, rel=1e-4)
    chosen = gl.diagnose(a, b, inputs=feed)
    assert chosen.error == pytest.approx(expected["kl"], rel=1e-4) and "by KL divergence" in repr(chosen)
    with pytest.raises(gl.GraphLensError, match="metric is 'l2', 'cosine', 'kl', 'top1' or a function"):
        gl.diagnose(a, b, inputs=feed, metric="mse")


@pytest.mark.parametrize(
    ("both", "change", "causes"),
    [
        ({"classes": 10}, {"noise": 0.2}, {"h"}),
        ({"name": "features"}, {"noise": 0.2}, {"h"}),
        ({}, {"shift": 3}, {"logits"}),
        ({}, {"shift": 3, "noise": 0.2}, {"h", "logits"}),
    ],
)
def test_relative_l2_stays_where_kl_is_not_plainly_right_or_would_miss_a_fault(both, change, causes):
    diagnosis = gl.diagnose(warm(classifier(**both)), classifier(**both, **change), inputs={"x": normal(3, 50, 16)})
    assert "by relative L2" in repr(diagnosis) and set(diagnosis.causes.key) == causes


def test_causes_are_summed_by_their_role_in_repeated_layers():
    weights = {f"w{n}": normal(n, 32, 32, scale=0.2) for n in range(4)}
    for name in ("w1", "w3"):
        weights[name][::8] *= 10
    text = "g (float[8,32] x) => (float[8,32] y) { p = MatMul(x, w0) q = MatMul(p, w1) r = MatMul(q, w2) y = MatMul(r, w3) }"
    model = parsed(text, **weights)
    for at, node in enumerate(model.graph.node):
        node.name = f"/layers.{at // 2}/{('up_proj', 'down_proj')[at % 2]}/MatMul"
    onnx.save(model, "a.onnx")
    diagnosis = diagnosed(blocks(), [{"x": normal(9, 8, 32)}])
    share = diagnosis.causes.share[diagnosis.causes.name.str.contains("down_proj")].sum()
    assert f"down_proj, in 2 layers: {share:.0%}" in repr(diagnosis)
