"""The experiments themselves: on a backend that is wrong on purpose, in subgraphs, and when things break."""

import dataclasses
import math
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic, quantize_static

import graphlens as gl
from diagnosed import Reader, bare, bare_error, normal, parsed, perceptron
from graphlens.api.facade import unwrap
from graphlens.backends.registry import BACKENDS
from graphlens.diagnosis import samples
from graphlens.diagnosis.subjects import Subjects
from graphlens.execution.capture import WorkerDied
from graphlens.values.distance import distance
from graphlens.values.tensor_file import TensorFile

CHAIN = "g (float[4,8] x) => (float[4,8] y) {{ s = {}(x) m = Mul(s, x) t = {}(m) y = Add(t, x) }}"
X = normal(0, 4, 8)


def chain(x, first=np.sin, second=np.tanh):
    return second(first(x) * x) + x


def error(right, got):
    return np.linalg.norm(right - got) / np.linalg.norm(right)


@pytest.fixture
def faulty(monkeypatch):
    """Makes a runtime that runs the `wrong` model in place of the one that it is given, whenever `is_wrong(request)`."""

    def register(wrong, is_wrong=lambda request: True, **abilities):
        real, document = BACKENDS["onnxruntime"], unwrap(gl.load(wrong)).document

        def prepare(given, request):
            return real.prepare(document if is_wrong(request) else given, request)

        backend = dataclasses.replace(real, name="faulty", prepare=prepare, own_defaults={}, **abilities)
        monkeypatch.setitem(BACKENDS, "faulty", backend)
        return gl.Runtime("faulty", threads=1)  # With the same options, the worker would reuse the sound program.

    return register


def test_each_fault_is_measured_alone_and_a_remedy_keeps_the_other(faulty):
    runtime = faulty(parsed(CHAIN.format("Cos", "Sin")))
    diagnosis = gl.diagnose(parsed(CHAIN.format("Sin", "Tanh")), runtime, inputs=[X])
    alone = [error(chain(X), chain(X, np.cos)), error(chain(X), chain(X, second=np.sin))]
    assert diagnosis.error == pytest.approx(error(chain(X), chain(X, np.cos, np.sin)), rel=1e-4)
    assert list(diagnosis.causes.key) == ["s", "t"] and diagnosis.comparison.culprit.key == "s"
    assert list(diagnosis.causes.error_alone) == pytest.approx(alone, rel=1e-4)
    assert list(diagnosis.causes.share) == pytest.approx(np.square(alone) / np.square(alone).sum(), rel=1e-3)
    assert diagnosis.remedy(nodes=1).error == pytest.approx(alone[1], rel=1e-4)
    # The restored node gets what b really gives it, so the earlier fault stays.
    second = unwrap(diagnosis).causes[1].nodes
    assert unwrap(diagnosis).error_left(second) == pytest.approx(alone[0], rel=1e-4)
    assert diagnosis.remedy().error == 0


def test_a_fault_that_takes_two_nodes_is_found_as_a_set(faulty):
    model = gl.load(parsed(CHAIN.format("Sin", "Tanh")))
    product, squash = (model.tensor(key).node for key in "mt")

    def fuses(request):
        has_both = request.region is None or {product, squash} <= request.region.nodes
        return has_both and (product, 0) not in request.keep | request.overridden

    diagnosis = gl.diagnose(model, faulty(parsed(CHAIN.format("Sin", "Sin")), fuses), inputs=[X])
    assert list(diagnosis.causes.key) == ["t", "m"] and list(diagnosis.causes.share) == [0.5, 0.5]
    assert diagnosis.causes.error_alone[0] == pytest.approx(error(chain(X), chain(X, second=np.sin)), rel=1e-4)


def test_the_worst_sample_is_the_one_that_is_searched_and_reproduced(faulty):
    """The fusion is harmless for small numbers, where sin and tanh are the same."""
    model = gl.load(parsed(CHAIN.format("Sin", "Tanh")))
    runtime = faulty(parsed(CHAIN.format("Sin", "Sin")), lambda request: len(request.keep) < 3)
    diagnosis = gl.diagnose(model, runtime, samples=[[X / 1000], [X], [X / 1000]])
    assert list(diagnosis.causes.key) == ["t"]
    a, b = (parsed(CHAIN.format("Sin", op)) for op in ("Tanh", "Sin"))
    (given,) = gl.diagnose(a, b, samples=[[X / 10], [X], [X / 5]]).reproducer().inputs.values()
    np.testing.assert_allclose(given, np.sin(X) * X, atol=1e-6)


