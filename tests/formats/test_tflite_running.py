import json
import struct
import subprocess
import sys

import numpy as np
import pytest
from circle_schema import circle

import graphlens as gl
from flat import (
    CUSTOM,
    TFLITE_CASES,
    build,
    by_index,
    litert,
    make,
    packed,
    recorded_inputs,
    require_litert,
    tensor,
    tflite,
    unpacked,
)
from graphlens.files.content import Content
from graphlens.formats.tflite.dialects import TFLITE_DIALECT
from graphlens.formats.tflite.schema import ModelFile
from samples import case_id, floats, same, truth


@pytest.fixture(autouse=True)
def _runtime():
    require_litert()


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("case", TFLITE_CASES, ids=case_id)
def test_every_value_agrees_with_the_recording(case):
    values, signatures = np.load(case / "values.npz"), truth(case)["signatures"]
    for name, signature in signatures.items() or [(None, {"subgraph": 0})]:
        model, subgraph = gl.load(case / "model.tflite", signature=name), signature["subgraph"]
        run = model.run(recorded_inputs(model, values, subgraph))
        for index, key in by_index(model).items():
            if f"s{subgraph}_t{index}" in values:
                close(run[key], values[f"s{subgraph}_t{index}"])
        for key in signature.get("outputs", ()):
            close(run[key], values[f"sig/{name}/out/{key}"])


def test_a_loop_gives_every_iteration_and_the_branch_not_taken_gives_nothing():
    model, values = gl.load(tflite("while_if")), np.load(tflite("while_if").with_name("values.npz"))
    run, x = model.run(recorded_inputs(model, values)), values["s0_t0"]
    states = [x]
    for _ in range(3):
        states.append(np.tanh(states[-1]) + x)
    close(np.array(run.occurrences("while/add_1")), np.array(states[1:]))
    close(np.array(run.occurrences("while_cond_arg2")), np.array(states))
    assert run.occurrences("while/Less") == [True, True, True, False]
    with pytest.raises(gl.ValueUnavailable, match="computed 3 times"):
        run["while/add_1"]
    close(run["cond/mul"], values["s2_t3"])
    same(run[by_index(model)[9]], x)  # LiteRT's own WHILE leaves this result unwritten.
    with pytest.raises(gl.ValueUnavailable, match="did not enter"):
        run["cond/sub"]


@pytest.mark.parametrize(("count", "reason"), [(0, "did not enter"), (1500, "too many")])
def test_a_loop_that_is_skipped_or_too_long_has_no_values(count, reason):
    run = gl.load(tflite("while_if")).run({"n": count}, only=["steps", "while/add_1"])
    assert run["steps"] == count
    with pytest.raises(gl.ValueUnavailable, match=reason):
        run.occurrences("while/add_1")


def test_a_body_with_state_is_not_run_again():
    edited = unpacked(tflite("while_if"))
    edited.subgraphs[4].tensors.append(tensor("state", isVariable=True)[0])
    run = gl.load(packed(edited)).run({"n": 2})
    assert run["steps"] == 2
    with pytest.raises(gl.ValueUnavailable, match="only the last call"):
        run["while/add_1"]


def test_what_a_body_makes_of_unwritten_memory_is_not_shown():
    edited = unpacked(tflite("while_if"))
    edited.subgraphs[2].operators.reverse()
    run = gl.load(packed(edited)).run({"n": 2})
    assert run["steps"] == 2 and "cond/mul" not in run
    with pytest.raises(gl.ValueUnavailable, match="nothing wrote"):
        run["y"]


def test_another_signatures_memory_is_not_shown():
    with pytest.raises(gl.ValueUnavailable, match="did not enter"):
        gl.load(tflite("two_signatures")).run()["code"]


def test_a_variable_has_a_value_before_and_after():
    def ones(name, *shape):
        return tensor(name, shape, data=np.ones(shape, "f4").tobytes())

    tensors = [
        tensor("x", (1, 2)),
        ones("w", 1, 2),
        ones("r", 1, 1),
        ones("b", 1),
        tensor("state", (1, 1), isVariable=True),
        tensor("y", (1, 1)),
    ]
    run = gl.load(build(tensors, [("RNN", [0, 1, 2, 3, 4], [5], make("RNNOptions"))], [0], [5])).run([floats([2, 3])])
    same(np.array(run.occurrences("state")), floats([[0]], [[6]]))
    with pytest.raises(gl.ValueUnavailable, match="2 times"):
        run["state"]


