"""What counts as a divergence, and who is blamed for it."""

import gc
import tempfile

import numpy as np
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import conversions
import graphlens as gl
from conversions import compared, recorded_run, with_weights
from graphlens.api.facade import unwrap
from graphlens.comparison.compared_model import ComparedModel
from samples import floats, parse, run_directly

PORTS = "g (float[16,16] x) => (y)"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


X, W = {"x": normal(16, 16)}, normal(16, 16, seed=1) / 4


def row(comparison, key):
    return comparison.tensors.set_index("key_b").loc[key]


def layer(w=W):
    return with_weights("g (float[16,16] x) => (float[16,16] y) { m = MatMul(x, w) r = Relu(m) y = Tanh(r) }", w=w)


def four_bits(proto, _feeds):
    quantizer = MatMulNBitsQuantizer(proto, block_size=16, is_symmetric=False)
    quantizer.process()
    return quantizer.model.model


@pytest.mark.parametrize(
    ("convert", "key", "error"),
    [
        (conversions.static, "w_quantized", 0.01),
        (lambda *given: conversions.static(*given, per_channel=True), "w_quantized", 0.01),
        (conversions.qoperator, "w_quantized", 0.01),
        (conversions.dynamic, "w_quantized", 0.01),
        (four_bits, "w_Q4", 0.1),
    ],
    ids=["QDQ", "per channel", "QOperator", "dynamic", "4 bits"],
)
def test_quantised_onnx_tensors_are_the_numbers_that_they_stand_for(convert, key, error):
    run = recorded_run(convert(layer(), [X]), X)
    assert np.linalg.norm(run.dequantized(key) - W) < error * np.linalg.norm(W)
    for quantized in run.tensors.query("op.str.contains('QuantizeLinear') and slot == 0").index[:1]:
        assert run[quantized].dtype == np.uint8
        np.testing.assert_allclose(run.dequantized(quantized), X["x"], atol=0.02)
    comparison = gl.compare(recorded_run(layer(), X), run)
    assert comparison.agrees and comparison.tensors.rel_l2.max() < 0.1, comparison
    assert "quantised: 1 weight" in repr(comparison) and "Changed" not in repr(comparison)


def test_weights_quantised_by_blocks_are_what_the_runtime_makes_of_them():
    steps = np.random.default_rng(0).integers(-100, 100, (4, 6)).astype(np.int8)
    text = "g (float[1] x) => (y) { y = DequantizeLinear<axis = 1, block_size = 4>(q, s, z) }"
    proto = with_weights(text, 21, q=steps, s=normal(4, 2), z=steps[:, :2])
    expected = run_directly(proto, [floats(0)])[0]
    np.testing.assert_allclose(gl.load(proto).read_run({}).dequantized("q"), expected, rtol=1e-6)


def test_a_folded_activation_is_followed_and_a_ruined_scale_has_a_row():
    source = with_weights(PORTS + " { m = Gemm(x, w) r = Relu(m) h = Gemm(r, v) y = Tanh(h) }", w=W, v=W.T.copy())
    source.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [16, 16]))
    small = conversions.static(source, [X])
    assert "Relu" not in [node.op_type for node in small.graph.node] and compared(source, small, X).agrees
    scale = next(tensor for tensor in small.graph.initializer if tensor.name == "h_scale")
    scale.CopyFrom(numpy_helper.from_array(np.float32(0.8), scale.name))
    comparison = compared(source, small, X)
    assert comparison.culprit.key == "h_QuantizeLinear_Output" and "steps of 0.8" in comparison.culprit.explanation
    assert row(comparison, comparison.culprit.key).growth > 0.2 and row(comparison, "r").key_a == "m"


@pytest.mark.parametrize(("gain", "agrees"), [(1, True), (1.03, False)])
def test_float16_allows_for_rounding_and_no_more(gain, agrees):
    assert compared(layer(), conversions.float16(layer(W * np.float32(gain))), X).agrees is agrees


def test_a_clipped_mask_is_no_fault_and_an_overflow_is():
    text = """g (float[16,16] x, bool[16,16] keep) => (float[16,16] y) {
        mask = Where(keep, zero, lowest) s = Add(x, mask) p = Softmax(s) h = MatMul(p, w) square = Mul(h, h) y = Sqrt(square)
    }"""
    feed = X | {"keep": np.tri(16, dtype=bool)}
    for size, culprit in ((1, None), (2000, "square")):
        source = with_weights(text, zero=np.float32(0), lowest=np.finfo(np.float32).min, w=W * size)
        found = compared(source, conversions.float16(source), feed).culprit
        assert (found and found.key) == culprit


