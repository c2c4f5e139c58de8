"""Values of an IR, against OpenVINO itself, onnxruntime or numpy."""

import sys

import numpy as np
import psutil
import pytest

import graphlens as gl
import needs
from graphlens.api.facade import unwrap
from graphlens.execution.pool import WorkerPool
from ir_text import ir
from samples import DATA, floats, parse, same
from stateful import stateful_attention

FOLDER = DATA / "openvino"
X = np.arange(-5, 7, dtype=np.float32).reshape(2, 6)


@pytest.fixture(scope="module")
def load():
    """Loads models that share one worker."""
    needs.openvino()
    workers = WorkerPool()

    def load(source):
        unwrap(model := gl.load(source)).workers = workers
        return model

    return load


def converted(text):
    return needs.openvino().Core().read_model(parse(text).SerializeToString())


def test_every_tensor_is_what_openvino_gives_for_its_name(load):
    path = FOLDER / "detector/model.xml"
    run, core = load(path).run(), needs.openvino().Core()
    for name, expected in zip(["boxes", "scores", "depth"], needs.openvino_outputs(path, [run["image"]]), strict=True):
        same(run[name], expected)
    for name in ("conv", "features", "logits"):
        (real := core.read_model(path)).add_outputs(name)
        expected = core.compile_model(real, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(run["image"])[name]
        np.testing.assert_allclose(run[name], expected, atol=1e-6)


def test_tensors_that_share_a_name_keep_their_own_values(load):
    layers = [("Parameter", "P", "t"), ("Parameter", "P", "t"), ("Subtract", "P", "t", 1, 0), ("Abs", "P", "t", 2)]
    run = load(ir(*layers, ("Result", "P", None, 3))).run([floats(5, 1), floats(2, 2)])
    assert [run[node, 0].tolist() for node in range(4)] == [[5, 1], [2, 2], [-3, 1], [3, 1]]


@pytest.mark.parametrize("condition", [True, False])
def test_the_inside_of_if_and_loop(load, condition):
    run = load(FOLDER / "control").run({"x": X, "c": condition, "n": 3})
    taken, other, y = ("sum", "neg", X[:, :2] + floats(1, 2)) if condition else ("neg", "sum", -X[:, 4:])
    same(run[taken], y)
    with pytest.raises(gl.ValueUnavailable, match="not entered"):
        run[other]
    same(np.stack(run.occurrences("product")), np.stack([y * floats(1, 2) ** n for n in (1, 2, 3)]))
    assert [int(i) for i in run.occurrences("i")] == [0, 1, 2]


def test_a_loop_that_ends_itself_with_a_branch_inside(load):
    model = converted("""g (float[1] x, bool go) => (float[1] y) <float[1] two = {2}, float[1] top = {20}, float[1] mid = {5}> {
        y = Loop(, go, x) <body = l (int64 i, bool c, float[1] v) => (bool[1] more, float[1] next) {
            small = Less(v, mid)
            next = If(small) <then_branch = p () => (float[1] twice) { twice = Mul(v, two) },
                              else_branch = q () => (float[1] plus) { plus = Add(v, top) }>
            more = Less(next, top)
        }>
    }""")
    run = load(model).run([floats(2), True])
    assert [[float(v[0]) for v in run.occurrences(name)] for name in ("twice", "plus", "y")] == [[4, 8], [28], [28]]


def test_the_inside_of_a_tensor_iterator_that_walks_backwards(load):
    x = np.arange(8, dtype=np.float32).reshape(4, 2)
    run = load(FOLDER / "iterator").run([x, np.zeros((1, 2), np.float32)])
    same(np.concatenate(run.occurrences("after")), x[::-1].cumsum(0))


def test_a_body_that_cannot_be_repeated_shows_nothing(load):
    model = converted("""g (float[64] x, int64 n) => (float[64] y) {
        y = Loop(n, , x) <body = l (int64 i, bool c, float[64] v) => (bool more, float[64] next) {
            more = Identity(c)
            noise = RandomUniformLike(v)
            next = Add(v, noise)
        }>
    }""")
    run = load(model).run({"n": 2})
    if "noise" in run:  # It may show the numbers only if they are those that made the output.
        np.testing.assert_allclose(run["x"] + sum(run.occurrences("noise")), run["y"], rtol=1e-5)
    else:
        with pytest.raises(gl.ValueUnavailable, match=r"other results|changes the model's outputs"):
            run["noise"]


def test_packed_weights_strings_and_no_state_between_runs(load):
    model, x = load(FOLDER / "compressed"), floats([1, 2, 3])
    y = x @ np.arange(-4, 5, dtype=np.float32).reshape(3, 3) + floats(0.5, -1.5, 3)
    for _ in range(2):
        run = model.run([x])
        same(run["y"], y)
        same(run["total"], y + 1)


def test_overrides_and_only(load):
    model = load(FOLDER / "control")
    given = {"x": X, "c": True, "n": 1}
    run = model.run(given, overrides={"y": np.ones((2, 2), np.float32)})
    same(run["z"], floats([1, 2], [1, 2]))
    same(run["sum"], X[:, :2] + floats(1, 2))
    run = model.run(given, only="relu")
    assert "a" not in run and "z" not in run
    same(run["relu"], np.maximum(X[:, :2] + floats(1, 2), 0))


def test_an_input_of_unknown_rank_and_a_refusal(load):
    xml = ir(("Parameter", "X", "x"), ("Negative", "N", "y", 0), ("Result", "sink", None, 1))
    model = load(xml.replace(b'shape="2"', b'shape="..."').replace(b"<dim>2</dim>", b""))
    same(model.run([X])["y"], -X)
    same(model.run([X[0]])["y"], -X[0])
    with pytest.raises(gl.GraphLensError, match=r"OpenVINO cannot run it: .*Imaginary"):
        load(xml.replace(b"Negative", b"Imaginary")).run()


@pytest.mark.parametrize(("bounds", "size"), [("1..8", 8), ("32..", 32), ("..99", 16)])
def test_a_generated_input_stays_within_its_bounds(load, bounds, size):
    xml = ir(("Parameter", "X", "x"), ("Negative", "N", "y", 0), ("Result", "sink", None, 1))
    run = load(xml.replace(b'shape="2"', f'shape="{bounds}"'.encode()).replace(b">2<", b">-1<")).run()
    assert run["y"].shape == (size,)


def saved(model, folder):
    needs.openvino().save_model(model, path := folder / "model.xml", compress_to_fp16=False)
    return path


def test_a_residual_int8_network_has_inner_values_though_fusion_skips_a_quantiser(load, tmp_path):
    ov, random = needs.openvino(), np.random.default_rng(0)
    op = ov.opset13

    def quantized(node, low, high):
        return op.fake_quantize(node, *map(np.float32, (low, high, low, high)), 256)

    def convolved(node):
        weight = op.multiply(
            op.convert(op.constant(random.integers(-63, 64, (16, 16, 1, 1), np.int8)), "f32"), np.float32(0.005)
        )
        return op.convolution(node, weight, [1, 1], [0, 0], [0, 0], [1, 1])

    x = op.parameter([1, 16, 8, 8], np.float32, name="x")
    hidden = first = quantized(x, 0, 2.55)
    first.output(0).set_names({"first"})
    for _ in range(3):
        hidden = quantized(op.relu(op.add(quantized(convolved(hidden), -6.4, 6.35), hidden)), 0, 5.1)
    model = load(path := saved(ov.Model([convolved(hidden)], [x]), tmp_path))
    run = model.run()
    same(run[model.outputs.key[0]], needs.openvino_outputs(path, [image := run[model.inputs.key[0]]])[0])
    np.testing.assert_allclose(run["first"], np.round(image * 100) / 100, atol=1e-6)
    assert all(key in run for key in model.tensors.index)


def test_a_stateful_decoder_runs_on_generated_beams_with_its_own_cache_precision(load, tmp_path):
    (source := stateful_attention()).set_rt_info("f16", ["runtime_options", "KV_CACHE_PRECISION"])
    model = load(path := saved(source, tmp_path))
    feed = list(np.random.default_rng(0).standard_normal((3, 2, 2, 5, 32), np.float32))
    run = model.run(feed)
    assert run["beam_idx"].tolist() == [0, 1]
    same(run["y"], needs.openvino_outputs(path, [*feed, run["beam_idx"]])[0])
    assert "keys" in run and "y" in model.run()


def test_the_mean_that_version_10_subtracts(load):
    xml = ir(("Parameter", "x", "x"), ("Negative", "y", "y", 0), ("Result", "r", None, 1), version=10)
    mean = b'<pre-process reference-layer-name="x"><channel id="0"><mean value="5"/></channel></pre-process></net>'
    model = load(xml.replace(b'shape="2"', b'shape="1,1,2,2"').replace(b"</net>", mean))
    same(model.run([np.ones((1, 1, 2, 2), np.float32)])["y"], np.full((1, 1, 2, 2), 4, np.float32))


def test_control_characters_survive_loading_running_and_saving(load, tmp_path):
    ov, name = needs.openvino(), "a\x01\x1f\U000f0000&#02;"
    y = ov.opset13.negative(x := ov.opset13.parameter([2], np.float32))
    y.output(0).set_names({name})
    model = load(saved(ov.Model([y], [x]), tmp_path))
    same(model.run([floats(1, 2)])[name], floats(-1, -2))
    model.fix().save(tmp_path / "copy.xml")
    assert ov.Core().read_model(tmp_path / "copy.xml").output().names == {name}


@pytest.mark.skipif(sys.platform == "darwin", reason="psutil cannot list a process's maps on macOS")
def test_no_worker_keeps_the_weights_mapped(load, tmp_path):
    ov = needs.openvino()
    x = ov.opset13.parameter([1, 1200], np.float32)
    model = load(
        saved(ov.Model([ov.opset13.matmul(x, np.ones((1200, 1200), np.float32), False, False)], [x]), tmp_path)
    )
    model.run()
    maps = [
        each.path for child in psutil.Process().children() if child.status() != "zombie" for each in child.memory_maps()
    ]
    assert maps and not any(path.endswith("model.bin") for path in maps)
