"""Replaying regions of ONNX models, held against numpy and the bare runtime."""

import numpy as np
import onnx
import pytest

import graphlens as gl
from graphlens.api.facade import unwrap
from graphlens.graph.region import region_of
from needs import openvino
from samples import floats, function, parse, run_directly, same

FAST = gl.Runtime("onnxruntime", optimize="all")
CHAIN = """g (float[2] x, float[2] other) => (float[2] y, float[2] z) <float[2] w = {10, 20}> {
    a = Neg(x) b = Add(a, w) y = Mul(b, b) z = Abs(other) }"""
BRANCH = """g (bool c, float[2] x) => (float[2] y) <float k = {3}> { a = Neg(x) twice = Add(k, k)
    y = If(c) <then_branch = t () => (float[2] q) <float h = {1}> { p = Mul(a, twice) q = Add(p, h) },
               else_branch = e () => (float[2] r) { r = Abs(a) }> }"""
LOOP = """g (int64 n, float[1] x, float[1] step) => (float[1] y) {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[1] s) => (bool go, float[1] u) { t = Add(s, step) u = Neg(t) }> }"""
NESTED = """g (int64 n, float[1] x, bool c) => (float[1] y) {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[1] s) => (bool go, float[1] u) {
        u = If(c) <then_branch = t () => (float[1] q) { p = Neg(s) q = Mul(p, s) },
                   else_branch = e () => (float[1] r) { r = Abs(s) }> }> }"""
LEAKY = function("f <slope> (v) => (out) { m = Neg(v) out = LeakyRelu<alpha: float = @slope>(m) }")
CALLS = "g (float[1] x) => (float[1] y) { a = local.f<slope = 0.5>(x) y = local.f<slope = 0.25>(a) }" + LEAKY


@pytest.fixture(scope="module", params=["onnxruntime", FAST, "onnx-reference"], ids=["plain", "optimised", "reference"])
def replay(request):
    """Gives a function from a model's text, the outputs and the feed to each output's values, and the run."""
    workers = unwrap(gl.load(parse(CHAIN))).workers

    def replayed(text, outputs, feed, runtime=request.param):
        model = unwrap(gl.load(parse(text) if isinstance(text, str) else text))
        model.workers, ref = workers, model.network.ref
        feed = {ref(name): value for name, value in feed.items()}
        run = model.run_region(region_of(model.network, map(ref, outputs), feed), feed, runtime)
        values = [[each.tolist() for each in run.occurrences(ref(o))] if run.has(ref(o)) else None for o in outputs]
        return values, run

    return replayed


def test_each_region_of_a_union_gets_its_own_inputs_of_any_size(replay):
    values, run = replay(CHAIN, ["a", "b", "y"], {"x": floats(1, 2, 3), "a": floats(5, 6), "b": floats(3)})
    assert values == [[[-1, -2, -3]], [[15, 26]], [[9]]]
    assert len(run.store.values) == 3


def test_openvino_replays_a_region_of_an_onnx_model(replay):
    openvino()
    feed = {"x": floats(1, 2, 3), "a": floats(5, 6)}
    assert replay(CHAIN, ["a", "y"], feed, "openvino")[0] == [[[-1, -2, -3]], [[225, 676]]]


def test_a_constant_can_be_fed(replay):
    assert replay(CHAIN, ["b"], {"a": floats(1, 2), "w": floats(3, 4)})[0] == [[[4, 6]]]


def test_a_node_that_fails_is_named_and_other_regions_have_values(replay):
    values, run = replay(CHAIN, ["a", "y", "z"], {"x": floats(1, 2, 3), "other": floats(-1)})
    assert values == [[[-1, -2, -3]], None, [[1]]]
    assert [run.network.nodes[node].op for node in run.store.failures] == ["Add"]


