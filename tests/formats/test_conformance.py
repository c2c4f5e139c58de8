"""What holds for every model of every format."""

import shutil

import numpy as np
import pytest

import graphlens as gl
import needs
import symbols
from components import part
from graphlens.api.facade import unwrap
from graphlens.execution.pool import WorkerPool
from samples import MODELS, case_id, slot_keys

every_model = pytest.mark.parametrize("path", MODELS, ids=case_id)
ENVIRONMENTS = {"circle": "tico", "mxnet": "mxnet", "tensorflow": "tensorflow", "relax": "tvm-relax"}
WITHOUT_AN_OUTPUT = {
    "circle/repacked_while_if/model.circle",  # TICO runs no control flow.
    "onnx/dangling_reference_a.onnx",  # These four read a name that has no meaning, or two.
    "onnx/dup_output_name_c.onnx",
    "onnx/dup_initializer_c.onnx",
    "onnx/non_ssa_e.onnx",
    "tensorflow/frozen_v1_control_flow/model.pb",  # Unread tensors count as outputs, and some lie inside a loop.
}


@pytest.fixture(scope="module")
def workers():
    """Shared by all the models, so that each runtime is imported once."""
    return WorkerPool()


def settled(model):
    """The model without errors, taking the first candidate wherever a repair has to ask."""
    if model.check().query("severity == 'error'").empty:
        return model
    return model.fix(
        choices={id: row.candidates[0] for id, row in model.fix().unresolved.iterrows() if row.candidates}
    ).model


def is_read_only(path):
    return path.is_dir() or case_id(path).startswith(("pytorch/", "relax/"))


def wiring(model):
    return model.edges[["node", "slot", "consumer", "input_slot"]].fillna(-1).values.tolist()


@every_model
def test_the_content_alone_tells_the_format(path, tmp_path):
    anonymous = (shutil.copytree if path.is_dir() else shutil.copy)(path, tmp_path / "modèle sans nom")
    assert gl.load(anonymous).format == case_id(path).split("/")[0]


@every_model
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


@every_model
def test_constants_have_their_declared_type(path):
    model = gl.load(path)
    for node in model.nodes.query("kind == 'constant'").index:
        tensor = model.tensor((node, 0))
        value = model.constant(tensor)
        assert isinstance(value, np.ndarray) and (value.dtype.name, value.shape) == (tensor.dtype, tensor.shape)


@every_model
def test_tensors_can_be_drawn_and_explored(path):
    model = gl.load(path)
    explorer, keys = gl.explore(model), list(model.tensors.index)
    assert slot_keys(model.draw()) <= set(keys)
    for key in {keys[0], keys[len(keys) // 2], keys[-1]}:
        explorer.select(key)
        assert explorer.selection.key == key and key in slot_keys(part(explorer, "canvas").picture.diagram)


@every_model
@pytest.mark.parametrize("target", [None, "file-name"])
def test_a_repair_leaves_only_what_it_lists_and_a_second_changes_nothing(path, target):
    model = gl.load(path)
    try:
        repair = model.fix(target)
    except gl.GraphLensError as error:
        assert ("SavedModel" if path.is_dir() else "does not edit") in str(error) and is_read_only(path)
        return
    left = repair.model.check(target).query("severity != 'note'")
    assert set(left.rule) == set(repair.unresolved.rule)
    assert repair.model.fix(target).changes.empty


@every_model
def test_a_renamed_model_is_saved_with_the_same_wiring_and_weights(path, tmp_path):
    model = gl.load(path)
    if is_read_only(path):
        with pytest.raises(gl.GraphLensError, match=r"SavedModel|does not edit"):
            model.rename({(0, 0): "renamed"})
        return
    model = settled(model)
    first = model.tensor((model.inputs.node[0], model.inputs.slot[0]))
    model.rename({first: "renamed"}).save(tmp_path / path.name)
    saved = gl.load(tmp_path / path.name)
    assert saved.input_index("renamed") == 0 and wiring(saved) == wiring(model)
    assert list(saved.nodes.kind) == list(model.nodes.kind)
    for node in model.nodes.query("kind == 'constant'").index:
        np.testing.assert_array_equal(saved.constant((node, 0)), model.constant((node, 0)))


@every_model
def test_a_run_gives_each_tensor_a_value_of_its_type_or_a_reason(path, workers):
    model = gl.load(path)
    unwrap(model).workers = workers
    if model.format == "tvm":  # A library is native code, so no fixture has one. test_tvm_live.py compiles its own.
        with pytest.raises(gl.GraphLensError, match="compiled library"):
            model.run()
        return
    if path.parent.name == "v0.26" and model.format == "relax":
        with pytest.raises(gl.GraphLensError, match="this environment has TVM"):
            model.run(python=needs.environment("tvm-relax"))
        return
    if model.format == "pytorch":
        needs.package("torch")
    python = needs.environment(ENVIRONMENTS[model.format]) if model.format in ENVIRONMENTS else None
    run = model.run(symbols.feeds(path.parent.name, model) if model.format == "mxnet" else None, python=python)
    assert all(key and key in run for key in model.outputs.key) != (case_id(path) in WITHOUT_AN_OUTPUT)
    for key, dtype in model.tensors["dtype"].items():
        if key not in run:
            with pytest.raises(gl.ValueUnavailable, match=r"has no value: \S+ \S+"):
                run[key]
        elif dtype:
            assert all(value.dtype.name == dtype for value in run.occurrences(key) if isinstance(value, np.ndarray)), (
                key
            )