def test_an_overflow_to_minus_infinity_is_no_mask():
    run = recorded_run(
        with_weights(PORTS + " { r = Relu(x) y = Mul(r, w) }", w=np.float32(-1e6)), {"x": np.sign(X["x"])}
    )
    assert gl.compare(run, {"y": np.where(run["y"], -np.inf, 0).astype(np.float16)}).agrees is False


@pytest.mark.parametrize(("step", "agrees"), [(0.004, True), (2.6, False)])
def test_small_scores_beside_large_boxes_are_judged_at_their_own_scale(step, agrees):
    rng, ports = np.random.default_rng(0), "g (float[16,4] box, float[16,2] score) => (y)"
    feed = {"box": rng.uniform(0, 640, (16, 4)).astype("f"), "score": rng.uniform(0.3, 1, (16, 2)).astype("f")}
    a = with_weights(ports + " { y = Concat<axis = 1>(box, score) }")
    text = " { both = Concat<axis = 1>(box, score) q = QuantizeLinear(both, s, z) y = DequantizeLinear(q, s, z) }"
    b = with_weights(ports + text, s=floats(*[2.6] * 4, step, step), z=np.zeros(6, np.uint8))
    comparison = compared(a, b, feed)
    assert row(comparison, "y").rel_l2 < 0.01 and comparison.agrees is comparison.outputs_agree is agrees
    assert agrees or (comparison.culprit.key == "q" and "small channel" in comparison.culprit.explanation)


def test_a_mean_of_centred_numbers_is_noise():
    text = PORTS + " { m = ReduceMean(x, last) c = Sub(x, m) y = ReduceMean(c, last) }"
    run = recorded_run(with_weights(text, last=np.array([-1])), X)
    other = {"x": X["x"], "m": run["m"], "c": run["c"], "y": run["c"].mean(-1, keepdims=True, dtype=np.float64)}
    comparison = gl.compare(run, other)
    assert row(comparison, "y").rel_l2 > 0.1 and comparison.agrees


def test_a_given_tolerance_holds_for_every_element():
    run = recorded_run(layer(), X)
    wrong = run["m"].copy()
    wrong[3, 5] += 0.01
    values = X | {"m": wrong, "r": run["r"], "y": run["y"]}
    for atol in (0.009, 0.011):
        comparison = gl.compare(run, values, rtol=0, atol=atol)
        assert comparison.agrees is np.allclose(wrong, run["m"], 0, atol) and comparison.outputs_agree
    worst = unwrap(comparison).blame.measures.differences[unwrap(run).network.ref("m")].worst
    assert worst == (0, (3, 5), run["m"][3, 5], wrong[3, 5])


def test_a_slightly_changed_weight_is_blamed_and_not_the_node_that_magnifies_it():
    text = PORTS + " { t = Mul(x, k) d = Sub(t, x) u = Add(d, small) y = Mul(u, u) }"
    a, b = (with_weights(text, k=np.float32(k), small=np.float32(1e-3)) for k in (1, 1.00005))
    comparison = compared(a, b, X)
    assert comparison.agrees is False and comparison.culprit.key == "t" and not row(comparison, "t").diverges


def test_an_index_that_a_faulty_input_changed_is_not_blamed():
    text = PORTS + " { m = Mul(x, w) y = ArgMax<axis = 1, select_last_index = %d>(m) }"
    a, b = (with_weights(text % wrong, w=1 + wrong * W / 10) for wrong in (0, 1))
    comparison = compared(a, b, {"x": X["x"] + 200})
    assert row(comparison, "y").growth > row(comparison, "m").growth and comparison.culprit.key == "m"


def test_between_runtimes_any_node_can_be_at_fault():
    run = gl.load(parse(PORTS + " { e = Exp(x) t = Tanh(e) s = Sqrt(t) y = Neg(s) }")).run(X)
    e = np.exp(X["x"]) * np.float32(1.0005)
    s = np.sqrt(np.tanh(e)) * 3
    comparison = gl.compare(run, {"e": e, "t": np.tanh(e), "s": s, "y": -s, "unheard of": e})
    assert (comparison.first_divergence.key, comparison.culprit.key) == ("e", "s")
    assert "do not include its inputs" in repr(comparison) and "'unheard of'" in repr(comparison)
    assert "shape [16, 16] in a, [16, 1] in b" in gl.compare(run, {"e": e[:, :1]}, rtol=0.01).culprit.explanation


def test_a_dict_needs_its_inputs_or_the_caller_s():
    model, y = gl.load(parse(PORTS + " { y = Neg(x) }")), -X["x"]
    assert gl.compare(model, X | {"y": y}).agrees and gl.compare({"y": y}, model, inputs=X).agrees
    with pytest.raises(gl.GraphLensError, match="lacks the inputs"):
        gl.compare(model, {"y": y})


