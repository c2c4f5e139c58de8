"""Repairs and renames by clicks, checked without a browser."""

import numpy as np
import onnx
import pytest

import graphlens as gl
from components import click, code_of, evaluate, part, settled
from needs import openvino_outputs
from samples import DATA, floats, onnx_fixture, parse, run_directly

CACHE = 'g (float[2] x) => (float[2] "present.0.key", float[2] "present.1.key") { "present.0.key" = Neg(x) "present.1.key" = Abs(x) }'


def computed(run):
    return {key: run.occurrences(key) for key in run.tensors.index if key in run}


@pytest.mark.parametrize("name", ["dup_function_a", "dup_input_a", "non_ssa_a", "shadow_node_output_a"])
def test_every_value_that_apply_keeps_is_what_the_repaired_model_computes(name):
    model = gl.load(onnx_fixture(name))
    explorer = gl.explore(model, model.run())
    panel = part(explorer, "repair")
    click(panel, "preview", "apply")
    inputs = {key: explorer.run[key] for key in explorer.model.inputs.key if key in explorer.run}
    kept, fresh = computed(explorer.run), computed(explorer.model.run(inputs))
    assert explorer.model is not model and kept
    np.testing.assert_equal(kept, {key: fresh[key] for key in kept})


def test_apply_keeps_the_selection_and_drops_only_values_that_depend_on_a_choice(tmp_path):
    model, x = gl.example("broken"), floats(-3, -1, 1, 2)
    explorer = gl.explore(model, model.run([x]))
    explorer.select("squash:0")
    node = explorer.selection.node
    click(panel := part(explorer, "repair"), "preview", "choose 0=0", "apply")
    assert explorer.selection.node == node - 1  # An equal copy of the bias before it is gone.
    np.testing.assert_allclose(explorer.value, np.tanh(x), rtol=1e-6)
    with pytest.raises(gl.ValueUnavailable, match="has not been run since"):
        explorer.run["y"]
    explorer.run.save(tmp_path / "kept.glrun")
    np.testing.assert_equal(computed(explorer.model.read_run(tmp_path / "kept.glrun")), computed(explorer.run))
    click(panel, "undo")
    assert explorer.model is model and explorer.selection.node == node


def test_questions_keep_their_page_until_cancel():
    nodes = " ".join(f"t{n} = Neg(x) t{n} = Abs(x) r{n} = Relu(t{n})" for n in range(10))
    explorer = gl.explore(parse(f"g (float[2] x) => (float[2] r0) {{ {nodes} }}"))
    click(panel := part(explorer, "repair"), "preview", "page 1", "choose 9=0")
    assert "9 to 10 of 10" in panel.html and 'data-value="9=0" aria-pressed="true"' in panel.html
    click(panel, "cancel", "preview")
    assert "1 to 8 of 10" in panel.html


@pytest.mark.parametrize(
    ("find", "replacement", "names"),
    [
        ("", "out_{position}", ["out_0", "out_1"]),
        (r"present\.(\d+)\.", r"kv\{1}_", [r"kv\0_key", r"kv\1_key"]),
        (".*", "out_{position} ", ["out_0", "out_1"]),
        ("$", "_out", ["present.0.key_out", "present.1.key_out"]),
        ("1", "{name}", ["present.0.key", "present.present.1.key.key"]),
    ],
)
def test_a_pattern_renames_the_outputs(tmp_path, find, replacement, names):
    explorer = gl.explore(parse(CACHE))
    click(panel := part(explorer, "repair"), f"type find={find}", f"type replacement={replacement}", "pattern")
    evaluate(f"{code_of(panel)}\nrepair").save(tmp_path / "m.onnx")
    assert [y.tolist() for y in run_directly(tmp_path / "m.onnx", [floats(-1, 2)], names)] == [[1, -2], [1, 2]]


@pytest.mark.parametrize(
    ("find", "replacement", "said"),
    [
        ("(", "a", "not a regular"),
        ("key", "{1}", "no group"),
        ("z", "a", "changes no"),
        ("", "a", "Outputs 0 and 1"),
        ("1", "0", "Outputs 0 and 1"),
        ("present.0.key", "x", "is taken"),
    ],
)
def test_a_bad_pattern_says_why(find, replacement, said):
    explorer = gl.explore(parse(CACHE))
    click(panel := part(explorer, "repair"), f"type find={find}", f"type replacement={replacement}", "pattern")
    assert said in panel.html and "Apply" not in panel.html


def test_the_preview_says_which_of_two_tensors_with_one_name_is_renamed():
    click(panel := part(gl.explore(gl.example("renamed_on_load")), "repair"), "preview")
    assert "at head/Split:2" in panel.html and "head/Sigmoid:0" not in panel.html