def test_a_runtime_that_cannot_replay_gives_hints_without_shares(faulty):
    runtime = faulty(parsed(CHAIN.format("Sin", "Sin")), runs_regions=False, runs_inner_regions=False)
    diagnosis = gl.diagnose(parsed(CHAIN.format("Sin", "Tanh")), runtime, inputs=[X])
    assert diagnosis.is_estimate and diagnosis.causes.key[0] == "t"
    assert diagnosis.causes[["error_alone", "share"]].isna().all(axis=None) and math.isnan(diagnosis.remedy().error)
    assert "Hints" in repr(diagnosis) and "%" not in repr(diagnosis) + diagnosis._repr_html_()


@pytest.fixture(params=["switched", "hybrid"])
def either_experiment(request, monkeypatch):
    if request.param == "hybrid":
        monkeypatch.setattr(Subjects, "can_be_joined", False)


LOOP = """g (float[4,8] x) => (float[4,8] y) <int64 n = {{3}}, bool go = {{1}}> {{
    y = Loop(n, go, x) <body = step (int64 i, bool c, float[4,8] h) => (bool more, float[4,8] next) {{
        more = Identity(c) s = {}(h) m = Mul(s, x) next = {}(m) }}> }}"""
CALLED = """g (float[4,8] x) => (float[4,8] y) {{ h = local.F(x, x) g = local.F(h, x) y = local.F(g, x) }}
    <domain: "local", opset_import: ["": 18]> F (u, v) => (next) {{ s = {}(u) m = Mul(s, v) next = {}(m) }}"""


@pytest.mark.parametrize("text", [LOOP, CALLED], ids=["loop", "function"])
def test_faults_that_repeat_are_found_inside_and_feed_the_next_round(text, either_experiment):
    a, b, first, second = (parsed(text.format(*ops.split())) for ops in ("Sin Tanh", "Cos Sin", "Cos Tanh", "Sin Sin"))
    diagnosis, alone = gl.diagnose(a, b, inputs=[X]), [bare_error(a, each, [{"x": X}]) for each in (first, second)]
    assert dict(zip(diagnosis.causes.key, diagnosis.causes.error_alone, strict=True)) == pytest.approx(
        dict(zip(("s", "next"), alone, strict=True)), rel=1e-4
    )
    nodes = {cause.tensor_a: cause.nodes for cause in unwrap(diagnosis).causes}[unwrap(diagnosis).a.network.ref("s")]
    assert unwrap(diagnosis).error_left(nodes) == pytest.approx(alone[1], rel=1e-4)
    assert diagnosis.remedy().error == 0


def test_a_layer_in_the_branch_of_a_merged_decoder_is_excluded_by_its_name(tmp_path, monkeypatch):
    def branch(p):
        return f"""{p} () => (float[4,8] {p}_y) {{ [{p}_up] {p}_a = MatMul(x, w0) {p}_b = Mul({p}_a, gain)
            [{p}_down] {p}_c = MatMul({p}_b, w1) {p}_d = Tanh({p}_c) [{p}_head] {p}_y = MatMul({p}_d, w0) }}"""

    monkeypatch.chdir(tmp_path)
    gain, second = np.ones(8, np.float32), normal(2, 8, 8, scale=0.3)
    gain[3], second[3] = 400, 0
    text = f"g (float[4,8] x, bool c) => (float[4,8] y) {{ y = If<then_branch={branch('cached')}, else_branch={branch('first')}>(c) }}"
    onnx.save(parsed(text, w0=normal(1, 8, 8, scale=0.3), w1=second, gain=gain), "a.onnx")
    quantize_dynamic("a.onnx", "b.onnx", extra_options={"EnableSubgraph": True})
    feeds = [{"x": X, "c": np.array(taken)} for taken in (False, True)]
    remedy = gl.diagnose("a.onnx", "b.onnx", samples=feeds).remedy(nodes=2)
    assert set(remedy.exclude) == {"cached_down", "first_down"}
    remedy.model.save("restored.onnx")
    exec(remedy.code, {})
    for path in ("restored.onnx", "mended.onnx"):
        assert bare_error("a.onnx", path, feeds) == pytest.approx(remedy.error, rel=0.05)
    assert remedy.error < bare_error("a.onnx", "b.onnx", feeds) / 5