@pytest.mark.parametrize(
    ("body", "blamed"),
    [
        ("u = Sin(x) stray = Transpose(u) v = Reshape(stray, shape) w = Softmax(v) y = Flatten<axis = 0>(w)", "stray"),
        ("u = Sin(x) v = Reshape(u, wrong) w = Softmax(v) y = Flatten<axis = 0>(w)", "v"),
    ],
)
def test_a_wrong_layout_is_named_itself(body, blamed):
    shapes = {"shape": np.array([8, 32]), "wrong": np.array([32, 8])}
    a = with_weights(PORTS + " { s = Sin(x) r = Reshape(s, shape) p = Softmax(r) y = Flatten<axis = 0>(p) }", **shapes)
    comparison = compared(a, with_weights(f"{PORTS} {{ {body} }}", **shapes), X)
    assert comparison.first_divergence.key == comparison.culprit.key == blamed and row(comparison, blamed).diverges


def test_a_dropped_activation_whose_name_stays_is_named():
    b = with_weights(PORTS + " { r = MatMul(x, w) y = Tanh(r) }", w=W)
    assert "lacks the Relu" in compared(layer(), b, X).culprit.explanation


def test_operators_match_by_what_they_mean():
    a = with_weights("g (float[n,16] x) => (y) { m = MatMul(x, w) s = Sin(m) y = Neg(s) }", w=W)
    b = with_weights("g (float[n,16] x) => (z) { g = Gemm(x, v) c = Cos(g) z = Abs(c) }", v=W)
    changes = gl.compare(a, b).changes.query("what == 'operator' and key_b == 'g'")
    assert changes[["key_a", "old", "new"]].values.tolist() == [["m", "MatMul", "Gemm"]]


def test_a_default_spelled_out_or_moved_to_an_input_is_no_change():
    text = "g (float[1,2,4,4] x) => (y) { c = Conv%s(x, w) r = ReduceMean%s y = Softmax%s(r) }"
    w, spelled = normal(2, 2, 3, 3), "<strides = [1, 1], pads = [0, 0, 0, 0], kernel_shape = [3, 3], group = 1>"
    a = with_weights(text % ("", "<axes = [2]>(c)", ""), 13, w=w)
    b = with_weights(text % (spelled, "(c, axes)", "<axis = -1>"), w=w, axes=np.array([2]))
    assert gl.compare(a, b).changes[["change", "key_b"]].values.tolist() == [["added", "axes"]]
    changes = gl.compare(a, with_weights(text % ("", "<axes = [2]>(c)", "<axis = 1>"), 13, w=w)).changes
    assert changes[["change", "key_b", "name", "old", "new"]].values.tolist() == [["changed", "y", "axis", -1, 1]]


def test_a_weight_that_the_inputs_do_not_reach_is_named_all_the_same():
    text, table = "g (int64[2] ids) => (y) { rows = Gather(table, ids) y = Tanh(rows) }", normal(50, 4)
    changed = table.copy()
    changed[29, 3] = 5
    a, b = with_weights(text, table=table), with_weights(text, table=changed)
    for comparison in (gl.compare(a, b), with_run := compared(a, b, {"ids": np.array([0, 1])})):
        [change] = comparison.changes.itertuples()
        assert change[1:9] == ("changed", "rows", "rows", "weight", "table", table[29, 3], 5, (29, 3))
        assert "weight 'table' at [29, 3] is 5" in repr(comparison)
    assert with_run.agrees and "do not bring that out" in repr(with_run)


def test_the_verdict_says_what_it_rests_on():
    part = with_weights(PORTS + " { m = MatMul(x, w) }", w=W)
    part.graph.output[0].name = "m"
    comparison = gl.compare(layer(), part, run=True)
    assert comparison.agrees and comparison.outputs_agree is None
    assert all(text in repr(comparison) for text in ("b ends early", "Generated inputs: 'x'", "Compared 1 of b's 1 "))


def test_samples_are_read_once_and_only_the_worst_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    text = "g (float[2] x) => (y) <float top = {%d}> { t = Min(x, top) y = Neg(t) }"
    values, kept = [floats(1, 2), floats(1, 7), floats(9, 0), *[floats(1, 1)] * 5], []

    def samples():
        for x in values:
            kept.append(len(list(tmp_path.glob("*/values.bin"))))
            yield [x]

    gc.disable()  # Runs must go when they are dropped, not when the collector happens to look.
    try:
        comparison = gl.compare(parse(text % 100), parse(text % 5), samples=samples())
    finally:
        gc.enable()
    x, found = np.stack(values), row(comparison, "y")
    assert found.rel_l2 == pytest.approx(np.linalg.norm(x - np.minimum(x, 5)) / np.linalg.norm(x))
    assert (found.max_abs, found.worst_sample, comparison.culprit.key, comparison.outputs_agree) == (4, 2, "t", False)
    assert max(kept) <= 4 and unwrap(comparison).b.run.value((0, 0)).tolist() == [9, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"samples": []}, "empty"), ({"samples": X}, "iterable of inputs"), ({"samples": [X], "inputs": X}, "not both")],
)
def test_samples_that_make_no_sense(arguments, message):
    with pytest.raises(gl.GraphLensError, match=message):
        gl.compare(layer(), layer(), **arguments)


