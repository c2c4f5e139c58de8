"""int8 TFLite and NNCF models with one outlier channel. The remedy's own code is run with the real quantiser."""

import subprocess

import numpy as np
import pytest

import graphlens as gl
import needs
from diagnosed import normal

WEIGHTS = [normal(n, 16, 16, scale=0.3) for n in range(5)]
WEIGHTS[2][:, 3] *= 300
WEIGHTS[3][3] /= 300
CALIBRATION, SEEN, UNSEEN = (list(normal(10 + n, count, 8, 16)) for n, count in enumerate((64, 3, 8)))

CONVERTER = """
import numpy as np, tensorflow as tf
data = np.load("data.npz")

@tf.function(input_signature=[tf.TensorSpec([8, 16], name="x")])
def network(x):
    for n, weight in enumerate(data["weights"]):
        with tf.name_scope(f"layer{n}"):
            x = tf.matmul(x, weight) if n == 4 else tf.nn.relu(tf.matmul(x, weight))
    return x

converter = tf.lite.TFLiteConverter.from_concrete_functions([network.get_concrete_function()], network)
open("a.tflite", "wb").write(converter.convert())
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([x] for x in data["calibration"])
"""


def error(run, samples):
    def exact(x):
        for weight in WEIGHTS[:-1]:
            x = np.maximum(x @ weight, 0)
        return x @ WEIGHTS[-1]

    return np.mean([np.linalg.norm(exact(x) - run(x)) / np.linalg.norm(exact(x)) for x in samples])


def judge(diagnosis, remedy, before, after):
    assert not diagnosis.is_estimate and diagnosis.error == pytest.approx(error(before, SEEN), rel=0.01)
    assert remedy.error == pytest.approx(error(after, SEEN), rel=0.3)
    assert error(after, UNSEEN) < error(before, UNSEEN) / 4


def test_two_float_layers_remove_most_of_a_tflite_model_s_error(tmp_path):
    python, litert = needs.environment("tensorflow"), needs.package("ai_edge_litert.interpreter")

    def convert(code):
        subprocess.run([python, "-c", CONVERTER + code], cwd=tmp_path, check=True, capture_output=True)

    def runner(name):
        def run(x):
            (interpreter := litert.Interpreter(str(tmp_path / name))).allocate_tensors()
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
            interpreter.invoke()
            return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

        return run

    np.savez(tmp_path / "data.npz", weights=WEIGHTS, calibration=CALIBRATION)
    convert('open("b.tflite", "wb").write(converter.convert())')
    diagnosis = gl.diagnose(tmp_path / "a.tflite", tmp_path / "b.tflite", samples=[[x] for x in SEEN])
    convert((remedy := diagnosis.remedy(nodes=2)).code)
    judge(diagnosis, remedy, runner("b.tflite"), runner("mended.tflite"))


def test_two_float_layers_remove_most_of_an_nncf_model_s_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NNCF_CI", "1")  # It sends usage statistics otherwise.
    ov, nncf, ops = needs.openvino(), needs.package("nncf"), needs.package("openvino.opset13")
    node = x = ops.parameter(
        [-1, 16], np.float32, name="x"
    )  # At a fixed size OpenVINO 2026.5 may fuse it all, wrongly.
    for n, weight in enumerate(WEIGHTS):
        node = ops.matmul(ops.relu(node, name=f"relu{n}") if n else node, weight, False, False, name=f"layer{n}")
    ov.save_model(ov.Model([node], [x]), "a.xml", compress_to_fp16=False)
    dataset = nncf.Dataset(CALIBRATION)
    ov.save_model(nncf.quantize(ov.Core().read_model("a.xml"), dataset), "b.xml", compress_to_fp16=False)
    diagnosis = gl.diagnose("a.xml", "b.xml", samples=[[x] for x in SEEN])
    exec((remedy := diagnosis.remedy(nodes=2)).code, {"dataset": dataset})
    judge(
        diagnosis,
        remedy,
        *(lambda x, path=path: needs.openvino_outputs(path, [x])[0] for path in ("b.xml", "mended.xml")),
    )