@pytest.mark.parametrize("quantize", [quantize_static, quantize_dynamic])
def test_the_switched_model_gives_the_hybrid_s_answers(quantize, tmp_path, monkeypatch):
    model, feeds = perceptron()
    paths = tmp_path / "a.onnx", tmp_path / "b.onnx"
    onnx.save(model, paths[0])
    quantize(*paths, *[Reader(feeds)] * (quantize is quantize_static), op_types_to_quantize=["MatMul"])

    def answers():
        diagnosis = gl.diagnose(*paths, inputs=feeds[0])
        return diagnosis.causes.set_index(["key", "kind"]).error_alone.to_dict(), diagnosis.remedy(nodes=2).error

    fast = answers()
    monkeypatch.setattr(Subjects, "can_be_joined", False)
    causes, left = answers()
    assert causes == pytest.approx(fast[0], rel=0.01) and left == pytest.approx(fast[1], rel=0.01)


@pytest.mark.parametrize("deaths", [1, 2])
def test_a_worker_s_death_is_no_evidence(deaths, monkeypatch):
    capture, calls = samples.capture, []

    def dying(*arguments):
        calls.append(None)
        if 3 <= len(calls) < 3 + deaths:
            raise WorkerDied("the worker stopped early")
        return capture(*arguments)

    monkeypatch.setattr(samples, "capture", dying)
    a, b = parsed(CHAIN.format("Sin", "Tanh")), parsed(CHAIN.format("Cos", "Sin"))
    if deaths == 1:
        assert np.isfinite(gl.diagnose(a, b, inputs=[X]).causes.error_alone).all()
    else:
        with pytest.raises(gl.GraphLensError, match="worker stopped"):
            gl.diagnose(a, b, inputs=[X])


def test_a_full_disk_is_named(monkeypatch):
    write = TensorFile.write

    def full(file, value, *rest):
        if isinstance(value, list):  # A sample's outputs.
            raise OSError(28, "No space left on device")
        return write(file, value, *rest)

    monkeypatch.setattr(TensorFile, "write", full)
    with pytest.raises(gl.GraphLensError, match="TMPDIR"):
        gl.diagnose(parsed(CHAIN.format("Sin", "Tanh")), parsed(CHAIN.format("Cos", "Tanh")), inputs=[X])


SMALL = "g (float[4,8] x) => (float[4,8] y) <float s = {{1e-7}}> {{ d = Mul(x, s) p = {}(d) y = Div(p, s) }}"
SQUARE = "g (float[4,8] x) => (float[4,8] y) { q = Mul(x, x) y = Sqrt(q) }"
HALF = "g (float[4,8] x) => (float[4,8] y) { h = Cast<to=10>(x) q = Mul(h, h) r = Sqrt(q) y = Cast<to=1>(r) }"


@pytest.mark.parametrize(
    ("a", "b"), [(SMALL.format("Relu"), SMALL.format("Abs")), (SQUARE, HALF)], ids=["tiny", "half"]
)
def test_a_reproducer_fails_from_any_folder_until_it_is_fixed_and_tells_nothing_of_the_user(a, b, tmp_path):
    a, b = parsed(a), parsed(b)
    for node in (*a.graph.node, *b.graph.node):
        node.metadata_props.add(
            key="pkg.torch.onnx.stack_trace", value='File "/private/net.py", line 3, in f\n    secret(x)'
        )
    gl.diagnose(a, b, inputs=[np.sign(X) * 512]).reproducer().save(folder := tmp_path / "bug")
    assert not any(word in path.read_bytes() for path in folder.iterdir() for word in (b"private", b"secret"))
    assert b"AssertionError" in subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True).stderr
    os.replace(folder / "reference.onnx", folder / "model.onnx")
    assert subprocess.run([sys.executable, folder / "reproduce.py"]).returncode == 0


