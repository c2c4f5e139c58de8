"""What holds for every model of every format."""

import shutil

import numpy as np
import pytest

import graphlens as gl
from samples import MODELS, case_id, slot_keys

pytestmark = pytest.mark.parametrize("path", MODELS, ids=case_id)


def wiring(model):
    return model.edges[["node", "slot", "consumer", "input_slot"]].fillna(-1).values.tolist()


def test_the_content_alone_tells_the_format(path, tmp_path):
    anonymous = (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / "modèle sans nom")
    assert gl.load(anonymous).format == case_id(path).split("/")[0]


def test_the_tables_agree_with_each_other(path):
    model = gl.load(path)
    tensors, nodes, edges = model.tensors, model.nodes, model.edges
    assert tensors.index.is_unique and list(nodes.index) == list(range(len(nodes)))
    assert set(nodes.kind) <= {"input", "constant", "op"} and set(nodes.graph) <= set(model.graphs.index)
    for key, row in tensors.iterrows():
        assert (
            model.tensor(key)
            == model.tensor((row.node, row.slot))
            == model.tensor(f"{row.node_name}#{row.node}:{row.slot}")
        )
        assert set(row.consumers) == set(edges.consumer[edges.key == key])
        assert list(row.output_positions) == list(model.outputs.index[model.outputs.key == key])
    assert set(nodes.kind[model.inputs.node]) <= {"input", "constant"}
    assert str(tensors.flat_index.dtype) == str(edges.node.dtype) == str(nodes.file_index.dtype) == "Int64"


def test_constants_have_their_declared_type(path):
    model = gl.load(path)
    for node in model.nodes.query("kind == 'constant'").index:
        tensor = model.tensor((node, 0))
        value = model.constant(tensor)
        assert isinstance(value, np.ndarray) and (value.dtype.name, value.shape) == (tensor.dtype, tensor.shape)


def test_tensors_can_be_drawn_and_explored(path):
    model = gl.load(path)
    explorer, keys = gl.explore(model), list(model.tensors.index)
    assert slot_keys(model.draw()) <= set(keys)
    for key in {keys[0], keys[len(keys) // 2], keys[-1]}:
        explorer.select(key)
        assert explorer.selection.key == key and key in slot_keys(explorer._canvas.picture.diagram)


@pytest.mark.parametrize("target", [None, "file-name"])
def test_a_repair_leaves_only_what_it_lists_and_a_second_changes_nothing(path, target):
    model = gl.load(path)
    try:
        repair = model.fix(target)
    except gl.GraphLensError as error:
        assert path.is_dir() and "SavedModel" in str(error)
        return
    left = repair.model.check(target).query("severity != 'note'")
    assert set(left.rule) == set(repair.unresolved.rule)
    assert repair.model.fix(target).changes.empty


def test_a_renamed_model_is_saved_with_the_same_wiring_and_weights(path, tmp_path):
    model = gl.load(path)
    if path.is_dir() or len(model.check().query("severity == 'error'")):
        return
    first = model.tensor((model.inputs.node[0], model.inputs.slot[0]))
    model.rename({first: "renamed"}).save(tmp_path / path.name)
    saved = gl.load(tmp_path / path.name)
    assert saved.input_index("renamed") == 0 and wiring(saved) == wiring(model)
    assert list(saved.nodes.kind) == list(model.nodes.kind)
    for node in model.nodes.query("kind == 'constant'").index:
        np.testing.assert_array_equal(saved.constant((node, 0)), model.constant((node, 0)))
