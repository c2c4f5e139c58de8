import ml_dtypes
import numpy as np
import onnx
import pytest

import graphlens as gl
import needs
from samples import DATA, floats, run_directly, same

SOURCE = onnx.parser.parse_model((DATA / "relax/source.onnxtxt").read_text())
RECORDED = dict(np.load(DATA / "relax/values.npz"))
INPUTS = [RECORDED["in_0"], RECORDED["in_1"]]


@pytest.fixture
def run(load_module, relax_runtime):
    return lambda name, inputs, **options: load_module(name).run(inputs, runtime=relax_runtime, **options)


@pytest.mark.parametrize("name", ["imported", "weights_as_parameters", "fused"])
def test_every_binding_has_the_value_that_onnxruntime_gives(run, load_module, name):
    values, inner = run(name, INPUTS), ["gap", "product", "biased", "hidden", "logits", "head"]
    model = load_module(name)
    for position, key in enumerate(model.outputs.key):
        same(values[key], RECORDED[f"out_{position}"])
    bound = [values[key] for key in model.tensors.index]
    for expected in run_directly(SOURCE, INPUTS, inner):
        assert any(value.shape == expected.shape and np.allclose(value, expected, atol=1e-5) for value in bound)


def test_storage_that_tvm_reuses_or_overwrites_is_read_in_time(run):
    x = floats(1, 3)
    chain, in_place = run("chain", [x]), run("in_place", [x])
    for step in range(8):
        same(chain[f"step{step}"], x * 2 ** (step + 1))
    same(chain["unread"], -x)
    same(in_place["before"], x * 2)
    same(in_place["after"], x * 2 + 1)


def test_calls_branches_tuples_and_shapes(load_module, relax_runtime):
    model, x, y = load_module("control"), floats(1, -2), floats(-10, 20)
    for flag, chosen, untaken in [(True, -x + abs(y), "gv2"), (False, x / 2, "gv1")]:
        values = model.run([x, flag, y, [7]], runtime=relax_runtime)
        same(values["narrow"], np.concatenate([chosen, x]).astype(np.float16))
        same(np.array(values.occurrences("down")), -np.array([x, y]))
        same(values["size"], np.array([4]))
        same(values["result[1][1]"], np.array([6]))
        with pytest.raises(gl.ValueUnavailable, match="not entered"):
            values[untaken]
    with pytest.raises(gl.GraphLensError, match=r"TVM cannot run it: .*mismatch"):
        model.run([x, True, floats(1), [7]], runtime=relax_runtime)


def test_another_function_runs_by_its_signature(load_module, relax_runtime):
    values = load_module("control", signature="both_signs").run([floats(1, -2)], runtime=relax_runtime, only="up")
    same(values["up"], floats(1, 2))
    assert "down" not in values


def test_a_local_function_and_one_that_calls_itself(run, load_module):
    same(np.array(run("local", [floats(2, 3)]).occurrences("gv")), np.array([floats(4, 9), floats(8, 27)]))
    model, values = load_module("countdown"), run("countdown", [3])
    inner = model.tensors.query("name == 'n'").index[1]
    assert values[model.outputs.key[0]] == 6 and values.occurrences(inner) == [2, 1, 0]


def test_bfloat16(run):
    values = run("narrow", [np.array([1, 2], ml_dtypes.bfloat16)])
    same(values["longer"], np.array([1, 2, 1.5], ml_dtypes.bfloat16))
    same(values["const[0]"], values["longer"][2:])


def test_a_failure_keeps_the_values_before_it(run):
    values = run("failing", [floats(1, 2)])
    same(values["early"], floats(-1, -2))
    with pytest.raises(gl.ValueUnavailable, match=r"TVM stopped .* match_cast"):
        values["late"]


def test_another_release_of_tvm_is_refused(run):
    with pytest.raises(gl.GraphLensError, match=r"saved by TVM 0\.26, and this environment has TVM 0\.27"):
        run("v0.26", INPUTS)
    with pytest.raises(gl.GraphLensError, match=r"saved by TVM 0\.27, and this environment has TVM 0\.9"):
        gl.load(DATA / "relax/imported/module.json").run(python=needs.environment("tvm-0.9"))
