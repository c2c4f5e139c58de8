"""A network converted by the real TFLite converter, against its TensorFlow source."""

import importlib.util
import subprocess

import numpy as np
import pytest

import graphlens as gl
from needs import environment, unavailable
from samples import elements, slot_keys, words

CONVERT = """
import numpy as np, tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

random = np.random.default_rng(0)
kernel, bias, dense = (random.normal(size=shape).astype("float32") for shape in [(3, 3, 2, 4), (4,), (36, 6)])

@tf.function(input_signature=[tf.TensorSpec([1, 8, 8, 2], name="image")])
def network(image):
    features = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(image, kernel, 1, "VALID"), bias), name="features")
    pooled = tf.nn.avg_pool2d(features, 2, 2, "VALID", name="pooled")
    logits = tf.matmul(tf.reshape(pooled, [1, 36], name="flat"), dense / 20, name="logits")
    return tf.nn.softmax(logits, name="scores"), tf.tanh(logits, name="boxes"), tf.sigmoid(logits, name="mask"), tf.sin(logits, name="angle")

module = tf.Module()
module.network = network
tf.saved_model.save(module, "saved", signatures=network)
open("source.pb", "wb").write(convert_variables_to_constants_v2(network.get_concrete_function()).graph.as_graph_def().SerializeToString())
converter = tf.lite.TFLiteConverter.from_saved_model("saved")
open("float.tflite", "wb").write(converter.convert())
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([random.random((1, 8, 8, 2), "float32")] for _ in range(50))
open("int8.tflite", "wb").write(converter.convert())
np.savez("expected.npz", x=(x := random.random((1, 8, 8, 2), "float32")), outputs=np.stack(network(x)))

import keras
keras.utils.set_random_seed(0)
layer = image = keras.Input((8, 8, 3), name="image")
for step in (keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization(), keras.layers.ReLU(), keras.layers.GlobalAveragePooling2D()):
    layer = step(layer)
for name in ("first", "second", "third"):
    layer = keras.layers.Dense(16, "relu", name=name, bias_initializer=keras.initializers.RandomUniform(0.1, 0.5))(layer)
model = keras.Model(image, [keras.layers.Dense(3, "softmax")(layer), keras.layers.Dense(3)(layer)])

def convert(name, half=False):
    converter = tf.lite.TFLiteConverter.from_saved_model(name)
    if half:
        converter.optimizations, converter.target_spec.supported_types = [tf.lite.Optimize.DEFAULT], [tf.float16]
    open(f"{name}{'16' * half}.tflite", "wb").write(converter.convert())

model.export("keras", verbose=False)
convert("keras"), convert("keras", half=True)
kernel = model.get_layer("second").kernel
original = kernel.numpy()
for name, faulty in {"transposed": original.T, "scaled": original * 1.1}.items():
    kernel.assign(faulty)
    model.export(name, verbose=False)
    convert(name)

steps = *(keras.layers.Dense(16) for _ in range(6)), keras.layers.Conv1D(8, 3, activation="relu")
keras.Sequential([keras.Input((6, 16)), *steps, keras.layers.GlobalAveragePooling1D()]).export("sequence", verbose=False)
converter = tf.lite.TFLiteConverter.from_saved_model("sequence")
converter.optimizations = [tf.lite.Optimize.DEFAULT]
converter.representative_dataset = lambda: ([random.random((1, 6, 16), "float32")] for _ in range(50))
open("sequence.tflite", "wb").write(converter.convert())
"""


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("converted"), environment("tensorflow")
    if not importlib.util.find_spec("ai_edge_litert"):
        unavailable("LiteRT is not installed")
    (folder / "convert.py").write_text(CONVERT)
    subprocess.run([python, "convert.py"], cwd=folder, check=True, capture_output=True)
    expected = np.load(folder / "expected.npz")
    return folder, gl.load(folder / "source.pb").run([expected["x"]], python=python), expected


@pytest.mark.parametrize("name", ["float", "int8"])
def test_tensors_match_and_shuffled_outputs_are_mapped(converted, name):
    from ai_edge_litert.interpreter import Interpreter

    folder, source, expected = converted
    comparison = gl.compare(source, folder / f"{name}.tflite", run=True)
    ops = {row.key_a.removesuffix(":0"): row.op for row in comparison.tensors.itertuples()}
    assert [ops.get(key) for key in ("features", "pooled", "flat", "logits")] == [
        "CONV_2D",
        "AVERAGE_POOL_2D",
        "RESHAPE",
        "FULLY_CONNECTED",
    ]
    assert "Conv2D:0" in list(comparison.unmatched.key)
    assert comparison.first_divergence is None, comparison

    interpreter = Interpreter(str(folder / f"{name}.tflite"))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], expected["x"])
    interpreter.invoke()
    outputs = np.stack([interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()])
    nearest = [int(np.abs(outputs - value).sum(axis=(1, 2)).argmin()) for value in expected["outputs"]]
    assert nearest != [0, 1, 2, 3], "the converter did not shuffle these outputs"
    assert list(comparison.outputs.position_b) == nearest


@pytest.fixture(scope="module")
def keras_run(converted):
    return gl.load(converted[0] / "keras").run(python=environment("tensorflow"))


@pytest.mark.parametrize("name", ["keras", "keras16"])
def test_a_sound_conversion_of_a_keras_model_passes(converted, keras_run, name):
    folder = converted[0]
    for reference in (keras_run, folder / "keras.tflite"):
        assert "No divergence" in repr(gl.compare(reference, folder / f"{name}.tflite", run=True))


@pytest.mark.parametrize("fault", ["transposed", "scaled"])
def test_the_faulty_layer_of_a_keras_model_is_named_from_either_side(converted, keras_run, fault):
    forward = gl.compare(keras_run, converted[0] / f"{fault}.tflite", run=True)
    backward = gl.compare(converted[0] / f"{fault}.tflite", keras_run, run=True)
    for comparison in (forward, backward):
        assert "/second" in comparison.first_divergence.name and "/second" in comparison.culprit.name, comparison


def test_a_relu_is_followed_into_a_quantised_conv1d(converted):
    source = gl.load(converted[0] / "sequence").run(python=environment("tensorflow"))
    assert (comparison := gl.compare(source, converted[0] / "sequence.tflite", run=True)).agrees, comparison


def test_a_saved_model_s_first_picture_shows_its_layers_and_not_its_checkpoint(converted):
    model = gl.load(converted[0] / "keras")
    diagram = model.draw()
    shown = model.tensors.op[sorted(slot_keys(diagram))]
    assert {"Conv2D", "Softmax"} <= set(shown) and not {"RestoreV2", "ShardedFilename"} & set(shown)
    assert not [card for card in elements(diagram, "node") if words(card).startswith(("ReadVariableOp", "VarHandleOp"))]
