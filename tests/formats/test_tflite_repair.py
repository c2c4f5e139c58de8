import struct

import numpy as np
import pytest
from circle_schema import circle

import graphlens as gl
from flat import TFLITE_CASES, build, by_index, litert, make, packed, saved, tensor, tflite, unpacked
from samples import case_id, floats, same, truth


def problems(model, target=None):
    return model.check(target).query("severity != 'note'")


@pytest.mark.parametrize("case", TFLITE_CASES, ids=case_id)
def test_only_the_planted_faults_are_found_and_each_once(case):
    planted = [["duplicate_name", "in"], ["duplicate_name", "out"], ["empty_name", ""]]
    for target in None, "luci":
        found = problems(gl.load(case), target)[["rule", "name"]].values.tolist()
        assert found == (planted if case.name == "duplicate_empty_names" else [])


def test_the_note_tells_position_name_slot_and_key_apart():
    (message,) = gl.load(tflite("split7")).check().message
    assert "Output 0 is named 'PartitionedCall:4', is slot 4 of SPLIT and has the key 'output_4'" in message
    assert gl.load(tflite("split7")).fix().changes.empty
    assert gl.load(tflite("two_signatures")).check().empty and gl.load(tflite("same_tensor_twice")).check().empty


@pytest.mark.parametrize("target", [None, "nnc-acl"])
@pytest.mark.parametrize("case", TFLITE_CASES, ids=case_id)
def test_in_litert_each_repaired_name_finds_its_tensor_with_the_same_value(case, target, tmp_path):
    model, values = gl.load(case), np.load(case / "values.npz")
    repair = model.fix(target, also=["signature_order"])
    assert repair.model.check(target).empty
    interpreter = litert(saved(repair, tmp_path))
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], values[f"s0_t{details['index']}"])
    interpreter.invoke()
    indices = {details["name"]: details["index"] for details in interpreter.get_tensor_details()}
    renamed = repair.changes[repair.changes.action.str.startswith("rename")]
    new_names = dict(zip(renamed.key, renamed.new, strict=True))
    for index, key in by_index(model).items():
        assert indices[new_names.get(key, model.tensor(key).name)] == index
    for details in interpreter.get_output_details():
        np.testing.assert_allclose(
            interpreter.get_tensor(details["index"]), values[f"s0_t{details['index']}"], 1e-5, 1e-6
        )
    for signature in truth(case)["signatures"].values():
        if signature["subgraph"] == 0:
            for side, ports in (
                ("inputs", interpreter.get_input_details()),
                ("outputs", interpreter.get_output_details()),
            ):
                assert [details["index"] for details in ports] == list(signature[side].values())


@pytest.mark.parametrize("name", ["split7", "duplicate_empty_names"])
def test_inputs_and_outputs_are_named_after_the_signature(name, tmp_path):
    interpreter = litert(saved(gl.load(tflite(name)).fix(also=["signature_order"]), tmp_path))
    keys = truth(tflite(name).parent)["signature_list"]["serving_default"]
    assert [details["name"] for details in interpreter.get_input_details()] == keys["inputs"]
    assert [details["name"] for details in interpreter.get_output_details()] == keys["outputs"]


def test_a_repeated_key_goes_by_the_signatures_order_and_keeps_its_meaning(tmp_path):
    edited = unpacked(tflite("edit_base"))
    first, _, last = edited.signatureDefs[0].outputs
    first.name = last.name
    model, data = gl.load(packed(edited)), packed(edited)
    winner = litert(data).get_signature_runner().get_output_details()["r"]["index"]
    answer = model.lookup("r", "litert")
    assert (answer.tensor.flat_index, [hidden.flat_index for hidden in answer.shadowed]) == (
        winner,
        [first.tensorIndex],
    )
    assert list(problems(model).rule) == ["duplicate_signature_key"]
    with pytest.raises(gl.AmbiguousName):
        model.tensor("r")
    interpreter = litert(saved(model.fix(also=["signature_order"]), tmp_path))
    outputs = {
        key: (d["index"], d["name"]) for key, d in interpreter.get_signature_runner().get_output_details().items()
    }
    assert (outputs["r"], outputs["r_1"]) == ((winner, "r"), (first.tensorIndex, "r_1"))


