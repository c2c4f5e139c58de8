"""Original and repaired models in the real MXNet."""

import json
import subprocess
from itertools import accumulate

import numpy as np
import pytest

import graphlens as gl
import needs
from samples import ROOT, floats, same
from symbols import CASES, MXNET, arrays, feeds, load, node, symbol, variable


@pytest.fixture(scope="module")
def python():
    return needs.environment("mxnet")


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)


@pytest.fixture(scope="module")
def runs(python):
    """Each case's run, and its first node there. MXNet is slow to start, so most stand side by side in one symbol."""
    found = {}
    for case in ("gluon_convnet", "legacy_downgraded"):
        model = load(case)
        found[case] = model.run(feeds(case, model), python=python), 0
    nodes, counts, inputs, starts = [], [], {}, {}
    for case in sorted(set(CASES) - set(found)):
        graph = json.loads((MXNET / case / "model-symbol.json").read_text())
        start = starts[case] = len(nodes)
        nodes += [{**n, "inputs": [[start + at, *rest] for at, *rest in n["inputs"]]} for n in graph["nodes"]]
        counts += np.diff(graph["node_row_ptr"]).tolist()
        inputs |= {(start + at, 0): array for (at, _), array in arrays(case, "inputs").items()}
    joined = {**symbol(nodes), "node_row_ptr": [0, *accumulate(counts)], "attrs": graph["attrs"]}
    run = gl.load(joined).run(inputs, python=python)
    return found | {case: (run, start) for case, start in starts.items()}


@pytest.mark.parametrize("case", CASES)
def test_every_visible_slot_has_the_recorded_value_and_no_other_has_any(case, runs):
    model, internals, (run, start) = load(case), arrays(case, "internals"), runs[case]
    for number, slot in model.tensors.query("graph == 0")[["node", "slot"]].values:
        if (number, slot) in internals:
            close(run[start + number, slot], internals[number, slot])
        else:
            with pytest.raises(gl.ValueUnavailable, match="hides this slot"):
                run[start + number, slot]
    for position, expected in arrays(case, "outputs").items():
        close(run[start + model.outputs.node[position], model.outputs.slot[position]], expected)


@pytest.mark.parametrize("name", ["_plus0_output", "conv_output"])
def test_loops_and_fused_operators_show_nothing_inside(name, runs):
    with pytest.raises(gl.ValueUnavailable, match="as one step"):
        runs["foreach"][0][name]


def test_values_inside_nested_partitions_before_and_after_a_repair(python):
    inner = symbol([variable("a"), variable("a"), variable("a"), node("add_n", "f", 0, 1, 2, num_args=3)], 3, 3)
    nested = node("_CachedOp", "f", 0, 1, 0, subgraphs=[inner])
    outer = symbol([variable("a"), variable("b"), nested, node("negative", "g", (2, 1))], (2, 0), (2, 1), 3)
    nodes = [variable("x"), node("square", "f", 0), node("_CachedOp", "p", 0, 1, subgraphs=[outer])]
    model, x = gl.load(symbol(nodes, (2, 2), (2, 1), (2, 0))), floats(1, 2, 3)
    total = 2 * x + x * x
    run = model.run([x], python=python)
    for key, expected in zip(model.tensors.query("graph == 2").index, [x, x * x, x, total], strict=True):
        same(run[key], expected)
    repair = model.fix()
    fixed, run = repair.model, repair.model.run([x], python=python)
    assert repair.unresolved.empty and len(fixed.tensors.query("graph == 2")) == 3
    for key, expected in zip(fixed.outputs.key, [-total, total, total], strict=True):
        same(run[key], expected)


def test_a_failing_node_costs_only_what_depends_on_it(python):
    """MXNet itself would run this Reshape, and read past the end of its input."""
    nodes = [variable("x"), node("negative", "good", 0), node("Reshape", "bad", 1, shape=(5,)), node("exp", "next", 2)]
    run = gl.load(symbol([*nodes, node("NoSuchOperator", "odd", 0)], 3, 4)).run([floats(1, 2)], python=python)
    same(run["good"], floats(-1, -2))
    assert set(run.failures.name) == {"bad", "odd"}
    with pytest.raises(gl.ValueUnavailable, match=r"Reshape 'bad' \(node 2\) failed"):
        run["next"]


