import ml_dtypes
import numpy as np
import onnx
import pytest

import graphlens as gl
from needs import hub_model
from samples import ONNX_TRUTH, chain, floats, function, onnx_fixture, parse, recorded, run_directly, same

LOOP = """g (int64 n, float[?] x) => (float[?] y, float[?] sums) {
    y, sums = Loop(n, , x) <body = b (int64 i, bool go, float[?] s) => (bool more, float[?] grown, float total) {
        more = Identity(go)
        grown = Concat<axis = 0>(s, x)
        total = ReduceSum<keepdims = 0>(grown)
    }>
}"""


@pytest.mark.parametrize("name", [name for name, case in ONNX_TRUTH.items() if case["meaning"] == "clear"])
def test_a_file_with_a_clear_meaning_gives_it_whatever_its_names(name):
    model = gl.load(onnx_fixture(name))
    run = model.run(recorded(name, "in"))
    for key, expected in zip(model.outputs.key, recorded(name, "out"), strict=True):
        np.testing.assert_allclose(run[key], expected, rtol=1e-6)


def test_colliding_tensors_have_their_own_values_and_what_follows_has_none():
    run = gl.load(onnx_fixture("non_ssa_e")).run([floats(-1, 2, -3, 4)])
    same(run["#1:0"], floats(0, 2, 0, 4))
    same(run["#2:0"], floats(1, -2, 3, -4))
    with pytest.raises(gl.ValueUnavailable, match="undecided"):
        run["y"]


@pytest.mark.parametrize("memory", [None, 1 << 20])
def test_every_tensor_of_minilm_equals_onnxruntimes(memory):
    path = hub_model("minilm")
    model = gl.load(path)
    run = model.run(dims={"sequence_length": 12}, memory=memory)
    names = list(model.tensors.query("op not in ('Input', 'Initializer') and name != 'last_hidden_state'").name)
    for name, expected in zip(
        names, run_directly(path, {key: run[key] for key in model.inputs.key}, names), strict=True
    ):
        same(run[name], expected)
    softmax = "/encoder/layer.0/attention/self/Softmax_output_0"
    assert run.tensors.loc[softmax, "shape"] == (1, 12, 12, 12) != model.tensor(softmax).shape


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4", "uint4"])
def test_narrow_dtypes_come_back_and_go_in_as_what_they_are(dtype):
    expected = floats(0, 1, 2, 3, 6).astype(getattr(ml_dtypes, dtype))
    code = onnx.helper.np_dtype_to_tensor_dtype(expected.dtype)
    name = onnx.TensorProto.DataType.Name(code).lower()
    text = f"g (float[5] x, {name}[5] z) => (float[5] y) {{ t = Cast<to = {code}>(x) s = SequenceConstruct(x) y = Cast<to = 1>(z) }}"
    run = gl.load(parse(text, opset=21)).run([floats(0, 1, 2, 3, 6), expected])
    assert (run["t"].dtype, run["t"].tolist()) == (expected.dtype, expected.tolist())
    same(run["y"], floats(0, 1, 2, 3, 6))
    same(run["s"][0], floats(0, 1, 2, 3, 6))


def test_strings_sequences_and_optionals():
    text = """g (string[2] x, seq(float[?]) items) => (string[2] y) {
        y = StringConcat(x, x)
        empty = SequenceEmpty()
        last = SequenceErase(items)
        nothing = Optional<type = float[1]>()
    }"""
    run = gl.load(parse(text, opset=20)).run({"x": ["é", "b\n"], "items": [floats(1), floats(2, 3)]})
    assert run["y"].tolist() == ["éé", "b\nb\n"]
    assert (run["empty"], run["nothing"], [item.tolist() for item in run["last"]]) == ([], None, [[1]])


def test_the_branch_that_ran_has_values_and_the_other_says_so():
    model = gl.load(onnx_fixture("ok_outer_defined_later"))
    run = model.run([floats(-1, 2, -3, 4), np.True_])
    same(run["r"], -floats(0, 2, 0, 4))
    with pytest.raises(gl.ValueUnavailable, match="not taken"):
        run["if_else_out"]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_loop_gives_each_iteration_though_shapes_change(count):
    inputs = [np.array(count), floats(1, 2)]
    run = gl.load(parse(LOOP)).run(inputs)
    for key, expected in zip(("y", "sums"), run_directly(parse(LOOP), inputs), strict=True):
        same(run[key], expected)
    if count == 1:
        same(run["grown"], floats(1, 2, 1, 2))
    else:
        with pytest.raises(gl.ValueUnavailable, match="occurrences" if count else "no iteration"):
            run["grown"]
    if count:
        assert [value.tolist() for value in run.occurrences("grown")] == [[1, 2] * (i + 2) for i in range(count)]