def test_signatures_that_share_a_name(tmp_path):
    edited = unpacked(tflite("two_signatures"))
    edited.signatureDefs[1].signatureKey = "decode"
    with pytest.raises(gl.GraphLensError, match="2 signatures"):
        gl.load(packed(edited), signature="decode")
    signatures = litert(saved(gl.load(packed(edited)).fix(), tmp_path)).get_signature_list()
    assert {name: keys["outputs"] for name, keys in signatures.items()} == {
        "decode": ["logits", "norm"],
        "decode_1": ["code"],
    }


def test_a_name_that_is_not_utf8(tmp_path):
    model = gl.load(build([tensor("x"), tensor(b"y\xff")], [("NEG", [0], [1])], [0], [1]))
    assert list(model.check().rule) == ["undecodable_name"]
    assert litert(saved(model.fix(), tmp_path)).get_output_details()[0]["name"].startswith("y")


def test_a_tensor_that_gets_its_first_name_keeps_its_other_fields(tmp_path):
    edited = unpacked(tflite("int8_conv"))
    for record in edited.subgraphs[0].tensors:
        record.name = None
    saved(gl.load(packed(edited)).fix(), tmp_path)
    again = unpacked(tmp_path / "saved")
    assert len({record.name for record in again.subgraphs[0].tensors}) == 14
    for record in again.subgraphs[0].tensors:
        record.name = None
    assert packed(again) == packed(edited)


def test_an_unknown_field_is_kept_or_the_edit_is_refused(tmp_path, monkeypatch):
    def end(builder):
        builder.PrependUOffsetTRelativeSlot(15, future, 0)
        return builder.EndObject()

    def start(builder):
        nonlocal future
        future = builder.CreateString("from the future")
        builder.StartObject(16)

    future = None
    monkeypatch.setattr(circle.Tensor, "TensorStart", start)
    monkeypatch.setattr(circle.Tensor, "TensorEnd", end)
    model = gl.load(build([tensor("x"), tensor(None)], [("NEG", [0], [1])], [0], [1]))
    stored = circle.Model.Model.GetRootAs(saved(model.rename({"x": "longer"}), tmp_path)).Subgraphs(0).Tensors(0)
    assert (stored.Name(), stored._tab.String(stored._tab.Pos + stored._tab.Offset(34))) == (
        b"longer",
        b"from the future",
    )
    with pytest.raises(gl.GraphLensError, match="would lose a field"):
        model.fix()


def test_outside_weights_stay_outside_and_aligned(tmp_path):
    saved(gl.load(tflite("buffer_offset")).fix(also=["signature_order"]), tmp_path)
    pairs = zip(unpacked(tflite("buffer_offset")).buffers, unpacked(tmp_path / "saved").buffers, strict=True)
    shifts = {new.offset - old.offset for old, new in pairs if old.offset > 1 and new.data is None}
    assert len(shifts) == 1 and shifts.pop() % 64 == 0


def test_two_tensors_that_share_one_table_get_a_name_each(tmp_path):
    data = bytearray(build([tensor("same"), tensor("other")], [("NEG", [0], [1])], [0], [1]))
    graph = circle.Model.Model.GetRootAs(data).Subgraphs(0)
    second = graph._tab.Vector(graph._tab.Offset(4)) + 4
    struct.pack_into("<I", data, second, graph.Tensors(0)._tab.Pos - second)
    interpreter = litert(saved(gl.load(data).fix(), tmp_path))
    interpreter.set_tensor(0, floats(1, 2, 3))
    interpreter.invoke()
    assert [details["name"] for details in interpreter.get_tensor_details()] == ["same", "same_1"]
    same(interpreter.get_tensor(1), floats(-1, -2, -3))


def test_a_missing_tensor_is_an_error_and_operators_take_no_name():
    model = gl.load(build([tensor("x"), tensor("y")], [("ADD", [0, 7], [1], make("AddOptions"))], [0], [1]))
    assert list(model.check().rule) == ["missing_tensor"] and model.lookup("y", "litert").index is None
    with pytest.raises(gl.GraphLensError, match="operators have no names"):
        model.rename(nodes={1: "add"})
