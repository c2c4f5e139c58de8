import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import graphlens as gl
from graphlens.formats.onnx.edit import edited_proto
from samples import floats, function, onnx_fixture, parse, run_directly, same

X = floats(-1, 2)
PORTS = "g (float[2] x) => (float[2] y)"


def saved(repair, folder):
    repair.save(folder / "fixed.onnx")
    onnx.checker.check_model(folder / "fixed.onnx", full_check=True)
    return onnx.load(folder / "fixed.onnx")


@pytest.mark.parametrize(
    ("text", "rules", "expected"),
    [
        (
            PORTS + " { t = Neg(x) t_1 = Abs(t) t = Neg(t_1) T_2 = Neg(t) t = Add(t, T_2) y = Exp(t) }",
            ["non_ssa"],
            [1, 1],
        ),
        (
            PORTS + " { a, b = local.F(x) y = Add(a, b) }" + function("F (u) => (v, v) { v = Abs(u) }"),
            ["repeated_output"],
            [2, 4],
        ),
        (
            PORTS + " { a, b = local.F(x) y = Add(a, b) }" + function("F (u) => (u, v) { v = Abs(u) }"),
            ["input_is_output"],
            [0, 4],
        ),
        (
            PORTS + " { y = local.F(x) }" + function("F (u) => (u) { u = Neg(u) u = Relu(u) }"),
            ["redefined_source"],
            [1, 0],
        ),
        (
            PORTS
            + " { a, b = Scan(x) <num_scan_inputs = 1, body = s (float e) => (float o, float o) { o = Neg(e) }> y = Add(a, b) }",
            ["repeated_output"],
            [2, -4],
        ),
        (
            PORTS + " { y = Scan(x) <num_scan_inputs = 1, body = s (float e) => (float e) { }> }",
            ["input_is_output"],
            [-1, 2],
        ),
        (PORTS + " <int64[2] t> { t = Neg(x) y = Abs(t) }", ["stale_value_info"], [1, 2]),
        (PORTS + " <float[2] t, float[3] t> { t = Neg(x) y = Abs(t) }", ["dup_value_info"], [1, 2]),
        ("g (float[2] x) => (int64[5] y) { y = Abs(x) }", ["stale_value_info"], [1, 2]),
        (
            PORTS + " <int64[1] k = {2}, float k = {3}> { t = Reshape(x, k) y = Mul(t, k) }",
            ["dup_initializer"],
            [-3, 6],
        ),
        (PORTS + " <float y = {3}> { y = Mul(x, y) }", ["redefined_source"], [-3, 6]),
        (
            PORTS + " <float[9] t_1> { [n] t = Neg(x) [n] t = Neg(t) [n] y = Abs(t) }",
            ["non_ssa", "dup_node_name", "stale_value_info"],
            [1, 2],
        ),
    ],
)
def test_faults_beyond_the_fixtures(text, rules, expected, tmp_path):
    model = gl.load(parse(text))
    assert list(model.check().rule) == rules
    fixed = saved(model.fix(), tmp_path)
    same(run_directly(fixed, {"x": X})[0], floats(*expected))
    assert fixed.graph.output[0].name == "y"


def test_one_cause_is_one_finding_however_many_branches():
    branch = "b () => (float[2] t) { t = Abs(x) }"
    model = gl.load(
        parse(
            f"g (float[2] x, bool c) => (float[2] y) {{ t = Neg(x) y = If(c) <then_branch = {branch}, else_branch = {branch}> }}"
        )
    )
    assert [len(keys) for keys in model.check("luci")["keys"]] == [3]
    assert list(model.fix().changes.new) == ["t_1", "t_2"]


def test_different_functions_under_one_name_need_a_choice(tmp_path):
    model = gl.load(
        parse(
            PORTS
            + " { y = local.F(x) }"
            + function("F (u) => (v) { v = Abs(u) }")
            + function("F (u) => (v) { v = Neg(u) }")
        )
    )
    assert model.fix().unresolved.candidates.to_dict() == {"function local:F": ("graph 1", "graph 2")}
    with pytest.raises(gl.ValueUnavailable, match="different functions"):
        model.run()["y"]
    same(run_directly(saved(model.fix(choices={"function local:F": "graph 2"}), tmp_path), [X])[0], -X)


def test_a_cycle_is_an_error_that_no_edit_mends():
    repair = gl.load(parse(PORTS + " { a = Add(x, y) y = Neg(a) }")).fix()
    assert repair.unresolved[["severity", "candidates"]].values.tolist() == [["error", ()]]


def test_what_is_clear_is_mended_around_an_open_question():
    model = gl.example("broken")
    repair = model.fix()
    assert sorted(repair.changes.rule) == ["dup_initializer", "dup_node_name", "non_ssa"]
    assert list(repair.model.check().name) == ["gate"] and len(model.check()) == 4
    for choices, message in [({"nothing": "x"}, "no question"), ({repair.unresolved.index[0]: "x"}, "no candidate")]:
        with pytest.raises(gl.GraphLensError, match=message):
            model.fix(choices=choices)