def test_a_mask_hides_no_error_from_either_verdict():
    text, mask = "g (float[4,8] x) => (float[4,8] y) { h = Mul(x, w) y = Add(h, mask) }", np.float32([0] * 7 + [-1e9])
    diagnosis = gl.diagnose(*(parsed(text, w=np.float32(w), mask=mask) for w in (1, 1.5)), inputs=[X])
    assert diagnosis.error == pytest.approx(0.5) == diagnosis.comparison.tensors.rel_l2.iloc[-1]
    assert list(diagnosis.causes.key) == ["h"]


def test_labels_are_equal_or_not_and_pixels_are_numbers():
    labels = np.zeros(100, np.int64)
    flipped = [np.concatenate([[rival], labels[1:]]) for rival in (1, 999)]
    assert [distance(labels, each).rel_l2 for each in flipped] == [0.1, 0.1]
    sound = np.full(10**6, 30000, np.int16)
    off = distance(sound, np.concatenate([sound[:1] + 1, sound[1:]]))
    assert off.rel_l2 < 1e-7 and off.exceeds_rounding, "one step of an integer is no rounding"


def test_an_opset_that_changes_a_meaning_is_named():
    a, b = (parsed("g (float[2,2,8] x) => (float[2,2,8] y) { y = Softmax<axis=1>(x) }", opset) for opset in (11, 13))
    diagnosis = gl.diagnose(a, b, inputs=[X.reshape(2, 2, 8)])
    assert "opset 13" in diagnosis.causes.explanation[0] and "opset 13" in repr(gl.compare(a, b))
    assert diagnosis.remedy().error == 0


def test_a_changed_branch_that_did_not_run_withholds_the_all_clear():
    text = """g (float[4,8] x, bool c) => (float[4,8] y) {{ y = If(c) <
        then_branch = cached () => (float[4,8] p) {{ p = {}(x) }}, else_branch = first () => (float[4,8] q) {{ q = Neg(x) }}> }}"""
    a, b, feed = parsed(text.format("Relu")), parsed(text.format("Tanh")), [X, np.array(False)]
    comparison = gl.compare(a, b, inputs=feed)
    assert comparison.agrees is None and "'cached'" in repr(comparison) and gl.compare(a, a, inputs=feed).agrees
    assert "Not all of b was tested" in repr(gl.diagnose(a, b, inputs=feed))


def test_a_file_that_is_wrong_only_in_a_default_session_fails():
    """The optimiser takes 1 / n * k for k / n, which is another number for integers."""
    ports, feed = (
        "g (int64[2] n, int64[2] k) => (int64[2] y) <int64 one = {1}>",
        {"n": np.array([2, 3]), "k": np.array([10, 9])},
    )
    a, b = (
        parsed(ports + "{ i = Div(one, n) j = Abs(i) y = Mul(j, k) }"),
        parsed(ports + "{ i = Div(one, n) y = Mul(i, k) }"),
    )
    if np.array_equal(bare(b, feed, "ORT_ENABLE_ALL"), bare(b, feed)):
        pytest.skip("this onnxruntime does not have the fault")
    comparison = gl.compare(a, b, inputs=feed)
    assert comparison.agrees is comparison.outputs_agree is False and "optimiser is why" in repr(comparison)
    assert gl.compare(a, b, inputs=feed, runtime="onnxruntime").agrees and gl.compare(b, b, inputs=feed).agrees
    assert gl.diagnose(a, b, inputs=feed).remedy().disable == ["DivMulFusion"]


def test_a_file_that_the_runtime_refuses_agrees_with_nothing_and_blames_no_sound_node():
    a, b = (parsed(CHAIN.format("Sin", "Tanh")) for _ in "ab")
    b.graph.value_info.append(onnx.helper.make_tensor_value_info("m", onnx.TensorProto.FLOAT16, [4, 8]))
    comparison, causes = gl.compare(a, b, inputs=[X]), gl.diagnose(a, b, inputs=[X]).causes
    assert comparison.agrees is False and "onnxruntime refuses b" in repr(comparison)
    assert list(causes.key) == ["m"] and "float16" in causes.explanation[0]