def test_a_region_does_not_pass_for_a_plain_run_with_the_same_tensors():
    model = gl.load(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"))
    network = unwrap(model).network
    region = region_of(network, [network.ref("y")], ())
    same(model.run([floats(1)], runtime=FAST)["y"], floats(-1))
    same(
        unwrap(model).run_region(region, {network.ref("x"): floats(1, 2)}, FAST).value(network.ref("y")), floats(-1, -2)
    )


def test_a_sequence_can_be_fed(replay):
    text = "g (float[1] x) => (float[2] y) { s = SequenceConstruct(x, x) y = ConcatFromSequence<axis = 0>(s) }"
    assert replay(text, ["y"], {"s": [floats(1), floats(2)]})[0] == [[[1, 2]]]


def test_an_optimised_region_shows_the_optimisers_fault(replay):
    text = "g (int64[1] n, int64[1] k) => (int64[1] y) <int64 one = {1}> { i = Div(one, n) p = Mul(i, k) y = Neg(p) }"
    feed = {"n": np.array([2]), "k": np.array([10])}
    for runtime in (FAST, "onnxruntime"):
        expected = -run_directly(parse(text), feed, optimise=runtime is FAST)[0]
        assert replay(text, ["p"], feed, runtime)[0] == [[expected.tolist()]]


def test_a_region_with_its_quantisers_gets_the_integer_kernel(replay):
    """Only that kernel sums whole numbers, so only it is exact where float32 drops the small terms."""
    proto = parse("""g (uint8[1,n] q) => (uint8[1,1] y) <float one = {1}, uint8 zero = {0}, uint8 mid = {128}> {
        x = DequantizeLinear(q, one, mid) w = DequantizeLinear(stored, one, zero)
        product = MatMul(x, w) y = QuantizeLinear(product, one, mid) }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.full((60_000, 1), 255, np.uint8), "stored"))
    half = np.random.default_rng(0).integers(200, 256, (1, 30_000))
    feed = {"q": np.concatenate([half, 256 - half], 1).astype(np.uint8)}
    feed["q"][0, :30_000].sort()
    assert run_directly(proto, feed)[0] != 128
    assert replay(proto, ["y"], feed, FAST)[0] == [[[[128]]]]


def test_a_region_in_a_branch_runs_without_the_condition(replay):
    assert replay(BRANCH, ["p", "q"], {"a": floats(1, 2), "p": [floats(7, 8)]})[0] == [[[6, 12]], [[8, 9]]]
    assert replay(BRANCH, ["q"], {"p": [floats(1), floats(2)], "h": [np.float32(5)]})[0] == [[[6], [7]]]
    assert replay(BRANCH, ["q"], {"p": []})[0] == [None]


def test_a_running_branch_takes_a_value_inside(replay):
    feed = {"c": np.True_, "a": floats(1, 2), "p": [floats(7, 8)]}
    assert replay(BRANCH, ["y", "p", "q"], feed)[0] == [[[8, 9]], [[6, 12]], [[8, 9]]]


def test_a_region_in_a_loop_runs_once_for_each_value(replay):
    feed = {"s": [floats(1), floats(2)], "t": [floats(5), floats(6)], "step": floats(10)}
    assert replay(LOOP, ["t", "u"], feed)[0] == [[[11], [12]], [[-5], [-6]]]


def test_a_running_loop_takes_a_value_in_each_iteration(replay):
    feed = {"n": np.int64(2), "x": floats(0), "step": floats(1), "t": [floats(5), floats(6)]}
    assert replay(LOOP, ["y", "u"], feed)[0] == [[[-6]], [[-5], [-6]]]
    assert replay(LOOP, ["y", "u"], feed | {"n": np.int64(3)})[0] == [None, [[-5], [-6]]]


def test_values_of_nested_graphs_are_paired_only_where_that_is_certain(replay):
    outer = [floats(2), floats(3)]
    assert replay(NESTED, ["q"], {"s": outer, "p": [floats(5), floats(7)]})[0] == [[[10], [21]]]
    values, run = replay(NESTED, ["q"], {"s": outer, "p": [floats(5)]})
    assert values == [None] and "not known which values" in run.reason(run.network.ref("q"))


def test_each_occurrence_in_a_function_has_the_attributes_of_its_call(replay):
    feed = {"m": [floats(-4), floats(-4)]}
    assert replay(CALLS, ["out"], feed)[0] == [[[-2], [-1]]]
    assert replay(CALLS, ["y", "out"], feed | {"a": floats(0)})[0] == [[[-1]], [[-2], [-1]]]