def test_a_rename_reaches_subgraphs_and_annotations_and_keeps_the_rest(tmp_path):
    proto = onnx.shape_inference.infer_shapes(onnx.load(onnx_fixture("ok_outer_capture")))
    proto.graph.quantization_annotation.add(tensor_name="t").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="w"
    )
    proto.metadata_props.add(key="author", value="kept")
    fixed = saved(gl.load(proto).rename({"t": "w", "w": "t", "y": "result"}, nodes={"loop": "repeat"}), tmp_path)
    same(
        run_directly(fixed, [floats(1, 2, 3, 4), np.array(True)])[0],
        run_directly(proto, [floats(1, 2, 3, 4), np.array(True)])[0],
    )
    note = fixed.graph.quantization_annotation[0]
    assert (note.tensor_name, note.quant_parameter_tensor_names[0].value, fixed.graph.value_info[0].name) == (
        "w",
        "t",
        "w",
    )
    assert (fixed.graph.output[0].name, fixed.graph.node[-1].name, fixed.metadata_props[0].value) == (
        "result",
        "repeat",
        "kept",
    )


@pytest.mark.parametrize(
    ("fixture", "names", "message"),
    [
        ("ok_outer_capture", {"t": "x"}, "taken"),
        ("ok_outer_capture", {"t": "a"}, "collide|would change"),
        ("ok_outer_capture", {"t": ""}, "cannot be a name"),
        ("ok_outer_capture", {"t": " "}, "cannot be a name"),
        ("ok_outer_capture", {"t": "p", "x": "p"}, "taken"),
        ("stale_value_info_a", {"x": "old"}, "annotation"),
        ("non_ssa_e", {"#1:0": "first"}, "silently"),
        ("non_ssa_a", {"t": "u"}, "answer to"),
    ],
)
def test_a_rename_that_would_do_harm_is_refused(fixture, names, message):
    with pytest.raises(gl.GraphLensError, match=message):
        gl.load(onnx_fixture(fixture)).rename(names)


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("folder", [".", "elsewhere"])
def test_weights_still_load_from_where_the_result_is_saved(tmp_path, external, folder):
    weight = np.arange(6000, dtype=np.float32).reshape(2, 3000)
    proto = parse("g (float[2] x) => (float[3000] y) { [n] t = MatMul(x, w) [n] y = Add(t, b) }")
    proto.graph.initializer.extend([numpy_helper.from_array(weight, "w"), numpy_helper.from_array(weight[1], "b")])
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=external, location="m.data")
    (tmp_path / folder).mkdir(exist_ok=True)
    gl.load(tmp_path / "m.onnx").fix().save(tmp_path / folder / "fixed.onnx")
    same(run_directly(tmp_path / folder / "fixed.onnx", [X])[0], X @ weight + weight[1])
    assert (tmp_path / folder / "fixed.onnx.data").exists() == (external and folder != ".")


def test_saving_overwrites_only_when_told_and_leaves_no_draft(tmp_path):
    path, original = tmp_path / "m.onnx", onnx_fixture("dup_node_name_a").read_bytes()
    path.write_bytes(original)
    repair = gl.load(path).fix()
    for place, message in [
        (path, "overwrite=True"),
        (tmp_path / "no" / "m.onnx", "cannot be written"),
        (tmp_path, "folder"),
    ]:
        with pytest.raises(gl.GraphLensError, match=message):
            repair.save(place)
    assert path.read_bytes() == original
    repair.save(path, overwrite=True)
    assert gl.load(path).check().empty and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "text",
    [
        PORTS + " <float[3] a> { a = Neg(x) t = Abs(x) t = Identity(a) y = Add(t, x) }",
        "g (float[2] x, float w) => (float[2] y) <float w = {1}> { w = Constant<value_float = 1.0>() y = Add(x, w) }",
    ],
)
def test_neither_a_false_annotation_nor_an_equal_default_decides_a_use(text):
    assert [len(candidates) for candidates in gl.load(parse(text)).fix().unresolved.candidates] == [2]


@pytest.mark.parametrize("edit", [lambda model: model.fix(), lambda model: model.rename({"t": "u"})])
def test_a_writer_that_changes_the_wiring_is_caught(monkeypatch, edit):
    def with_inputs_swapped(*arguments):
        proto = edited_proto(*arguments)
        proto.graph.node[1].input.reverse()
        return proto

    monkeypatch.setattr("graphlens.formats.onnx.document.edited_proto", with_inputs_swapped)
    with pytest.raises(gl.GraphLensError, match="would change what input 0 of Sub"):
        edit(gl.load(parse(PORTS + " { [n] t = Neg(x) [n] y = Sub(x, t) }")))
