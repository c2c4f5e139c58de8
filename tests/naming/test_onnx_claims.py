"""What `check` says that onnxruntime does, held against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

import graphlens as gl
from samples import floats, function, parse, run_directly, same

FEEDS = {"x": floats(-1, 2), "c": np.array(True)}
PORTS = "g (float[2] x, bool c) => (float[2] y)"
K = "Constant<value = float[2] {5, 6}>()"
REFUSALS = (runtime.Fail, runtime.InvalidArgument, runtime.InvalidGraph, runtime.RuntimeException)


def main(body, declared=""):
    return f"{PORTS} {declared} {{ {body} }}"


def branch(body, declared="", result="y"):
    other = "b () => (float[2] q) { q = Abs(x) }"
    return f"{result} = If(c) <then_branch = a () => (float[2] o) {declared} {{ {body} }}, else_branch = {other}>"


def called(body, opset=18):
    return main("y = local.F(x)") + function(f"F (a) => (o) {{ {body} }}", opset)


def never_called(body):
    return main("y = Neg(x)") + function(f"F (a) => (o) {{ {body} }}")


def is_refused(proto):
    try:
        run_directly(proto, FEEDS)
    except REFUSALS:
        return True
    return False


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        ("non_ssa", main(f"t = {K} u = Neg(t) t = {K} y = Add(t, u)")),
        ("non_ssa", main(f"t = {K} u = Neg(t) t = Neg(x) y = Add(t, u)")),
        ("non_ssa", main(branch(f"t = {K} u = Neg(t) t = {K} o = Add(t, u)"))),
        ("non_ssa", called("t = Neg(a) u = Neg(t) t = Abs(a) o = Add(t, u)")),
        ("non_ssa", never_called("t = Neg(a) u = Neg(t) t = Abs(a) o = Add(t, u)")),
        ("redefined_source", main(f"u = Neg(x) x = {K} y = Add(x, u)")),
        ("redefined_source", called(f"u = Neg(a) a = {K} o = Add(a, u)")),
        ("redefined_source", called("a = Neg(a) o = Abs(a)")),
        ("dup_node_name", never_called("[n] t = Neg(a) [n] o = Neg(t)")),
        ("empty_name", main("y = Neg(x)", '<float "" = {1}>')),
        ("empty_name", main('y, "" = TopK(x, k)', "<int64[1] k = {2}>")),
        ("dangling_reference", called("o = Neg(gone)")),
        ("dangling_reference", never_called("o = Neg(gone)")),
        ("late_outer_reuse", main(branch("t = Neg(x) o = Neg(t)", result="r") + f" t = {K} y = Add(r, t)")),
        ("late_outer_reuse", main(branch("o = Neg(t)", "<float[2] t = {1, 1}>", "r") + f" t = {K} y = Add(r, t)")),
        ("unsorted_nodes", main("y = Neg(t) t = Neg(x)")),
        ("unsorted_nodes", main(branch("o = Neg(t) t = Neg(x)"))),
        ("unsorted_nodes", called("o = Neg(t) t = Neg(a)")),
        ("stale_value_info", main("y = Constant<value = int64[2] {4, 5}>()")),
        ("stale_value_info", main("y = Neg(x)", "<int64[2] x>")),
        ("stale_value_info", main("t = Neg(x) y = Neg(t)", "<int64[2] t>")),
        ("stale_value_info", main(branch(f"t = {K} o = Neg(t)", "<int64[2] t>"))),
        ("stale_value_info", main(branch("o = Neg(t)", "<int64[2] t>"), "<float[2] t = {1, 1}>")),
        (
            "repeated_output",
            main(
                "s = SequenceConstruct(x) y = Neg(x) "
                "p, q = SequenceMap(s) <body = b (float[2] e) => (float[2] o, float[2] o) { o = Neg(e) }>"
            ),
        ),
    ],
)
def test_a_refusal_is_claimed_exactly_where_onnxruntime_refuses(rule, text):
    model, refused = gl.load(parse(text)), is_refused(parse(text))
    (finding,) = model.check().itertuples()
    assert finding.rule == rule
    assert ("refuses" in finding.message and "nothing calls it" not in finding.message) == refused
    assert (model.lookup("y", "onnxruntime").index is None) == refused


@pytest.mark.parametrize(
    ("text", "opset", "fault"),
    [
        (main("y = Gelu(x)"), 18, "came with opset 20"),
        (main(branch("o = Gelu(x)")), 18, "came with opset 20"),
        (called("o = Gelu(a)", opset=20), 18, "came with opset 20"),
        (main("y = Upsample(x, x)"), 18, "withdrawn in opset 10"),
        (main("y = DequantizeLinear<axis = 0>(w, x)", "<int8[2] w = {1, 2}>"), 11, "no attribute 'axis'"),
        (main("y = Elu<alpha = 1>(x)"), 18, "'alpha' as FLOAT, not as INT"),
        (main("y = Cast(x)"), 18, "needs the attribute 'to'"),
        (main("y = Clip(x, x, x)"), 10, "cannot have 3 inputs"),
        (main("y, z = Neg(x)"), 18, "cannot have 2 outputs"),
    ],
)
def test_a_node_that_does_not_fit_the_opset_is_an_error(text, opset, fault):
    proto = parse(text, opset)
    (finding,) = gl.load(proto).check().itertuples()
    assert is_refused(proto)
    assert (finding.rule, finding.severity) == ("not_in_opset", "error") and fault in finding.message


@pytest.mark.parametrize(
    ("text", "opset"),
    [
        (main("y = LayerNormalization<extra = 1>(x, x)"), 18),
        (main("y = LayerNormalization(x, x)"), 11),
        (main("y = SimplifiedLayerNormalization(x, x)"), 18),
        (main("y = Affine<alpha = 1.0, beta = 0.0>(x)"), 9),
        (main("y = Neg<__private = 1>(x)"), 18),
        (main("y = Constant<value_floats = [1.0, 2.0]>()"), 11),
        (main("y = com.microsoft.Gelu(x)"), 18),
        (never_called("o = Gelu(a)"), 18),
        (called("o = Neg(a)", opset=13), 18),
    ],
)
def test_what_onnxruntime_allows_beyond_the_opset_is_no_finding(text, opset):
    proto = parse(text, opset)
    proto.opset_import.add(domain="com.microsoft", version=1)
    assert not is_refused(proto) and gl.load(proto).check().empty


def test_no_operator_that_onnxruntime_adds_to_the_standard_domain_is_a_finding():
    added = [
        schema
        for schema in runtime.get_all_operator_schema()
        if not (schema.domain or schema.deprecated or onnx.defs.has(schema.name, schema.since_version, ""))
    ]
    assert added
    for schema in added:
        assert gl.load(parse(main(f"y = {schema.name}(x)"), opset=7)).check().query("rule == 'not_in_opset'").empty


def test_an_operator_of_no_opset_may_be_a_plugins_so_the_model_can_still_be_saved(tmp_path):
    model = gl.load(parse(main("y = MyPlugin(x)")))
    assert list(model.check().severity) == ["warning"]
    model.rename({"y": "z"}).save(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx").graph.output[0].name == "z"


def test_a_function_is_read_with_the_models_opset():
    text = "g (float[1,2,2] x) => (float[1,2,2] y) { y = local.F(x) }" + function("F (a) => (o) { o = Softmax(a) }", 11)
    proto = parse(text, opset=13)
    # Opset 11 would normalise all four elements together, and give 0.25.
    same(run_directly(proto, [np.zeros((1, 2, 2), np.float32)])[0], np.full((1, 2, 2), 0.5, np.float32))
    assert list(gl.load(proto).check().rule) == ["function_opset"]


@pytest.mark.parametrize(("domain", "call"), [("com.microsoft", "com.microsoft.Gelu"), ("", "Relu")])
def test_a_function_gives_way_to_an_operator_of_its_name(domain, call):
    definition = f'<domain: "{domain}", opset_import: ["": 18]> {call.split(".")[-1]} (a) => (o) {{ o = Identity(a) }}'
    proto = parse(main(f"y = {call}(x)") + definition)
    proto.opset_import.add(domain="com.microsoft", version=1)
    assert run_directly(proto, FEEDS)[0][0] > -0.2
    assert list(gl.load(proto).check().rule) == ["function_named_like_operator"]