@pytest.mark.parametrize(("own", "culprit"), [(1.02, "t"), (1.004, "s")])
def test_without_replay_a_node_is_blamed_only_if_the_error_grows_tenfold_there(own, culprit):
    model = gl.load(parsed("g (float[4,8] x) => (float[4,8] t) { s = Sin(x) t = Neg(s) }"))
    s = np.sin(X) * np.float32(1.001)
    recorded = model.read_run({"x": X, "s": np.sin(X), "t": -np.sin(X)})
    other = gl.load(parsed("g (float[4,8] x) => (float[4,8] t) { s = Sin(x) t = Neg(s) }")).read_run(
        {"x": X, "s": s, "t": -s * np.float32(own)}
    )
    unwrap(other).store.runtime = "a device"
    assert gl.compare(recorded, other).culprit.key == culprit


def test_an_operator_that_passes_these_inputs_on_is_not_taken_for_none():
    a, b = (parsed(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}") for op in ("Relu", "Neg"))
    assert "b has Neg where a has Relu" in gl.compare(a, b, inputs=[[1, 2]]).culprit.explanation


def test_a_relu_that_is_gone_is_told_from_one_that_the_quantiser_folded(tmp_path):
    text = "g (float[4,8] x) => (float[4,8] y) {{ s = Add(x, x) r = {}(s) y = Mul(r, x) }}"
    sound, dropped, replaced = (parsed(text.format(op)) for op in ("Relu", "Relu", "Sigmoid"))
    del dropped.graph.node[1]
    dropped.graph.node[1].input[0] = "s"
    told = []
    for source in (sound, dropped, replaced):
        onnx.save(source, tmp_path / "a.onnx")
        quantize_static(tmp_path / "a.onnx", tmp_path / "b.onnx", Reader([{"x": X}]))
        told.append(" ".join(gl.diagnose(sound, tmp_path / "b.onnx", inputs=[X]).causes.explanation))
    assert ["b lacks the Relu" in each for each in told] == [False, True, False] and "Sigmoid where a has Relu" in told[
        2
    ]


def test_tensors_that_only_stand_in_like_places_are_no_evidence():
    """b's hidden units are in another order, which does no harm. Its last operator is slightly wrong."""
    text = "g (float[4,8] x) => (float[4,8] y) {{ {0} = MatMul(x, u{0}) m = MatMul({0}, v{0}) y = {1}(m) }}"
    first, second = normal(1, 8, 8), normal(2, 8, 8)
    a = parsed(text.format("h", "Relu"), uh=first, vh=second)
    b = parsed(text.format("k", "LeakyRelu"), uk=first[:, ::-1], vk=second[::-1])
    assert gl.compare(a, b, inputs=[X]).culprit.key == "y"
    assert list(gl.diagnose(a, b, inputs=[X]).causes.key) == ["y"]


def test_an_outlier_channel_is_found_in_any_sample(tmp_path):
    a = parsed("g (float[4,16] x) => (float[4,16] y) { y = MatMul(x, w) }", w=normal(0, 16, 16))
    feeds = [{"x": normal(seed, 4, 16)} for seed in range(3)]
    feeds[2]["x"][:, 5] = 90
    quantize_dynamic(a, tmp_path / "b.onnx")
    told = " ".join(gl.diagnose(a, tmp_path / "b.onnx", samples=feeds).causes.explanation)
    assert "channel 5 reaches 90" in told


def test_a_step_before_a_reshape_whose_shape_was_folded_is_called_added():
    text = "g (float[4,8] x) => (float[4,2,4] y) {{ t = Tanh(x) {} }}"
    a = parsed(
        text.format("n = Shape<end = 1>(t) s = Concat<axis = 0>(n, rest) y = Reshape(t, s)"), rest=np.array([2, 4])
    )
    b = parsed(text.format("u = Sin(t) y = Reshape(u, folded)"), folded=np.array([4, 2, 4]))
    cause = gl.diagnose(a, b, inputs=[X]).causes.iloc[0]
    assert (cause.key, cause.explanation) == ("y", "Only b has the Sin after 't'.")
