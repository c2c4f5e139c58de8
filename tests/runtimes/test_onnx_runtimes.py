"""ONNX models on each runtime and setting, held against the bare runtime."""

import subprocess

import numpy as np
import onnx
import onnx.reference
import pytest

import graphlens as gl
from graphlens.execution.backend import Backend
from needs import environment, hub_model, openvino_outputs
from samples import floats, function, parse, run_directly, same

FAST = gl.Runtime("onnxruntime", optimize="all")
DIV_MUL = "g (int64[4] n, int64[4] k) => (int64[4] y) <int64 one = {1}> { inverse = Div(one, n) [mul] product = Mul(inverse, k) y = Neg(product) }"
DIV_MUL_INPUTS = [np.array([2, 3, 1, 5]), np.array([10, 9, 7, 20])]
SMALL = "g (float[2] x) => (float[2] y) <float[2] w = {10, 20}> { a = Abs(x) b = Add(a, w) y = Neg(b) }"
HALVES = """g (float16[1,4] x) => (float16[1,4] y) <int64[1] last = {-1}> {
    square = Mul(x, x) power = ReduceMean(square, last) root = Sqrt(power) y = Div(x, root) }"""
SOFTMAX = "/encoder/layer.3/attention/self/Softmax_output_0"


@pytest.fixture(scope="module")
def minilm():
    path, ids = hub_model("minilm"), np.random.default_rng(0).integers(1000, 9000, (1, 11))
    return path, gl.load(path), {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


@pytest.mark.parametrize(
    ("runtime", "bare"),
    [
        (FAST, lambda path, feeds: run_directly(path, feeds, optimise=True)),
        ("openvino", openvino_outputs),
        ("onnx-reference", lambda path, feeds: onnx.reference.ReferenceEvaluator(onnx.load(path)).run(None, feeds)),
    ],
    ids=["optimised", "openvino", "reference"],
)
def test_minilm_gives_the_bare_runtimes_outputs_and_can_be_explored(minilm, runtime, bare):
    path, model, feeds = minilm
    expected = bare(path, feeds)[0]
    run, plain = model.run(feeds, runtime=runtime), model.run(feeds)
    # The order in which numpy sums depends on an array's layout in memory, which a stored value does not keep.
    rounding = 1e-5 if runtime == "onnx-reference" else 0
    np.testing.assert_allclose(run["last_hidden_state"], expected, rtol=0, atol=rounding, strict=True)
    shown = [key for key in plain.stats.index if key in run]
    assert len(shown) > 150
    for key in shown:
        np.testing.assert_allclose(run[key], plain[key], rtol=1e-3, atol=1e-4, err_msg=key, strict=True)
    explorer = gl.explore(model, run)
    explorer.select(SOFTMAX)
    np.testing.assert_allclose(explorer.value.sum(-1), 1, rtol=1e-5)


def test_an_optimised_run_shows_the_optimisers_fault_and_what_took_a_tensor_in():
    model = gl.load(parse(DIV_MUL))
    expected = run_directly(parse(DIV_MUL), DIV_MUL_INPUTS, optimise=True)[0]
    run = model.run(DIV_MUL_INPUTS, runtime=FAST)
    same(run["y"], expected)
    same(run["product"], -expected)
    assert "optimize='all'" in run.runtime
    with pytest.raises(gl.ValueUnavailable, match=r"fused it into Div .*'product'"):
        run["inverse"]
    cured = model.run(DIV_MUL_INPUTS, runtime=gl.Runtime("onnxruntime", optimize="all", disable="DivMulFusion"))
    assert cured["y"].tolist() == [0, 0, -7, 0] and cured["inverse"].tolist() == [0, 0, 1, 0]


def test_inner_tensors_are_withheld_where_asking_for_them_changes_the_outputs():
    proto = parse(
        """g (float[4,1] x) => (float[4,4] y) <float two = {2}, float eps = {0.00001}, float[4] gain = {1, 2, 3, 4}> {
        square = Pow(x, two) power = ReduceMean<axes = [-1]>(square) shifted = Add(power, eps) root = Sqrt(shifted)
        unit = Div(x, root) scaled = Mul(unit, gain) y = Tanh(scaled) }""",
        opset=17,
    )
    feeds = {"x": floats([1], [-2], [3], [4])}
    expected = openvino_outputs(proto.SerializeToString(), feeds)[0]
    run = gl.load(proto).run(feeds, runtime="openvino")
    same(run["y"], expected)
    assert ("scaled" in run) == (expected.shape == (4, 4))  # OpenVINO 2026 fuses this wrongly, to shape [4, 1].


@pytest.mark.parametrize("runtime", [None, FAST, "openvino", "onnx-reference"], ids=str)
def test_an_override_is_what_readers_get_and_is_marked(runtime, tmp_path):
    model = gl.load(parse(SMALL))
    run = model.run([floats(-1, 2)], runtime=runtime, overrides={"a": [5, 6], "w": [1, 1]})
    run.save(tmp_path / "run.glrun")
    for each in (run, model.read_run(tmp_path / "run.glrun")):
        same(each["y"], floats(-6, -7))
        assert [tensor.key for tensor in each.overridden] == ["a", "w"] and "Overridden: 'a' and 'w'" in repr(each)
    same(model.run([floats(-1, 2)], runtime=runtime)["y"], floats(-11, -22))


def test_an_override_must_fit():
    with pytest.raises(gl.GraphLensError, match=r"override of 'a' expects float32 \[2\]"):
        gl.load(parse(SMALL)).run(overrides={"a": floats(1, 2, 3)})


def test_strict_float16_rounds_after_every_node_and_a_plain_run_says_that_it_does_not():
    model, x = gl.load(parse(HALVES)), np.array([[1, -2, 900, 3]], np.float16)
    strict = model.run([x], runtime=gl.Runtime("onnxruntime", strict=True))
    assert np.isinf(strict["root"]).all() and not strict["y"].any() and not strict.notes
    plain = model.run([x])
    same(plain["y"], run_directly(parse(HALVES), [x])[0])
    assert np.isfinite(plain["root"]).all() and "These show inf: 'square', 'power'" in plain.notes[0]
    wide = gl.load(parse(HALVES.replace("[1,4]", "[1,99999]")))
    assert "memory=" not in repr(wide.run()) and "A larger memory=" in repr(wide.run(memory=1 << 18))


def test_a_missing_provider_or_device_is_named():
    model = gl.load(parse(SMALL))
    with pytest.raises(gl.GraphLensError, match=r"no NoSuchExecutionProvider, only .*CPUExecutionProvider"):
        model.run(runtime=gl.Runtime("onnxruntime", providers="NoSuchExecutionProvider"))
    with pytest.raises(gl.GraphLensError, match="no device 'ABACUS'"):
        model.run(runtime=gl.Runtime("openvino", device="ABACUS"))


def test_another_provider_runs_and_names_the_nodes_that_fell_back():
    runtime = gl.Runtime("onnxruntime", python=environment("ort-openvino"), providers="OpenVINOExecutionProvider")
    sound = gl.load(parse(SMALL)).run([floats(-1, 2)], runtime=runtime)
    same(sound["b"], floats(11, 22))
    assert "fell back" not in repr(sound)
    mixed = parse("g (float[2,2] x) => (float y) { a = Abs(x) b = Add(a, x) [determinant] y = Det(b) }")
    run = gl.load(mixed).run([floats([1, 2], [3, 4])], runtime=runtime)
    assert run["y"] == pytest.approx(-8) and "to the CPU: 1 Det ('determinant')" in repr(run)


def test_custom_operators_come_from_their_library():
    python = environment("ort-extensions")
    library = subprocess.check_output(
        [python, "-c", "import onnxruntime_extensions as e; print(e.get_library_path())"], text=True
    )
    model = gl.load(
        onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18, "ai.onnx.contrib": 1]>
        g (string[1] x) => (string[1] y) { loud = ai.onnx.contrib.StringUpper(x) y = Identity(loud) }""")
    )
    assert "StringUpper" in model.run([["abc"]]).failures.message.iloc[0]
    for level in ("none", "all"):
        runtime = gl.Runtime("onnxruntime", python=python, custom_ops=library.strip(), optimize=level)
        assert model.run([["abc"]], runtime=runtime)["y"].tolist() == ["ABC"]


def test_without_onnxruntime_the_reference_evaluator_runs_and_says_so(monkeypatch):
    monkeypatch.setattr(Backend, "is_installed", property(lambda backend: backend.package != "onnxruntime"))
    run = gl.load(parse(SMALL)).run([floats(-1, 2)])
    same(run["y"], floats(-11, -22))
    assert run.runtime.startswith("onnx-reference") and "pip install onnxruntime" in repr(run)
    assert gl.runtimes().version.isna()["onnxruntime"]


def test_a_runtime_is_a_value():
    assert gl.Runtime("onnxruntime", optimize="none") == gl.Runtime("onnxruntime") != FAST
    runtime = gl.Runtime("onnxruntime", optimize="all", disable={"B", "A"}, providers=[("X", {"device_id": 1})])
    assert eval(f"gl.{runtime!r}") == runtime and len({runtime, FAST, gl.Runtime("onnxruntime", optimize="all")}) == 2
    with pytest.raises(AttributeError):
        runtime.name = "openvino"
    assert gl.runtimes().loc["onnxruntime", "options"]["optimize"] == "none"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tensorrt", {}, "no runtime 'tensorrt', only onnxruntime"),
        ("onnxruntime", {"optimise": "all"}, "no option 'optimise'.*optimize"),
        ("onnxruntime", {"optimize": "max"}, "optimize takes .*'extended'"),
        ("onnxruntime", {"optimize": "all", "strict": True}, "needs optimize='none'"),
        ("litert", {}, "does not run ONNX models"),
    ],
)
def test_a_wrong_runtime_says_what_there_is(name, options, message):
    with pytest.raises(gl.GraphLensError, match=message):
        gl.load(parse(SMALL)).run(runtime=gl.Runtime(name, **options))


def renamed_by_the_optimiser(text, **weights):
    proto, random = parse(text, opset=21), np.random.default_rng(0)
    for name, shape in weights.items():
        array = (
            random.integers(-99, 99, shape, np.int8) if name == "stored" else random.uniform(0.5, 2, shape).astype("f")
        )
        proto.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return onnx.shape_inference.infer_shapes(proto), [random.normal(size=(4, 4)).astype("f")]


@pytest.mark.parametrize(
    ("proto", "inputs"),
    [
        renamed_by_the_optimiser(
            """g (float[4,4] x) => (float[2,4,2] y) <int64[3] shape = {2, 2, 4}> { first = Tanh(x)
            product = MatMul(first, w) rows = Reshape(product, shape) channels = Transpose<perm = [0, 2, 1]>(rows)
            normalised = BatchNormalization(channels, gain, bias, mean, var) y = Relu(normalised) }""",
            w=(4, 4), gain=4, bias=4, mean=4, var=4,
        ),
        renamed_by_the_optimiser(
            """g (float[4,4] x) => (float[4,4] y) { first = Tanh(x) table = DequantizeLinear(stored, scale)
            turned = Transpose<perm = [1, 0]>(first) sum = Add(turned, table) back = Transpose<perm = [1, 0]>(sum)
            y = Neg(back) }""",
            stored=(4, 4), scale=(),
        ),
    ],
    ids=["batch norm", "transposed weight"],
)  # fmt: skip
def test_a_name_that_the_optimiser_gave_to_another_value_is_withheld(proto, inputs):
    run = gl.load(proto).run(inputs, runtime=gl.Runtime("onnxruntime", optimize="basic"))
    shown = [node.output[0] for node in proto.graph.node[:-1] if node.output[0] in run]
    assert "first" in shown
    for name, expected in zip(shown, run_directly(proto, inputs, expose=shown)[-len(shown) :], strict=True):
        np.testing.assert_allclose(run[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)


def test_tensors_after_a_loop_and_a_call_are_confirmed_in_an_optimised_run():
    text = """g (int64 n, float[1] x) => (float[1] y) { a = local.f(x)
        b = Loop(n, , a) <body = b (int64 i, bool go, float[1] s) => (bool go, float[1] t) { t = Neg(s) }> y = Abs(b) }"""
    model = gl.load(parse(text + function("f (v) => (w) { w = Add(v, v) }")))
    same(model.run([100_001, floats(1)], runtime=FAST)["b"], floats(-2))


@pytest.mark.parametrize("middle", ["Neg(n)", "Transpose(n)", "Concat<axis = 0>(n, n)"])
def test_float16_outputs_are_the_bare_runtimes_however_the_run_is_split(middle):
    """The square overflows float16, but the bare runtime never rounds it."""
    proto = parse(f"""g (float16[2,99999] x) => (float16[a,b] y) {{
        square = Mul(x, x) n = Neg(square) m = {middle} positive = Abs(m) y = Sqrt(positive) }}""")
    model, x = gl.load(proto), np.full((2, 99999), 300, np.float16)
    for memory in (None, 1 << 18):
        same(model.run([x], memory=memory)["y"], run_directly(proto, [x])[0])
    assert model.run([x])["y"].max() == 300 and "positive" in model.run([x])


@pytest.mark.parametrize("runtime", [None, FAST, "onnx-reference", "openvino"], ids=str)
def test_the_seed_decides_random_values_or_the_run_says_that_it_cannot(runtime):
    model = gl.load(parse("g (float[8] x) => (float[8] y) { y = RandomNormalLike(x) }"))
    first, again, other = (model.run([np.zeros(8, "f")], seed=seed, runtime=runtime) for seed in (0, 0, 1))
    if runtime == "openvino":
        assert "seed does not reach" in first.notes[0]
    else:
        assert first["y"].tolist() == again["y"].tolist() != other["y"].tolist() and not first.notes


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("int64[batch,n] x, int64[batch] x_lengths, float[3] scales", [5]),
        ("float[batch,2,n] x, int32[batch] length", [5]),
        ("float[n,batch,3] x, int32[batch] sequence_lens", [5] * 16),
        ("float[1,n] x, float[1,m] other, int64[1] other_len", [16]),
        ("float[2,7] x, int64[2] lengths", [7, 7]),
        ("float[1,n] x, int64[1] max_length", [1]),
    ],
)
def test_a_generated_length_fits_the_axis_that_it_measures(inputs, expected):
    name = next(word.strip(",") for word in inputs.split() if "len" in word)
    model = gl.load(parse(f"g ({inputs}) => (int64[k] y) {{ y = Cast<to = 7>({name}) }}"))
    assert model.run(dims={"n": 5} if "n]" in inputs or "[n" in inputs else None)["y"].tolist() == expected