def test_overwritten_and_unwritten_memory_is_not_shown():
    operators = [("NEG", [0], [1]), ("ABS", [0], [1]), ("NEG", [3], [2]), ("NEG", [0], [3])]
    model = gl.load(build([tensor(name) for name in ("x", "twice", "early", "late", "idle")], operators, [0], [1, 2]))
    assert list(model.check().rule) == ["rewritten_tensor", "unwritten_tensor"]
    run = model.run([floats(1, -2, 3)])
    same(run[3, 0], floats(1, 2, 3))
    for ref, reason in ((2, 0), "overwrites"), ("early", "nothing wrote"), ("idle", "nothing writes"):
        with pytest.raises(gl.ValueUnavailable, match=reason):
            run[ref]


def test_values_before_a_failing_operator_are_kept():
    tensors = [
        tensor("x", (1,), shapeSignature=[-1]),
        tensor("neg", (1,), shapeSignature=[-1]),
        tensor("at", (1,), "INT32"),
        tensor("y", (1,)),
    ]
    model = gl.load(build(tensors, [("NEG", [0], [1]), ("GATHER", [1, 2], [3], make("GatherOptions"))], [0, 2], [3]))
    run = model.run({"x": floats(1, 2), "at": [9]})
    same(run["neg"], floats(-1, -2))
    assert list(run.failures.op) == ["GATHER"]
    with pytest.raises(gl.ValueUnavailable, match="stopped at GATHER"):
        run["y"]