def test_scan_follows_its_axes_and_directions():
    proto = parse("""g (float[2] s, float[2,3] x) => (float[2] y, float[2,3] all) {
        y, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] a, float[2] e) => (float[2] sum, float[2] out) { sum = Sub(e, a) out = Neg(sum) }>
    }""")
    inputs = [floats(1, 2), floats([1, 2, 3], [10, 20, 30])]
    run = gl.load(proto).run(inputs)
    for key, expected in zip(("y", "all"), run_directly(proto, inputs), strict=True):
        same(run[key], expected)
    assert [value.tolist() for value in run.occurrences("e")] == [[3, 30], [2, 20], [1, 10]]


def test_a_function_gives_each_call_with_its_own_attributes_and_omissions():
    proto = parse(
        "g (float[2] x, float top) => (float[2] y) { t = local.F<k = 3.0>(x) y = local.F(t, top) }"
        + function(
            "F <k: float = 2.0> (u, hi) => (v) { c = Constant<value_float: float = @k>() m = Mul(u, c) v = Clip(m, , hi) }"
        )
        + function("Unused (p) => (q) { q = Neg(p) }")
    )
    run = gl.load(proto).run([floats(1, 2), np.float32(7)])
    assert [value.tolist() for value in run.occurrences("m")] == [[3, 6], [6, 12]]
    same(run["y"], floats(6, 7))
    with pytest.raises(gl.ValueUnavailable, match="not called"):
        run["q"]


def test_a_recursive_function_is_refused():
    model = gl.load(
        parse("g (float[1] x) => (float[1] y) { y = local.F(x) }" + function("F (u) => (v) { v = local.F(u) }"))
    )
    with pytest.raises(gl.GraphLensError, match="recursive"):
        model.run()


@pytest.mark.parametrize(("bad", "message"), [("Gather(a, i)", "out of data bounds"), ("local.Mystery(a)", "Mystery")])
def test_a_failing_node_is_named_and_costs_only_what_follows_it(bad, message):
    text = f"g (float[2] x, int64 i) => (float y) {{ a = Neg(x) [bad] b = {bad} y = Abs(b) aside = Exp(a) }}"
    run = gl.load(parse(text)).run([floats(0, 0), 5])
    assert list(run.failures.name) == ["bad"]
    assert message in run.failures.message.iloc[0] and message in repr(run)
    same(run["aside"], floats(1, 1))
    with pytest.raises(gl.ValueUnavailable, match=f"(?s)'bad'.*{message}"):
        run["y"]


def test_a_failure_in_a_loop_keeps_the_iterations_before_it():
    run = gl.load(
        parse("""g (int64 n, float[1] x) => (float[?] y) {
            y = Loop(n, ) <body = b (int64 i, bool go) => (bool go, float e) { e = Gather(x, i) }> }""")
    ).run([3, floats(8)])
    assert run.occurrences("e") == [8]
    for key in ("e", "y"):
        with pytest.raises(gl.ValueUnavailable, match="failed"):
            run[key]


def test_a_run_in_parts_is_one_execution():
    text = """g (float[100000] x) => (float[100000] y) {
        r = RandomNormalLike(x) a = Neg(r) q = RandomNormalLike(x) b = Abs(a) c = Neg(b) y = Add(r, a) }"""
    run = gl.load(parse(text)).run(memory=1 << 19)
    same(run["c"], -np.abs(run["r"]))
    assert not run["y"].any()
    assert abs(np.corrcoef(run["r"], run["q"])[0, 1]) < 0.05


def test_only_keeps_what_is_asked_for():
    model = gl.load(chain(6))
    run = model.run([floats(1, 2, 3, 4)], only="t3")
    same(run["t3"], -floats(1, 2, 3, 4))
    with pytest.raises(gl.ValueUnavailable, match="only="):
        run["t2"]
    assert gl.load(parse(LOOP)).run([2, floats(1)], only=["total"]).occurrences("total") == [2, 3]


def test_an_unsupported_version_is_one_error():
    with pytest.raises(gl.GraphLensError, match="onnxruntime cannot run it"):
        gl.load(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }", ir=99)).run()


def test_a_fed_input_wins_over_its_repeated_default():
    model = gl.load(parse("g (float x, float w) => (float y) <float w = {1}, float w = {1}> { y = Add(x, w) }"))
    assert model.run({"x": 0, "w": 9})["y"] == 9 == model.fix().model.run({"x": 0, "w": 9})["y"]
    assert "default 1" in model.draw().svg


