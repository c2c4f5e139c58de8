import numpy as np
import pytest

import graphlens as gl
from samples import DATA, onnx_fixture, parse


@pytest.fixture(scope="module")
def seven():
    return gl.load(DATA / "tvm/seven_reshape_nop/v0.9/graph.json")


def test_a_shared_name_raises_with_every_candidate(seven):
    for ask in (seven.tensor, seven.output_index):
        with pytest.raises(gl.AmbiguousName) as caught:
            ask("reshape_nop")
        assert [tensor.node for tensor in caught.value.candidates] == [2, 3, 4, 5, 6, 7, 8]
        assert all(repr(tensor.key) in str(caught.value) for tensor in caught.value.candidates)


def test_an_output_answers_to_its_position(seven):
    assert [seven.output_index(f"reshape_nop:{i}") for i in range(8)] == [0, 1, 2, 3, 4, 5, 6, -1]
    assert seven.tensor("reshape_nop:3") == seven.tensor((5, 0)) == seven.tensor("reshape_nop#5:0")
    assert seven.tensor((np.int64(5), np.int64(0))).output_positions == (3,)


def test_slot_and_position_that_disagree_make_the_name_ambiguous():
    model = gl.load(DATA / "tvm/split_reordered/v0.16/graph.json")
    with pytest.raises(gl.AmbiguousName) as caught:
        model.tensor("tvmgen_default_fused_split:0")
    assert [tensor.slot for tensor in caught.value.candidates] == [0, 2]
    assert list(model.outputs.key) == [f"tvmgen_default_fused_split#1:{slot}" for slot in (2, 0, 1)]


def test_a_name_that_looks_like_a_slot_is_not_trusted():
    model = gl.load(onnx_fixture("slot_like_name_a"))
    with pytest.raises(gl.AmbiguousName):
        model.tensor("split:1")
    assert model.tensor("split:0").name == "lo"
    assert list(model.tensors.index) == ["x", "lo", "hi", "neg:0"]


def test_a_tensor_name_comes_before_a_node_name_and_the_main_graph_before_others():
    assert gl.load(onnx_fixture("ok_node_named_like_value")).tensor("x").node == 0
    model = gl.load(onnx_fixture("ok_outer_defined_later"))
    assert model.tensors.loc[model.tensor("t").key, "graph"] == 0
    assert model.tensors.loc[model.tensor("r").key, "graph"] == 2


def test_a_name_that_imitates_the_exact_form_gets_another_key():
    model = gl.load(parse('g (float[1] x) => (float[1] "a#1:0") { [a] t = Neg(x) [b] "a#1:0" = Abs(t) }'))
    assert model.tensor("a#1:0").name == "t"
    assert list(model.tensors.index) == ["x", "t", "b:0"]


@pytest.mark.parametrize("ref", ["", "nothing", "x#9:0", "y#0:0", "x:00", (0, 1), (-1, 0), (99, 0)])
def test_unknown_names(seven, ref):
    with pytest.raises(gl.UnknownName):
        seven.tensor(ref)


def test_near_names_are_suggested():
    with pytest.raises(gl.UnknownName, match="'scores'"):
        gl.example("attention").tensor("scorse")


def test_a_tensor_of_another_model_is_refused(seven):
    with pytest.raises(gl.UnknownName, match="another model"):
        seven.tensor(gl.example("attention").tensor((5, 0)))


def test_positions(seven):
    assert (seven.input_index("x"), seven.input_index("y"), seven.input_index("")) == (0, -1, -1)
    with pytest.raises(TypeError):
        seven.output_index(3)
    twice = gl.load(DATA / "tvm/same_tensor_twice/v0.9/graph.json")
    assert twice.output_index("tvmgen_default_fused_negative") == 0


def test_find_takes_text_and_not_a_pattern():
    model = gl.example("attention")
    assert list(model.find("SPLIT").index) == ["query", "key", "value"]
    assert model.find(".*").empty
    assert list(model.find(".*").columns) == list(model.tensors.columns)


def test_editing_a_table_leaves_the_model_alone():
    model = gl.example("attention")
    table = model.tensors
    table.loc["query", "name"] = "changed"
    model.nodes.query("op == 'Split'")["attrs"].iloc[0]["axis"] = 9
    model.constant("mlp.bias")[:] = 0
    assert model.tensors.loc["query", "name"] == "query"
    assert model.nodes.query("op == 'Split'")["attrs"].iloc[0] == {"axis": 1, "num_outputs": 3}
    assert model.constant("mlp.bias").any()
