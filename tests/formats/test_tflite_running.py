import subprocess
import sys

import numpy as np
import pytest

import graphlens as gl
from flat import (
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
