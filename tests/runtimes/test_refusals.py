"""Whether a runtime loads a file, held against the bare runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from typer.testing import CliRunner

import flat
import graphlens as gl
from graphlens.api.facade import unwrap
from graphlens.cli.main import app
from ir_text import ir
from needs import openvino
from samples import DATA, floats, parse, run_directly, same

SOUND = "g (float[2] x) => (float[2] y) { r = Relu(x) y = Tanh(r) }"


def stale():
    proto = parse(SOUND)
    proto.graph.value_info.append(onnx.helper.make_tensor_value_info("r", onnx.TensorProto.FLOAT16, [2]))
    return proto


def test_a_file_is_refused_although_its_corrected_copy_runs(tmp_path):
    onnx.save(stale(), path := tmp_path / "m.onnx")
    with pytest.raises(Exception, match="Type Error") as bare:
        onnxruntime.InferenceSession(path)
    for model in map(gl.load, (path, stale())):
        same(model.run([floats(0, -1)])["y"], floats(0, 0))
        message = unwrap(model).refusal()
        assert message.startswith("Type Error") and message in str(bare.value)


def test_the_answer_is_about_the_model_as_it_was_loaded(tmp_path):
    for name in ("m.onnx", "m.textproto"):
        onnx.save(parse(SOUND), path := tmp_path / name)
        model = gl.load(path)
        onnx.save(stale(), path)
        assert unwrap(model).refusal() is None


def test_the_optimisers_passes_are_listed():
    text = "g (float[1] n, float[1] k) => (float[1] y) <float one = {1}> { i = Div(one, n) y = Mul(i, k) }"
    passes = unwrap(gl.load(parse(text))).optimizer_passes(gl.Runtime("onnxruntime", optimize="basic"))
    assert passes["DivMulFusion"] and not passes["ConstantFolding"]


def loads(proto):
    try:
        return bool(onnxruntime.InferenceSession(proto.SerializeToString()))
    except Exception:
        return False


GEMM = "g (float[2,2] x) => (float[2,2] y) { p = Gemm<alpha = 0.5>(x, x) y = Softmax(p) }"


@pytest.mark.parametrize("versions", [{"ir": 99}, {"opset": 29}, {"ir": 99, "opset": 29}], ids=str)
def test_a_version_that_is_too_new_is_lowered_where_that_changes_nothing(versions, tmp_path):
    model = gl.load(proto := parse(GEMM, **versions))
    if loads(proto):
        assert model.check(runtime="onnxruntime").empty
        return
    assert (
        list(model.check().rule) == list(model.check(runtime="onnxruntime").rule) == ["version_too_new"] * len(versions)
    )
    model.fix("onnxruntime").save(tmp_path / "m.onnx")
    x = floats([1, 2], [3, 4])
    same(run_directly(tmp_path / "m.onnx", [x])[0], run_directly(parse(GEMM), [x])[0])


@pytest.mark.parametrize(("text", "opset"), [(SOUND, 99), (SOUND.replace("Tanh", "Log1p"), 29)])
def test_an_opset_that_the_model_may_need_is_not_lowered(text, opset):
    repair = gl.load(proto := parse(text, opset)).fix("onnxruntime")
    assert repair.changes.empty and list(repair.unresolved.rule) == ["version_too_new"] * (not loads(proto))


@pytest.mark.parametrize(("shape", "is_lowered"), [("[2,3]", True), ("[2,3,4]", False)])
def test_a_run_decides_whether_a_softmax_survives_an_older_opset(shape, is_lowered, monkeypatch):
    """Up to opset 12, Softmax flattens all axes from its own on."""
    from graphlens.formats.onnx import versions

    monkeypatch.setattr(versions, "_TESTED", versions.Limits("an old runtime", 14, {"": 12}))
    monkeypatch.setattr(versions, "_has_newer_runtime", lambda: False)
    repair = gl.load(parse(f"g (float{shape} x) => (float{shape} y) {{ y = Softmax<axis = 1>(x) }}", 13)).fix()
    assert (len(repair.changes), len(repair.unresolved)) == (is_lowered, not is_lowered)


def test_each_cast_that_was_left_behind_is_named_once():
    text = """g (float[9,4] x, int64[9,4] mask) => (float16[9,4] y) <float16[4] w = {0, 0, 0, 0}> {
        half = Cast<to = 10>(x) h = Add(half, w) [first] keep = Cast<to = 1>(mask) [a] kept = Mul(keep, h)
        more = Add(kept, w) [second] again = Cast<to = 1>(mask) [b] y = Mul(more, again) }"""
    assert not loads(parse(text)) and loads(parse(text.replace("to = 1>", "to = 10>")))
    for found in (gl.load(parse(text)).check(), gl.load(parse(text)).check(runtime="onnxruntime")):
        found = found.query("rule != 'stale_value_info'")
        assert list(found.name) == ["a", "b"] and set(found.rule) == {"mixed_types"}
        assert ["'first'" in found.fix.iloc[0], "'second'" in found.fix.iloc[1], "float16" in found.fix.iloc[0]] == [
            True
        ] * 3


def test_a_constant_of_another_type_is_named():
    found = gl.load(parse("g (float[2] x) => (double[2] y) <double c = {1}> { y = Add(c, x) }")).check()
    assert list(found.fix) == ["Store 'c' as float32."]


@pytest.mark.parametrize("size", [None, 100], ids=["missing", "short"])
def test_a_data_file_that_is_missing_or_short_is_named_by_check_and_by_a_run(size, tmp_path):
    proto = parse("g (float[999] x) => (float[999] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(999, "f"), "w"))
    onnx.save(proto, path := tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    assert gl.load(path).check(runtime="onnxruntime").empty
    data = tmp_path / "w.bin"
    data.write_bytes(data.read_bytes()[:size]) if size else data.unlink()
    model = gl.load(path)
    (found,) = model.check(runtime="onnxruntime").itertuples()
    assert (found.rule, found.keys) == ("missing_data", ("w",)) and "'w.bin'" in found.message
    (note,) = model.run().notes
    assert note.startswith("Nothing was computed") and "w.bin" in note and str(tmp_path) not in note
    assert str(tmp_path) not in unwrap(model).refusal()


NO_KERNELS = """g (float[2] x, bool c) => (float[2] y) { [widen] d = Cast<to = 11>(x) [first] e = Erf(d) n = Cast<to = 1>(e)
    [custom] u = local.Nope(n) [after] v = local.Other(u) sound = Relu(v)
    y = If(c) <then_branch = t () => (float[2] p) { [inner] i = Erf(d) p = Cast<to = 1>(i) },
               else_branch = f () => (float[2] q) { q = Neg(sound) }> }"""


@pytest.mark.parametrize("opset", [18, 99])
def test_every_node_that_onnxruntime_refuses_has_a_row(opset):
    found = gl.load(parse(NO_KERNELS, opset)).check(runtime="onnxruntime").query("rule == 'refused_node'")
    assert list(found.name) == ["first", "custom", "after", "inner"]
    assert (
        "no Erf for float64, which enters at Cast 'widen'" in found.message.iloc[0] and "float32" in found.fix.iloc[0]
    )


def test_a_refusal_that_no_other_rule_explains_has_the_runtimes_message():
    proto = parse("g (float[2,3] x, float[2,3] w) => (float[a,b] y) { y = MatMul(x, w) }")
    assert "Incompatible dimensions" in gl.load(proto).check(runtime="onnxruntime").message.item()
    proto = parse(SOUND)
    proto.graph.input[0].ClearField("type")
    assert list(gl.load(proto).check(runtime="onnxruntime").rule) == ["refused_model"]


def test_a_refusal_that_depends_on_the_optimiser_says_so():
    """The optimiser drops the branch that is never taken, and with it the node that has no kernel."""
    proto = parse("""g (double[2] x) => (double[2] y) <bool c = {1}> { y = If(c) <
        then_branch = t () => (double[2] p) { p = Neg(x) }, else_branch = f () => (double[2] q) { q = Erf(x) }> }""")
    assert loads(proto)
    assert "only with optimize='none', refuses Erf" in gl.load(proto).check(runtime="onnxruntime").message.item()
    assert gl.load(proto).check(runtime=gl.Runtime("onnxruntime", optimize="all")).empty


def test_a_runtime_that_cannot_be_asked_is_an_error_and_no_finding():
    runtime = gl.Runtime("onnxruntime", providers="NoSuchExecutionProvider")
    with pytest.raises(gl.GraphLensError, match="no NoSuchExecutionProvider"):
        gl.load(parse(SOUND)).check(runtime=runtime)
    with pytest.raises(gl.GraphLensError, match="cannot ask"):
        gl.load(parse(SOUND)).check(runtime="onnx-reference")


def test_every_layer_that_openvino_refuses_has_a_row():
    openvino()
    layers = [("Parameter", "x", "x"), ("Nope", "a", "a", 0), ("ReLU", "b", "b", 1), ("Other", "c", "c", 2)]
    assert list(gl.load(ir(*layers, ("Result", "r", "c", 3))).check(runtime="openvino").name) == ["a", "c"]
    assert gl.load(ir(layers[0], ("ReLU", "b", "b", 0), ("Result", "r", "b", 1))).check(runtime="openvino").empty
    assert list(gl.load(parse(NO_KERNELS)).check(runtime="openvino").name) == ["custom", "after"]


def test_every_operator_that_litert_refuses_has_a_row():
    flat.require_litert()
    tensors = [flat.tensor(name) for name in "xabc"]
    data = flat.build(tensors, [("Nope", [0], [1]), ("RELU", [1], [2]), ("Other", [2], [3])], [0], [3])
    found = gl.load(data).check(runtime="litert")
    assert list(found["keys"]) == [("a",), ("c",)] and "Other" in found.message.iloc[1]
    assert "error" not in set(gl.load(DATA / "tflite/int8_conv/model.tflite").check(runtime="litert").severity)


def test_the_command_line_asks_the_runtime(tmp_path):
    onnx.save(parse("g (double[2] x) => (double[2] y) { y = Erf(x) }"), path := str(tmp_path / "m.onnx"))
    assert CliRunner().invoke(app, ["check", path]).exit_code == 0
    result = CliRunner().invoke(app, ["check", path, "--runtime", "onnxruntime"])
    assert result.exit_code == 1 and "no Erf for float64, which enters at the input 'x'" in result.output
