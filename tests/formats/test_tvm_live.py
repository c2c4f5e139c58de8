"""Models from the real compiler, in the real graph executor, before and after 0.10."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import graphlens as gl
import needs
from samples import ROOT, same

X = np.arange(28, dtype=np.float32).reshape(7, 4)
WEIGHT = np.float32([2, 3, 5, 7])
OUTPUTS = {
    "seven_reshape_nop": list(X.reshape(7, 2, 2)),
    "seven_slots": np.split(X, 7),
    "split_reordered": [X[3:], X[:1], X[1:3]],
    "duplicate_inputs": [X - X * X],
    "weighted": [X * WEIGHT],
}


def drive(python, command, folder):
    done = subprocess.run(
        [python, ROOT / "tests/support/drive_tvm.py", command, folder], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.fixture(scope="module", params=["tvm-0.9", "tvm-0.16"])
def python(request):
    return needs.environment(request.param)


@pytest.fixture(scope="module")
def built(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    drive(python, "build", folder)
    return folder


def test_shared_storage_corrupts_no_intermediate(built, python):
    storage = json.loads((built / "chain.json").read_text())["attrs"]["storage_id"][1]
    model = gl.load(built / "chain.json")
    assert len(set(storage)) < len(storage) - 1 and "__nop" in set(model.nodes.op)
    run, root = model.run([X], python=python), np.sqrt(X).reshape(4, 7)
    expected = [X, -X, X, np.sqrt(X), root, -root, np.exp(-root)]
    for node, value in enumerate(expected):
        np.testing.assert_allclose(run[node, 0], value, rtol=1e-5, strict=True)
    flags, total = (run[key] for key in model.outputs.key)
    same(flags, np.exp(-root) > 0.1)
    np.testing.assert_allclose(total, np.array(np.exp(-root).sum()), rtol=1e-5, strict=True)


def test_only_keeps_one_of_seven_outputs_that_share_a_name(built, python):
    run = gl.load(built / "seven_reshape_nop.json").run({"x": X}, python=python, only="reshape_nop:3")
    same(run["reshape_nop:3"], X[3].reshape(2, 2))
    with pytest.raises(gl.ValueUnavailable, match="only="):
        run["reshape_nop:4"]


def test_inputs_that_share_a_name_are_fed_apart(built, python):
    model = gl.load(built / "duplicate_inputs.json")
    same(model.run([X, X * X], python=python)[model.outputs.key[0]], X - X * X)
    with pytest.raises(gl.AmbiguousName):
        model.run({"x": X}, python=python)


def test_a_tvmc_archive_runs_with_a_weight_overridden(built, python):
    model = gl.load(built / "tvmc.tar")
    same(model.constant("p0"), WEIGHT)
    same(model.run({"x": X, "p0": -WEIGHT}, python=python)[model.outputs.key[0]], X * -WEIGHT)


def test_a_library_that_embeds_its_graph_runs(built, python, tmp_path):
    for name, suffix in [("weighted", ".json"), ("weighted", ".params"), ("factory", ".so")]:
        shutil.copy(built / f"{name}{suffix}", tmp_path / f"mod{suffix}")
    model = gl.load(tmp_path)
    same(model.run([X], python=python)[model.outputs.key[0]], X * WEIGHT)


def test_a_build_result_loads_and_runs(built, python, monkeypatch):
    """TVM cannot share a process with graphlens, so this replays what `exported` took from a real result."""
    module, name = json.loads((built / "class.json").read_text())
    methods = {
        "__module__": module,
        "get_graph_json": lambda _: (built / "weighted.json").read_text(),
        "get_params": lambda _: (built / "weighted.params").read_bytes(),
        "get_lib": lambda _: SimpleNamespace(export_library=lambda path: shutil.copy(built / "weighted.so", path)),
    }
    monkeypatch.setitem(sys.modules, "tvm", SimpleNamespace(runtime=SimpleNamespace(save_param_dict=bytearray)))
    model = gl.load(type(name, (), methods)())
    same(model.run([X], python=python)[model.outputs.key[0]], X * WEIGHT)


def test_repaired_models_give_the_same_outputs_under_their_new_names(built, python, tmp_path):
    repaired = {}
    for name in OUTPUTS:
        model = gl.load(built / f"{name}.json")
        repair = model.rename({"p0": "échelle"}) if name == "weighted" else model.fix()
        assert len(repair.changes) and repair.unresolved.empty
        repair.save(tmp_path / f"{name}.tar")
        repaired[name] = repair.model
        names = repair.model.inputs.query("not has_default").name
        np.savez(tmp_path / f"{name}.in.npz", **dict(zip(names, [X, X * X], strict=False)))
    (original := gl.load(built / "seven_reshape_nop.json")).save(tmp_path / "original.tar")
    np.savez(tmp_path / "original.in.npz", x=X)
    drive(python, "run", tmp_path)
    for name, model in repaired.items():
        found = np.load(tmp_path / f"{name}.out.npz")
        for position, expected in enumerate(OUTPUTS[name]):
            same(found[str(position)], expected)
            if "0.16" in python:
                same(found[model.nodes.name[model.outputs.node[position]]], expected)
    if "0.16" in python:  # What the repair says of the shared name is what TVM does.
        seven = OUTPUTS["seven_reshape_nop"]
        same(np.load(tmp_path / "original.out.npz")["reshape_nop"], seven[6])
        same(np.load(tmp_path / "seven_reshape_nop.out.npz")["reshape_nop"], seven[0])
        assert "gave output 6 in tvm-0.9 and tvm-0.12, and now gives output 0" in repr(original.fix())
    for name in ("split_reordered", "weighted"):
        run = repaired[name].run([X], python=python)
        for key, expected in zip(repaired[name].outputs.key, OUTPUTS[name], strict=True):
            same(run[key], expected)


def test_a_missing_runtime_gets_its_install_command(built):
    with pytest.raises(gl.GraphLensError, match="uv pip install --python tvm-env hhb-tvm"):
        gl.load(built / "weighted.json").run(python=needs.environment("mxnet"))