def test_a_model_without_metadata_takes_it_from_the_other():
    a, b = layer(), layer(W * 2)
    modules = {
        "name_scopes": "['', 'encoder.dense', 'linear']",
        "class_hierarchy": "['Net', 'torch.nn.Linear', 'aten.linear.default']",
    }
    for key, value in modules.items():
        a.graph.node[0].metadata_props.add(key=f"pkg.torch.onnx.{key}", value=value)
    comparison = compared(a, b, X)
    assert "Linear encoder.dense" in comparison.culprit.explanation and "dense" in row(comparison, "m").scope


def test_a_name_of_a_leads_to_what_it_became():
    fused = with_weights(PORTS + " { y = Gemm(x, w, w) }", w=W)
    result = unwrap(gl.compare(with_weights(PORTS + " { m = MatMul(x, w) y = Add(m, w) }", w=W), fused))
    assert result.b.network.key(result.matching.became(result.a.network.ref("m"))) == "y"


@pytest.mark.parametrize("split", [False, True])
def test_matching_a_wide_node_takes_linear_work(monkeypatch, split):
    def model(width, p):
        names = [f"{p}{at}" for at in range(width)]
        fan = [helper.make_node("Elu", [f"{p}x"], [name], alpha=at / 8) for at, name in enumerate(names)]
        nodes = [helper.make_node("Split", [f"{p}x"], names, num_outputs=width)] if split else fan
        ports = ([helper.make_tensor_value_info(p + name, 1, None)] for name in "xy")
        return helper.make_model(helper.make_graph([*nodes, helper.make_node("Sum", names, [f"{p}y"])], "g", *ports))

    calls, node = [], ComparedModel.node
    monkeypatch.setattr(ComparedModel, "node", lambda *given: calls.append(1) or node(*given))
    work = []
    for width in (30, 300):
        calls.clear()
        assert set(gl.compare(model(width, "a"), model(width, "b")).changes.change) == {"renamed"}
        work.append(len(calls))
    assert work[1] < 12 * work[0]


def test_a_softmax_of_large_logits_only_magnifies_their_rounding():
    text = "g (float[16,16] x) => (float[16,16] y) { m = MatMul(x, w) p = Softmax(m) y = Add(p, m) }"
    proto = with_weights(text, w=1 + W / 1000)
    feed = {"x": X["x"] + 300}
    logits = feed["x"].astype(np.float64) @ (1 + W / 1000)
    logits = logits.astype(np.float32)  # Rounded once, where the runtime rounds after each term.
    p = (powers := np.exp(logits - logits.max(-1, keepdims=True))) / powers.sum(-1, keepdims=True)
    comparison = gl.compare(proto, feed | {"m": logits, "p": p, "y": p + logits}, run=True)
    assert comparison.agrees and row(comparison, "p").rel_l2 > 1e-4, comparison


def test_a_norm_s_error_is_no_noise_for_being_smaller_than_its_input_s():
    text = "g (float[16,16] x) => (float[16,16] y) {{ m = Mul(x, gain) n = LayerNormalization<epsilon = {}>(m, one) y = Add(n, m) }}"
    a, b = (with_weights(text.format(e), gain=np.float32(100), one=np.ones(16, np.float32)) for e in (1e-5, 500.0))
    comparison = compared(a, conversions.float16(b), X)
    assert comparison.agrees is False and comparison.culprit.key == "n"


def test_a_gemm_that_an_optimiser_makes_of_a_batched_matmul_agrees():
    text = """g (float[1,16,16] x) => (float[1,16,16] y) {
        heads = Transpose<perm = [0, 2, 1]>(x) m = MatMul(heads, w) biased = Add(m, bias) y = Mul(biased, x) }"""
    proto = with_weights(text, w=W, bias=normal(16))
    optimised = conversions.optimised(proto)
    assert "Gemm" in {node.op_type for node in optimised.graph.node}
    assert compared(proto, optimised, {"x": normal(1, 16, 16)}).agrees


def test_one_wrong_element_diverges_though_the_whole_is_within_the_tolerance():
    x = normal(256, 256)
    run = recorded_run(parse("g (float[256,256] x) => (y) { y = Neg(x) }"), {"x": x})
    wrong = -x
    wrong[3, 5] += 0.001
    assert np.linalg.norm(wrong + x) < 1e-5 * np.linalg.norm(x)
    assert gl.compare(run, {"x": x, "y": wrong}).agrees is False
