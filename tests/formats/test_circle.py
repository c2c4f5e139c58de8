import numpy as np
import pytest

import graphlens as gl
import needs
from flat import CIRCLE_CASES, build, by_index, make, packed, recorded_inputs, saved, tensor, tflite, unpacked
from samples import DATA, case_id, floats, same, truth


def circle_model(names, operators, inputs, outputs):
    return gl.load(build([tensor(name) for name in names], operators, inputs, outputs, b"CIR0"))


def in_tico(model, inputs):
    return model.run(inputs, python=needs.environment("tico"))


@pytest.mark.parametrize("case", CIRCLE_CASES, ids=case_id)
def test_names_positions_slots_and_constants_agree_with_the_recording(case):
    model, recorded, values = gl.load(case / "model.circle"), truth(case)["from_schema"], np.load(case / "values.npz")
    keys, nodes, edges = by_index(model), model.nodes, model.edges
    assert [model.tensor(keys[index]).name for index in sorted(keys)] == [
        name or "" for name in recorded["tensor_names"]
    ]
    assert list(model.inputs.key) == [keys[index] for index in recorded["inputs"]]
    assert list(model.outputs.key) == [keys[index] for index in recorded["outputs"]]
    for node, operator in zip(nodes.query("graph == 0 and kind == 'op'").index, recorded["operators"], strict=True):
        assert nodes.op[node] == operator["op"]
        assert list(edges.key[edges.consumer == node]) == [keys[index] for index in operator["inputs"] if index >= 0]
        assert list(model.tensors.query("node == @node").flat_index) == operator["outputs"]
    for index, key in keys.items():
        if nodes.kind[model.tensor(key).node] == "constant" and f"s0_t{index}" in values:
            same(model.constant(key), values[f"s0_t{index}"])
    assert model.check().query("severity != 'note'").empty == (case.name != "repacked_duplicate_empty_names")


@pytest.mark.parametrize("case", [case for case in CIRCLE_CASES if "error" not in truth(case)["tico"]], ids=case_id)
def test_a_repaired_model_has_the_originals_values_in_tico(case):
    model, values = gl.load(case), np.load(case / "values.npz")
    repaired = model.fix("nnc-acl", also=["signature_order"]).model
    run = in_tico(repaired, recorded_inputs(repaired, values))
    for index, key in by_index(repaired).items():
        assert repaired.tensor(key).name == key
        np.testing.assert_allclose(run[key], values[f"s0_t{index}"], 1e-5, 1e-6, strict=True)


def test_quantised_values_are_raw_and_within_a_step_of_literts():
    model, values = gl.load(DATA / "circle/repacked_int8_conv"), np.load(DATA / "tflite/int8_conv/values.npz")
    run = in_tico(model, recorded_inputs(model, values))
    assert "simulates" in repr(run)
    for index, key in by_index(model).items():
        np.testing.assert_allclose(run[key], values[f"s0_t{index}"].astype(float), atol=1)
        assert run[key].dtype == values[f"s0_t{index}"].dtype


def test_several_subgraphs_are_unavailable_with_the_reason():
    run = in_tico(gl.load(DATA / "circle/repacked_while_if"), {"n": 2})
    for key in "steps", "y", "while/add_1":
        with pytest.raises(gl.ValueUnavailable, match="several subgraphs"):
            run[key]


def test_an_operator_that_tico_lacks_costs_only_what_depends_on_it():
    operators = [("L2_NORMALIZATION", [0], [1]), ("NEG", [1], [2]), ("NEG", [0], [3])]
    run = in_tico(circle_model(["x", "x", "after", "beside"], operators, [0], [2, 3]), [floats(1, 2, 3)])
    same(run["beside"], floats(-1, -2, -3))
    with pytest.raises(gl.ValueUnavailable, match="TICO cannot run L2_NORMALIZATION"):
        run["after"]


def test_a_negative_code_in_an_old_file_is_not_add():
    edited = unpacked(DATA / "circle/tico_instance_norm/model.circle")
    for code in edited.operatorCodes:
        code.deprecatedBuiltinCode, code.builtinCode = code.builtinCode, 0
    nodes = gl.load(packed(edited, b"CIR0")).nodes.set_index("op")
    assert nodes["attrs"]["INSTANCE_NORM"]["epsilon"] == pytest.approx(1e-5)


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
def test_nnc_acl_needs_a_name_for_each_slot_of_a_split(identifier):
    tensors = [tensor("axis", (), "INT32", bytes(4)), tensor("x", (2,)), tensor("left", (1,)), tensor("", (1,))]
    model = gl.load(
        build(tensors, [("SPLIT", [0, 1], [2, 3], make("SplitOptions", numSplits=2))], [1], [2, 3], identifier)
    )
    assert model.check("nnc-acl").set_index("rule")["keys"]["unnamed_slots"] == ("#2:1",)
    assert model.fix("nnc-acl").model.check("nnc-acl").empty


@pytest.mark.parametrize(("target", "middle"), [("loco", "middle"), ("luci", "")])
def test_a_generated_name_goes_by_tensor_index_and_meets_a_real_one(target, middle, tmp_path):
    model = circle_model(["x", "t_2", middle], [("NEG", [0], [2]), ("ABS", [2], [1])], [0], [1])
    assert set(model.check(target).set_index("rule")["keys"]["generated_name_clash"]) == {"t_2", by_index(model)[2]}
    saved(model.fix(target), tmp_path)
    names = [record.name for record in unpacked(tmp_path / "saved").subgraphs[0].tensors]
    assert b"t_2" not in names and len(set(names) - {b""}) == 3


@pytest.mark.parametrize("identifier", [b"TFL3", b"CIR0"])
@pytest.mark.parametrize(
    ("target", "meeting"),
    [
        ("nnc-acl", [{"in/a", "in_a"}, {"out:0", "out_0"}]),
        ("nnc-soft", [{"in/a", "in_a"}, {"out:0", "out_0"}]),
        ("nnc-interpreter", [{"in/a", "in_a"}]),
        ("luci", []),
    ],
)
def test_names_that_meet_in_ones_tools(target, meeting, identifier):
    model = gl.load(packed(unpacked(tflite("collide_after_sanitising")), identifier))
    assert list(map(set, model.check(target).query("severity != 'note'")["keys"])) == meeting
    assert model.fix(target).unresolved.empty


def test_loco_loses_all_but_one_output_name_and_no_edit_helps():
    assert list(gl.load(DATA / "circle/tico_split7").fix("loco").unresolved.rule) == ["one_name_kept"]


@pytest.mark.parametrize(("name", "case"), [("shuffled_outputs", "split7"), ("lost_names", "collide_after_sanitising")])
def test_the_examples_carry_literts_values(name, case):
    model, values = gl.example(name), np.load(tflite(case).with_name("values.npz"))
    run = model.read_run(model.path / "values.npz")
    for index, key in by_index(model).items():
        same(run[key], values[f"s0_t{index}"])


def test_a_scale_of_zero_is_not_simulated():
    def integers(name):
        return tensor(name, (2,), "INT32", quantization=make("QuantizationParameters", scale=[0.0], zeroPoint=[0]))

    model = gl.load(build([integers("x"), integers("y")], [("NEG", [0], [1])], [0], [1], b"CIR0"))
    same(in_tico(model, {"x": [1, 2]}).dequantized("y"), np.int32([-1, -2]))
