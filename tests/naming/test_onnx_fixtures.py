"""Each recorded ONNX case against what onnx's checker and onnxruntime say."""

import itertools

import numpy as np
import onnx
import pytest

import graphlens as gl
from needs import hub_model
from samples import ONNX_TRUTH, onnx_fixture, parse, recorded, run_directly

NEEDS_TARGET = {"sanitised_clash": "c-identifier", "case_fold_clash": "file-name"}
NEEDS_RUN = {"stale_value_info_c", "dim_param_clash_a"}


def cases(**wanted):
    return [name for name, case in ONNX_TRUTH.items() if all(case[key] in values for key, values in wanted.items())]


def outputs_after_saving(repair, name, folder):
    repair.save(folder / "fixed.onnx", overwrite=True)
    if name != "ok_unsorted_nodes":
        onnx.checker.check_model(folder / "fixed.onnx", full_check=True)
    return run_directly(folder / "fixed.onnx", recorded(name, "in"), optimise=True)


def equal(actual, expected):
    return len(actual) == len(expected) and all(np.allclose(a, e) for a, e in zip(actual, expected, strict=True))


@pytest.mark.parametrize("name", cases(role=["fault"]))
def test_a_fault_is_one_error(name):
    case, findings = ONNX_TRUTH[name], gl.load(onnx_fixture(name)).check()
    assert findings[["rule", "severity", "name"]].values.tolist() == [[case["kind"], "error", case["names"][0]]]


@pytest.mark.parametrize("name", [name for name in cases(role=["hazard"]) if name != "output_order_a"])
def test_a_hazard_is_one_warning_or_note(name):
    case, model = ONNX_TRUTH[name], gl.load(onnx_fixture(name))
    run = model.run(recorded(name, "in")) if name in NEEDS_RUN else None
    findings = model.check(NEEDS_TARGET.get(case["kind"]), run=run)
    assert list(findings.rule) == [case["kind"]]
    harmless = case["onnxruntime"]["verdict"] == "correct" and case["kind"] not in NEEDS_TARGET
    assert findings.severity[0] == ("note" if harmless else "warning")
    assert findings.name[0] in case["names"]


@pytest.mark.parametrize("name", cases(role=["lookalike"]))
def test_a_lookalike_is_left_alone(name):
    model = gl.load(onnx_fixture(name))
    assert set(model.check().severity) <= {"note"}
    assert model.fix().changes.empty


def test_tensors_that_shadow_a_name_are_each_placed_in_their_own_graph():
    def loop(name):
        body = f"{name} (int64 i, bool c, float x) => (bool d, float y) {{ d = Identity(c) y = Neg(x) }}"
        return f'{name}_out = Loop<body = {body}>(n, "", x)'

    model = gl.load(parse(f"g (int64 n, float x) => (float one_out, float two_out) {{ {loop('one')} {loop('two')} }}"))
    (finding,) = model.check().query("rule == 'shadow_input'").itertuples()
    for key, name in zip(finding.keys[1:], ("one", "two"), strict=True):
        assert f"{key!r} in body {name!r} (graph {model.tensors.graph[key]})" in finding.message


@pytest.mark.parametrize("name", ["minilm", "minilm_q", "piper"])
def test_real_models_are_healthy(name):
    assert set(gl.load(hub_model(name)).check().severity) <= {"note"}


@pytest.mark.parametrize("name", [name for name in cases(meaning=["clear", "inferable"]) if name != "output_order_a"])
def test_a_repair_gives_the_recorded_outputs(name, tmp_path):
    model, target = gl.load(onnx_fixture(name)), NEEDS_TARGET.get(ONNX_TRUTH[name]["kind"])
    repair = model.fix(target, run=model.run(recorded(name, "in")) if name in NEEDS_RUN else None)
    if name == "dangling_reference_a":
        assert list(repair.unresolved.candidates) == [("y",)]
        repair = model.fix(choices={"output 0": "y"})
    assert repair.unresolved.empty
    assert equal(outputs_after_saving(repair, name, tmp_path), recorded(name, "out"))
    again = gl.load(tmp_path / "fixed.onnx")
    assert set(again.check(target).severity) <= {"note"} and again.fix(target).changes.empty
    listed = repair.changes.query("action == 'rename output'")
    for old, new in zip(model.outputs.name, again.outputs.name, strict=True):
        assert old == new or (old, new) in zip(listed.old, listed.new, strict=True)
    assert list(dict.fromkeys(model.inputs.name)) == list(again.inputs.name)


@pytest.mark.parametrize("name", cases(meaning=["ambiguous"]))
def test_an_ambiguous_file_is_never_guessed_and_choices_reach_each_reading(name, tmp_path):
    model = gl.load(onnx_fixture(name))
    repair = model.fix()
    assert repair.changes.empty and [len(options) for options in repair.unresolved.candidates] == [2, 2]
    with pytest.raises(gl.GraphLensError, match="unresolved"):
        repair.save(tmp_path / "never.onnx")
    assert not list(tmp_path.iterdir())
    results = [
        outputs_after_saving(model.fix(choices=dict(zip(repair.unresolved.index, picks, strict=True))), name, tmp_path)
        for picks in itertools.product(*repair.unresolved.candidates)
    ]
    readings = list(filter(None, (recorded(name, f"alt{i}_out") for i in range(4))))
    assert len(readings) > 1 and all(any(equal(result, reading) for result in results) for reading in readings)


@pytest.mark.parametrize("name", ONNX_TRUTH)
def test_a_lookup_raises_exactly_where_onnxruntime_refuses_the_file(name):
    model = gl.load(onnx_fixture(name))
    answer = model.lookup(model.outputs.name[0], "onnxruntime")
    assert answer.index == (None if ONNX_TRUTH[name]["onnxruntime"]["verdict"] == "rejects" else 0)


@pytest.mark.parametrize(
    ("name", "tool"),
    [
        (name, tool)
        for name in cases(role=["fault"])
        for tool in ("checker", "onnxruntime")
        if "message" in ONNX_TRUTH[name][tool] and not name.startswith(("empty", "dangling"))
    ],
)
def test_the_name_in_an_error_message_is_found(name, tool):
    from graphlens.graph.messages import names_in

    model, wanted = gl.load(onnx_fixture(name)), ONNX_TRUTH[name]["names"][0]
    nodes = [
        model._inner.network.nodes[node]
        for node, _ in names_in(ONNX_TRUTH[name][tool]["message"], model._inner.network)
    ]
    assert any(
        wanted in (n.name, model.graphs.name[n.graph], *(slot.name for slot in n.outputs.values())) for n in nodes
    )
