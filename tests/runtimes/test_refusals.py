"""Whether a runtime loads a file, held against the bare runtime."""

import onnx
import onnxruntime
import pytest

import graphlens as gl
from graphlens.api.facade import unwrap
from needs import openvino, package
from samples import DATA, floats, parse, same

SOUND = "g (float[2] x) => (float[2] y) { r = Relu(x) y = Tanh(r) }"


def stale():
    proto = parse(SOUND)
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("r", onnx.TensorProto.FLOAT16, [2]))
    return proto


def test_a_file_is_refused_although_its_corrected_copy_runs(tmp_path):
    onnx.save(stale(), path := tmp_path / "m.onnx")
    with pytest.raises(Exception, match="Type Error") as bare:
        onnxruntime.InferenceSession(path)
    for model in map(gl.load, (path, stale())):
        same(model.run([floats(0, -1)])["y"], floats(0, 0))
        message = unwrap(model).refusal()
        assert message.startswith("Type Error") and message in str(bare.value)


def test_the_answer_is_about_the_model_as_it_was_loaded(tmp_path):
    for name in ("m.onnx", "m.textproto"):
        onnx.save(parse(SOUND), path := tmp_path / name)
        model = gl.load(path)
        onnx.save(stale(), path)
        assert unwrap(model).refusal() is None


def test_openvino_is_asked():
    openvino()
    assert unwrap(gl.load(next(DATA.glob("openvino/*/model.xml")))).refusal() is None
    assert "Nope" in unwrap(gl.load(parse("g (float[2] x) => (float[2] y) { y = local.Nope(x) }"))).refusal("openvino")


def test_litert_is_asked():
    package("ai_edge_litert")
    assert unwrap(gl.load(DATA / "tflite/int8_conv/model.tflite")).refusal() is None


def test_the_optimisers_passes_are_listed():
    text = "g (float[1] n, float[1] k) => (float[1] y) <float one = {1}> { i = Div(one, n) y = Mul(i, k) }"
    passes = unwrap(gl.load(parse(text))).optimizer_passes(gl.Runtime("onnxruntime", optimize="basic"))
    assert passes["DivMulFusion"] and not passes["ConstantFolding"]
