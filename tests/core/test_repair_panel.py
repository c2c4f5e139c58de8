"""Repairs and renames by clicks, checked without a browser."""

import numpy as np
import pytest

import graphlens as gl
from components import click, code_of, evaluate, part
from samples import floats, onnx_fixture, parse, run_directly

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
    [("(", "a", "not a regular"), ("key", "{1}", "no group"), ("z", "a", "changes no"), ("", "a", "is taken")],
)
def test_a_bad_pattern_says_why(find, replacement, said):
    explorer = gl.explore(parse(CACHE))
    click(panel := part(explorer, "repair"), f"type find={find}", f"type replacement={replacement}", "pattern")
    assert said in panel.html and "Apply" not in panel.html


def test_the_preview_says_which_of_two_tensors_with_one_name_is_renamed():
    click(panel := part(gl.explore(gl.example("renamed_on_load")), "repair"), "preview")
    assert "at head/Split:2" in panel.html and "head/Sigmoid:0" not in panel.html