def test_byte_strings_are_fed_as_their_text():
    run = gl.load(parse("g (string[1] x) => (string[1] y) { y = Identity(x) }")).run([np.array(["é".encode()])])
    assert run["y"].tolist() == ["é"]


def test_a_body_input_shows_what_it_was_handed_and_not_its_default():
    text = """g (int64 n, float x) => (float y) {
        y = Loop(n, , x) <body = b (int64 i, bool go, float s) => (bool go, float t) <float s = {100}> { t = Add(s, s) }> }"""
    assert gl.load(parse(text)).run([3, 1]).occurrences("s") == [1, 2, 4]


@pytest.mark.parametrize(
    ("text", "header", "inputs"),
    [
        pytest.param(
            """g () => (float[2] y, float[3,2] draws) <int64 n = {3}, float[2] zeros = {0, 0}> {
                y, draws = Loop(n, , zeros) <body = b (int64 i, bool c, float[2] a) => (bool c, float[2] sum, float[2] r) {
                    r = RandomUniformLike<seed = 5.0>(a) sum = Add(a, r) }> }""",
            {}, [], id="a seeded random operator whose input starts as a constant",
        ),
        pytest.param(
            """g (float[2,2] x) => (float[2,2] y) {
                y = Scan(x) <num_scan_inputs = 1, body = b (float[2] k = {5, 6}, float[2] row) => (float[2] out) { out = Sub(row, k) }> }""",
            {"ir": 3, "opset": 9}, [floats([0, 1], [2, 3])], id="a Scan body that lists an initializer first",
        ),
        pytest.param(
            """g (int64 n, float x) => (float y) {
                y = Loop(n, , x) <body = b (float k = {5}, int64 i, bool c, float a) => (bool d, float out) { d = Identity(c) out = Sub(a, k) }> }""",
            {"ir": 3, "opset": 9}, [np.array(2), np.array(1, np.float32)], id="a Loop body that lists an initializer first",
        ),
        pytest.param(
            "g (float[1,2,2] x) => (float[1,2,2] y) { y = local.F(x) }" + function("F (a) => (b) { b = Softmax(a) }", opset=11),
            {"opset": 13}, [np.zeros((1, 2, 2), np.float32)], id="a function of another opset",
        ),
        pytest.param(
            "g (string[2] x) => (string[2] y) { y = Identity(x) }", {}, [["b\0", "\0"]], id="strings that end in NUL"
        ),
    ],
)  # fmt: skip
def test_a_corner_of_the_format_gives_onnxruntimes_values(text, header, inputs):
    proto = parse(text, **header)
    model = gl.load(proto)
    for run in (model.run(inputs), model.run(inputs, only=list(model.outputs.key))):
        for key, expected in zip(model.outputs.key, run_directly(proto, inputs), strict=True):
            same(run[key], expected)


def test_onnxruntimes_own_kernel_wins_over_a_function_of_its_name():
    proto = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
        g (float[2] x) => (float[2] y) { t = com.microsoft.Mine(x) y = com.microsoft.Gelu(t) }
        <domain: "com.microsoft", opset_import: ["": 21]> Gelu (a) => (b) { b = Identity(a) }
        <domain: "com.microsoft", opset_import: ["": 21]> Mine (p) => (q) { q = Neg(p) }""")
    run = gl.load(proto).run([floats(-1, 2)])
    same(run["y"], run_directly(proto, [floats(-1, 2)])[0])
    same(run["q"], floats(1, -2))
    with pytest.raises(gl.ValueUnavailable, match="in place of the function"):
        run["b"]


def test_an_empty_scan_has_its_rows_shape_or_no_value():
    text = "g (float[T,N] x) => (float[T,N] y) { y = Scan(x) <num_scan_inputs = 1, body = b (float[N] row) => (float[N] out) { out = Neg(row) }> }"
    empty = np.zeros((0, 3), np.float32)
    same(gl.load(parse(text.replace("N]", "3]"))).run([empty])["y"], empty)
    with pytest.raises(gl.ValueUnavailable, match="no iteration"):
        gl.load(parse(text)).run([empty])["y"]


def test_random_values_follow_the_seed_whatever_is_kept():
    model = gl.load(
        parse("g (float[9] x) => (float[9] y) { q = RandomNormalLike(x) n = Neg(q) y = RandomNormalLike(x) }")
    )
    first = model.run()["y"]
    same(model.run()["y"], first)
    same(model.run(only="y")["y"], first)
    assert (model.run(seed=1)["y"] != first).all()