def test_slots_that_inference_never_writes_have_no_value_even_as_outputs(python):
    nodes = [variable("x", __shape__=(2, 3)), node("Dropout", "d", 0), node("LeakyReLU", "r", 1, act_type="rrelu")]
    run = gl.load(symbol(nodes, (1, 1), (2, 0), (2, 1))).run(python=python)
    same(run["r_output"], run["x"])
    assert "d_mask" not in run and "r_mask" not in run


def test_only_and_an_overridden_weight(python):
    x, weight = floats([1, 2, 3]), np.eye(3, dtype=np.float32)[::-1]
    model = load("gluon_reused_block")
    run = model.run({"data": x, "shared_weight": weight, "shared_bias": x[0]}, python=python, only=(3, 0))
    same(run[3, 0], floats([4, 4, 4]))
    assert (5, 0) not in run


def test_only_changes_no_value(python):
    """MXNet's LayerNorm computes nothing if its first output is unread, and random nodes share their generators."""
    nodes = [variable("x"), variable("gamma"), variable("beta")]
    nodes += [node("LayerNorm", name, 0, 1, 2, output_mean_var=True) for name in ("ln", "inner")]
    nodes += [node("negative", "minus_mean", (4, 1))]
    nodes += [node(op, f"r{at}", shape=(3,)) for at, op in enumerate(["_random_uniform", "_random_normal"] * 2)]
    model, inputs = gl.load(symbol(nodes, 3, 5, 6, 7, 8, 9)), [floats([1, 3], [5, 9]), floats(1, 1), floats(0, 0)]
    whole, part = (model.run(inputs, python=python, only=only) for only in (None, ["ln_mean", "minus_mean", "r3"]))
    same(part["ln_mean"], floats([2], [7]))
    same(part["minus_mean"], floats([-2], [-7]))
    same(part["r3"], whole["r3"])
    assert "r0" not in part and "ln_output" not in part


def test_sparse_weights_and_numpy_mode(python):
    expected = np.load(MXNET / "params_formats/expected.npz")
    graph = symbol([variable("csr"), variable("row_sparse"), node("elemwise_add", "sum", 0, 1)])
    run = gl.load(graph, params=MXNET / "params_formats/sparse.params").run(python=python)
    same(run["sum"], 2 * expected["sparse.csr"])
    graph = {**symbol([variable("scalar"), node("_npi_negative", "neg", 0)]), "attrs": {"is_np_shape": ["int", 1]}}
    run = gl.load(graph, params=MXNET / "params_formats/numpy_mode.params").run(python=python)
    same(run["neg"], np.array(-3.5, np.float32))


def test_repaired_models_run_directly_and_each_name_finds_its_tensor(python, tmp_path):
    broken = ["derived_name_clash", "duplicate_node_names", "duplicate_variables", "gluon_reused_block"]
    repairs = {case: load(case).fix() for case in [*broken, "same_output_twice", "subgraph_name_clash_before"]}
    for case in ("batchnorm", "legacy_downgraded"):
        repairs[case] = load(case).rename({"bn_gamma": "échelle", "bn_moving_mean": "centre"}, nodes={"bn": "norm"})
    for case, repair in repairs.items():
        repair.save(tmp_path / f"{case}-symbol.json")
        named = {repair.model.tensor(ref).name: array for ref, array in feeds(case, repair.model).items()}
        np.savez(tmp_path / f"{case}.in.npz", **named)
    done = subprocess.run([python, ROOT / "tests/support/drive_mxnet.py", tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    for case, repair in repairs.items():
        found, outputs = np.load(tmp_path / f"{case}.out.npz"), arrays(case, "outputs")
        for position, name in repair.model.outputs.name.items():
            close(found[f"output {name}"], outputs[position])
        for ref, expected in arrays(case, "internals").items():
            close(found[repair.model.tensor(ref).name], expected)
        if case == "subgraph_name_clash_before":
            close(found["deduplicated"], outputs[0])


def test_a_missing_runtime_gets_its_install_command():
    with pytest.raises(gl.GraphLensError, match=r"uv pip install --python mxnet-env mxnet==1\.9\.1 numpy==1\.23\.5"):
        load("split").run([np.zeros((3, 2), np.float32)])