def test_a_missing_runtime_gets_its_install_command(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    (tmp_path / "numpy").symlink_to(np.__path__[0])
    next(tmp_path.glob("lib/*/site-packages")).joinpath("numpy.pth").write_text(str(tmp_path))
    for example, command in (
        ("shuffled_outputs", "pip install ai-edge-litert"),
        ("lost_names", "pip install torch tico"),
    ):
        with pytest.raises(gl.GraphLensError, match=command):
            gl.example(example).run(python=tmp_path / "bin" / "python")


def test_a_bias_that_names_an_axis_which_it_lacks_still_runs():
    case = tflite("int8_conv")
    model, values = unpacked(case), np.load(case.with_name("values.npz"))
    biases = [
        t for t in model.subgraphs[0].tensors if t.type == 2 and len(t.shape) == 1 and t.quantization.scale is not None
    ]
    for bias in biases:
        bias.quantization.quantizedDimension = 3
    with pytest.raises(ValueError, match="quantized_dimension"):
        litert(packed(model))
    loaded = gl.load(packed(model))
    run = loaded.run(recorded_inputs(loaded, values))
    same(run[loaded.outputs.key[0]], values[f"s0_t{loaded.tensor(loaded.outputs.key[0]).flat_index}"])


@pytest.mark.parametrize("word", ["hello", "", "출력", "a\0", b"\xff\0\0"])
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_string_keeps_its_bytes(word, shape):
    raw = word.encode() if isinstance(word, str) else word
    tensors = [
        tensor("word", shape, "STRING"),
        tensor("stored", shape, "STRING", struct.pack("<3i", 1, 12, 12 + len(raw)) + raw),
        tensor("to", (1,), "INT32", struct.pack("<i", 1)),
        tensor("y", (1,), "STRING"),
        tensor("equal", shape, "BOOL"),
    ]
    model = gl.load(build(tensors, [("RESHAPE", [0, 2], [3]), ("EQUAL", [0, 1], [4])], [0], [3, 4]))
    run = model.run({"word": np.array(word, object).reshape(shape)})
    assert run["y"].tolist() == [raw] and run["equal"].all() and model.constant("stored").item() == raw


def test_a_scale_of_zero_means_not_quantised():
    def integers(name):
        return tensor(name, (2,), "INT32", quantization=make("QuantizationParameters", scale=[0.0], zeroPoint=[0]))

    data = build([integers("x"), integers("y")], [("NEG", [0], [1])], [0], [1])
    assert litert(data).get_output_details()[0]["quantization"] == (0.0, 0)
    model = gl.load(data)
    same(model.run({"x": [1, 2]}).dequantized("y"), np.int32([-1, -2]))
    assert json.dumps(ModelFile(Content(data, ""), TFLITE_DIALECT).subgraphs[0].tensors[0].quantization) == (
        "[[0.0], [0], 0]"  # Saved runs hash this text.
    )


@pytest.mark.parametrize(
    ("op", "code", "reason"),
    [
        ("AcmeDecode", {}, "unresolved custom op: AcmeDecode"),
        ("FlexErf", {}, "Select TensorFlow op"),
        ("LOGICAL_AND", {}, "NumInputs"),
        ("SIN", {"version": 99}, "version '99'"),
        ("SIN", {"builtinCode": 9999, "deprecatedBuiltinCode": 127}, "out of range: 9999"),
    ],
)
def test_only_what_depends_on_an_operator_that_cannot_be_prepared_is_lost(op, code, reason):
    operators = [("TANH", [0], [1]), (op, [1], [2]), ("NEG", [2], [3]), ("Other", [0], [4]), ("ABS", [1], [5])]
    tensors = [tensor(name) for name in ("x", "bent", "failed", "after", "other", "beside")]
    edited = circle.Model.ModelT.InitFromPackedBuf(build(tensors, operators, [0], [3, 4, 5]))
    vars(edited.operatorCodes[1]).update(code)
    x = floats(1, -2, 3)
    run = gl.load(packed(edited)).run([x])
    close(run["bent"], np.tanh(x))
    close(run["beside"], np.abs(np.tanh(x)))
    assert len(run.failures) == 2 and "other" not in run
    for name in "failed", "after":
        with pytest.raises(gl.ValueUnavailable, match=reason):
            run[name]


def test_a_variable_is_not_read_after_its_assignment_was_left_out():
    tensors = [tensor("x"), tensor("handle", (), "RESOURCE"), tensor("first"), tensor("new"), tensor("second")]
    operators = [
        ("VAR_HANDLE", [], [1], make("VarHandleOptions", container="", sharedName="v")),
        ("ASSIGN_VARIABLE", [1, 0], []),
        ("READ_VARIABLE", [1], [2]),
        ("Acme", [0], [3]),
        ("ASSIGN_VARIABLE", [1, 3], []),
        ("READ_VARIABLE", [1], [4]),
    ]
    run = gl.load(build(tensors, operators, [0], [2, 4])).run([floats(1, 2, 3)])
    same(run["first"], floats(1, 2, 3))
    with pytest.raises(gl.ValueUnavailable, match="cannot run Acme"):
        run["second"]


def test_a_branch_that_cannot_be_prepared_leaves_the_loop_before_it():
    edited = unpacked(tflite("while_if"))
    edited.subgraphs[2].operators[0].opcodeIndex = len(edited.operatorCodes)
    edited.operatorCodes.append(make("OperatorCode", builtinCode=CUSTOM, deprecatedBuiltinCode=CUSTOM, customCode="A"))
    run = gl.load(packed(edited)).run({"n": 2})
    assert run["steps"] == 2 and len(run.occurrences("while/add_1")) == 2
    assert list(run.failures.op) == ["IF"] and "y" not in run and "cond/mul" not in run


@pytest.mark.parametrize(("op", "severities"), [("ethos-u", []), ("Acme", ["note"] * 2), ("ADD_N", ["error"] * 2)])
def test_working_memory_is_no_error(op, severities):
    stored = [tensor(name, data=bytes(12)) for name in ("commands", "flash")]
    tensors = [*stored, tensor("scratch"), tensor("scratch_fast"), tensor("x"), tensor("y")]
    model = gl.load(build(tensors, [(op, [0, 1, 2, 3, 4], [5])], [4], [5]))
    assert list(model.check().severity) == severities and list(model.inputs.key) == ["x"]
    if not severities:
        with pytest.raises(gl.ValueUnavailable, match="cannot run ethos-u"):
            model.run()["y"]


@pytest.mark.parametrize(("reads", "outputs"), [([7], [1]), ([-2], [1]), ([0], [7]), ([0], [1, -1])])
def test_litert_is_said_to_refuse_a_missing_tensor_only_if_it_does(reads, outputs):
    parts = [tensor("x"), tensor("y")], [("NEG", reads, [1])], [0], outputs
    try:
        is_refused = not litert(build(*parts))
    except (ValueError, RuntimeError):
        is_refused = True
    (message,) = gl.load(build(*parts)).check().message
    assert ("LiteRT refuses" in message) == is_refused
    assert "LiteRT" not in gl.load(build(*parts, b"CIR0")).check().message[0]


def test_an_operator_may_write_a_variable_but_not_an_input():
    model = gl.load(build([tensor("x"), tensor("state", isVariable=True)], [("NEG", [0], [1])], [0], [1]))
    assert model.check().empty
    (message,) = gl.load(build([tensor("x")], [("NEG", [0], [0])], [0], [0])).check().message
    assert message.startswith("Tensor 0 is an input, but is also written by NEG")


def test_an_operator_that_is_prepared_only_during_the_run_loses_only_its_own_result():
    tensors = [tensor("x"), tensor("where", (1, 1), "INT64"), tensor("bad"), tensor("neg")]
    operators = [("WHERE", [0], [1]), ("LOGICAL_AND", [1], [2]), ("NEG", [0], [3])]
    run = gl.load(build(tensors, operators, [0], [2, 3])).run([floats(1, 0, 3)])
    same(run["where"], np.argwhere(floats(1, 0, 3)))
    same(run["neg"], -floats(1, 0, 3))
    assert list(run.failures.op) == ["LOGICAL_AND"] and "bad" not in run


def transposed_convolution_with_bias():
    """MediaPipe's operator, which only XNNPACK has, with float16 weights. Returns the model, x, relu(x) and y."""
    x, weights, bias = (
        np.random.default_rng(0).normal(size=s).astype(np.float32) for s in [(1, 3, 3, 2), (1, 2, 2, 2), 1]
    )
    weights = weights.astype(np.float16)
    tensors = [
        tensor("x", x.shape), tensor("halves", weights.shape, "FLOAT16", weights.tobytes()), tensor("weights", weights.shape),
        tensor("bias", [1], data=bias.tobytes()), tensor("relu", x.shape), tensor("y", [1, 6, 6, 1]), tensor("out", [1, 6, 6, 1]),
    ]  # fmt: skip
    operators = [
        ("DEQUANTIZE", [1], [2]),
        ("RELU", [0], [4]),
        ("Convolution2DTransposeBias", [4, 2, 3], [5]),
        ("ABS", [5], [6]),
    ]
    model = circle.Model.ModelT.InitFromPackedBuf(build(tensors, operators, [0], [6]))
    model.subgraphs[0].operators[2].customOptions = list(np.array([1, 2, 2], np.int32).tobytes())  # SAME, and strides.
    y = np.einsum("nhwc,oijc->nhiwjo", x.clip(0), weights.astype(np.float32)).reshape(1, 6, 6, 1) + bias
    return gl.load(packed(model)), x, x.clip(0), y


def test_a_model_that_only_xnnpack_runs_is_run_with_it_and_says_so():
    model, x, relu, y = transposed_convolution_with_bias()
    run = model.run([x])
    assert "XNNPACK" in run.runtime and "XNNPACK" in run.notes[0] and run.failures.empty
    for key, expected in {"relu": relu, "y": y, "out": abs(y)}.items():
        np.testing.assert_allclose(run[key], expected, atol=1e-5)
    with pytest.raises(
        gl.ValueUnavailable, match="XNNPACK unpacks"
    ):  # LiteRT would give what its memory happens to hold.
        run["weights"]
    without = model.run([x], runtime=gl.Runtime("litert", delegate="none"))
    assert len(without.failures) == 1 and np.array_equal(without["relu"], relu)


@pytest.mark.parametrize(
    "path", [folder / "model.tflite" for folder in TFLITE_CASES], ids=lambda path: path.parent.name
)
def test_with_xnnpack_the_outputs_are_those_of_the_bare_interpreter(path):
    model = gl.load(path)
    run = model.run(runtime=gl.Runtime("litert", delegate="xnnpack"))
    bare = require_litert().Interpreter(model_content=path.read_bytes())
    bare.allocate_tensors()
    for key in model.inputs.key:
        bare.set_tensor(model.tensor(key).flat_index, run[key])
    bare.invoke()
    for key in model.outputs.key:
        same(run[key], bare.get_tensor(model.tensor(key).flat_index))