def rename(explorer, key, name):
    """Preview a new name, and return the panel."""
    explorer.select(key)
    click(part(explorer, "inspector"), "rename")
    click(panel := part(explorer, "repair"), f"type name={name}", "rename")
    return panel


def test_a_typed_name_is_trimmed():
    click(rename(explorer := gl.explore(parse(CACHE)), "present.0.key", " first "), "apply")
    assert explorer.model.outputs.name[0] == "first"


def test_a_model_runs_and_saves_after_it_replaced_its_own_file(tmp_path):
    proto = parse("g (float[1] x) => (float[n] y) { y = Add(x, w) }")
    w = np.arange(1_100_000, dtype=np.float32)  # So large that it is read from the file on demand.
    proto.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(proto, path := tmp_path / "m.onnx")
    panel = rename(explorer := gl.explore(path), "y", "a_longer_name")
    click(panel, "apply", f"type path={path}", "save", f"replace {path}")
    assert "cannot undo" in panel.html
    click(part(explorer, "toolbar"), "run")
    np.testing.assert_array_equal(settled(explorer).run["a_longer_name"], explorer.run["x"] + w)
    click(panel, f"type path={tmp_path / 'copy.onnx'}", "save")
    click(rename(explorer, "a_longer_name", "z"), "apply", f"type path={path}", "save", f"replace {path}")
    for file, name in [(tmp_path / "copy.onnx", "a_longer_name"), (path, "z")]:
        np.testing.assert_array_equal(run_directly(file, [floats(1)], [name])[0], w + 1)


def test_the_question_before_replacing_an_ir_names_both_files(tmp_path):
    model = gl.example("renamed_on_load")
    model.save(path := tmp_path / "m.xml")
    click(panel := part(gl.explore(path), "repair"), "preview", "apply", f"type path={path}", "save")
    question = panel.html.partition('role="alert"')[2].partition("<button")[0]
    assert "m.xml" in question and "m.bin" in question
    click(panel, f"replace {path}", "save", f"replace {path}")
    image = model.run()["image"]
    np.testing.assert_equal(openvino_outputs(path, [image]), openvino_outputs(model.path / "model.xml", [image]))


def test_an_mxnet_preview_has_the_name_that_is_written_and_saves_as_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes = [{"op": "null", "name": "x", "inputs": []}, {"op": "exp", "name": "fc", "inputs": [[0, 0, 0]]}]
    gl.load({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}).save("net-symbol.json")
    panel = rename(gl.explore("net-symbol.json"), "fc_output", "logits")
    assert "<b>logits</b>" not in panel.html and "logits is written as <b>logits_output</b>" in panel.html
    click(panel, "apply", "save")
    assert list(gl.load("net.fixed-symbol.json").outputs.name) == ["logits_output"]


def test_merging_a_partitions_repeated_inputs_raises_no_doubt_about_that_merge():
    explorer = gl.explore(next((DATA / "mxnet/subgraph_duplicates").glob("*-symbol.json")))
    click(part(explorer, "repair"), "preview", "apply")
    assert explorer.model.check().empty


def test_undo_keeps_a_run_that_was_made_after_the_repair():
    model = gl.example("broken")
    explorer = gl.explore(model, model.run([floats(0, 0, 0, 0)]))
    click(panel := part(explorer, "repair"), "preview", "choose 0=0", "apply")
    click(part(explorer, "inputs"), "generate 0:0", "run")
    x = settled(explorer).run["x"]
    click(panel, "undo")
    assert explorer.model is model and x.all() and "y" not in explorer.run
    np.testing.assert_allclose(explorer.run["squash:0"], np.tanh(x), rtol=1e-6)
    assert "that the repair added or changed" in part(explorer, "notice").html


def test_a_preview_says_that_a_shared_name_will_give_another_output():
    click(panel := part(gl.explore(gl.example("seven_outputs")), "repair"), "preview")
    assert "gave output 6 in tvm-0.9 and tvm-0.12, and now gives output 0" in panel.html
    assert "now gives" not in rename(gl.explore(parse(CACHE)), "present.0.key", "first").html


def test_a_rename_inside_a_diagnosis_says_that_the_causes_go_and_undo_brings_them_back():
    text = "g (float[2] x) => (float[2] y) { y = LeakyRelu<alpha=%s>(x) }"
    explorer = gl.explore(gl.diagnose(parse(text % 0.5), parse(text % 0.9), inputs=[floats(-1, 1)]))
    panel = rename(explorer, "y", "z")
    assert "Causes tab" in panel.html
    click(panel, "apply")
    assert "Undo brings it back" in part(explorer, "notice").html
    click(panel, "undo")
    assert "Causes" in part(explorer, "tabs").html
