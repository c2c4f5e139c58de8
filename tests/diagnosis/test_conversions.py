"""Quantised and float16 models. Each remedy is judged by applying it with onnxruntime's own tool."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16

import graphlens as gl
from diagnosed import Reader, bare, bare_error, convolutions, normal, parsed, perceptron, strict, warm
from graphlens.api.facade import unwrap


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def four_bits(feeds):
    quantizer = MatMulNBitsQuantizer(onnx.load("a.onnx"), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file("b.onnx")


def static(**settings):
    return lambda feeds: quantize_static("a.onnx", "b.onnx", Reader(feeds), **settings)


def dynamic(feeds):
    quantize_dynamic("a.onnx", "b.onnx", weight_type=QuantType.QUInt8)


def per_channel_in_opset_11(feeds):
    """As the published MiniLM is. That opset has no DequantizeLinear with an axis."""
    model = onnx.load("a.onnx")
    model.opset_import[0].version = 11
    onnx.save(model, "a.onnx")
    quantize_dynamic("a.onnx", "b.onnx", per_channel=True, reduce_range=True)


FUSED = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
CASES = {
    "QDQ": (perceptron, static(op_types_to_quantize=["MatMul"]), "h2_node"),
    "QDQ with folded activations": (convolutions, static(), "c1_node"),
    "QOperator": (convolutions, static(**FUSED), "c1_node"),
    "dynamic": (perceptron, dynamic, "h2_node"),
    "dynamic Gemm": (lambda: perceptron("Gemm"), dynamic, "h2_node"),
    "dynamic per channel": (perceptron, per_channel_in_opset_11, "h2_node"),
    "4 bits": (perceptron, four_bits, "h2_node"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_harmful_weight_is_found_and_the_remedy_holds_with_the_real_quantiser(case):
    build, convert, harmful = CASES[case]
    model, feeds = build()
    onnx.save(model, "a.onnx")
    convert(feeds)
    diagnosis = gl.diagnose(warm("a.onnx"), "b.onnx", samples=iter(feeds))
    causes = diagnosis.causes
    assert not diagnosis.is_estimate
    assert diagnosis.error == pytest.approx(bare_error("a.onnx", "b.onnx", feeds), rel=1e-3)
    assert (causes.name[0], causes.kind[0]) == (harmful, "weight")
    assert set(causes.kind) == ({"weight"} if case == "4 bits" else {"weight", "activation"})
    assert causes.share.sum() == pytest.approx(1)
    assert unwrap(diagnosis).error_left([-1]) == pytest.approx(diagnosis.error, rel=1e-3), "all switches on is b"

    remedy = diagnosis.remedy(nodes=1)
    assert remedy.exclude[0] == harmful
    assert remedy.error < diagnosis.error / 2
    remedy.model.save("restored.onnx")
    onnx.checker.check_model("restored.onnx", full_check=True)
    assert bare_error("a.onnx", "restored.onnx", feeds) == pytest.approx(remedy.error, rel=1e-3)
    exec(remedy.code, {"reader": Reader(feeds)})
    assert bare_error("a.onnx", "mended.onnx", feeds) == pytest.approx(remedy.error, rel=0.01)


@pytest.mark.parametrize("convert", [quantize_static, quantize_dynamic])
def test_the_code_keeps_out_what_the_first_conversion_left_out(convert):
    model, feeds = perceptron()
    onnx.save(model, "a.onnx")
    reader = [Reader(feeds)] * (convert is quantize_static)
    convert("a.onnx", "b.onnx", *reader, op_types_to_quantize=["MatMul"], nodes_to_exclude=["h2_node"])
    remedy = gl.diagnose(warm("a.onnx"), "b.onnx", samples=feeds).remedy(nodes=1)
    exec(remedy.code, {"reader": Reader(feeds)})
    assert bare_error("a.onnx", "mended.onnx", feeds) == pytest.approx(remedy.error, rel=0.05)


def test_an_outlier_in_an_activation_is_put_down_to_the_tensor_and_cured_at_its_reader():
    gain, second = np.ones(32, np.float32), normal(1, 32, 32, scale=0.2)
    gain[0], second[0] = 200, 0
    text = "g (float[8,32] x) => (float[8,32] y) { h = MatMul(x, w0) loud = Mul(h, gain) y = MatMul(loud, w1) }"
    onnx.save(parsed(text, w0=normal(0, 32, 32, scale=0.2), w1=second, gain=gain), "a.onnx")
    feeds = [{"x": normal(2, 8, 32)}]
    static(op_types_to_quantize=["MatMul"])(feeds)
    diagnosis = gl.diagnose(warm("a.onnx"), "b.onnx", samples=feeds)
    assert (diagnosis.causes.key[0], diagnosis.causes.kind[0]) == ("loud", "activation")
    assert "It has an outlier channel on axis 1: channel 0" in diagnosis.causes.explanation[0]
    assert diagnosis.remedy(nodes=2, error=0.05).exclude == ["y_node"]

    curve = unwrap(diagnosis).curve()
    assert [len(point.nodes) for point in curve] == [0, 1, 2]
    assert curve[0].error > 0.3 > 0.05 > curve[1].error > curve[2].error == 0


@pytest.mark.parametrize("keep_io_types", [True, False])
def test_a_float16_overflow_is_forecast_found_and_cured(keep_io_types):
    text = """g (float[4,16] x) => (float[4,16] y) <float two = {2}, float eps = {0.001}, int64[1] last = {-1}> {
        h = MatMul(x, w0) square = Pow(h, two) power = ReduceMean(square, last) shifted = Add(power, eps)
        root = Sqrt(shifted) unit = Div(h, root) y = MatMul(unit, w1) }"""
    first = normal(0, 16, 16)
    first[:, 0] *= 80
    onnx.save(parsed(text, w0=first, w1=normal(1, 16, 16)), "a.onnx")
    feed = {"x": normal(2, 4, 16, scale=2).astype(np.float16).astype(np.float32)}
    onnx.save(convert_float_to_float16(onnx.load("a.onnx"), keep_io_types=keep_io_types), "b.onnx")
    diagnosis = gl.diagnose(warm("a.onnx"), "b.onnx", inputs=feed)
    assert set(diagnosis.causes.key[:2]) == {"square", "power"}
    assert all("overflows" in text for text in diagnosis.causes.explanation[:2])
    assert "1 tensor would overflow float16: 'square'" in repr(diagnosis)

    def on_float16(model, feed):
        return strict(model, feed if keep_io_types else {"x": feed["x"].astype(np.float16)})

    assert diagnosis.error == pytest.approx(bare_error("a.onnx", "b.onnx", [feed], on_float16))
    remedy = diagnosis.remedy()
    assert sorted(remedy.exclude) == ["power_node", "square_node"]
    assert remedy.error < 0.002 < 0.1 < diagnosis.error
    exec(remedy.code, {})
    assert bare_error("a.onnx", "mended.onnx", [feed], on_float16) < 0.002
    remedy.model.save("restored.onnx")
    assert bare("restored.onnx", feed if keep_io_types else {"x": feed["x"].astype(np.float16)})[0].shape == (4, 16)
