import gc
import sys
import tempfile
import venv

import ml_dtypes
import numpy as np
import onnx
import pandas as pd
import pytest

import graphlens as gl
from samples import DATA, floats, parse, same


@pytest.fixture(scope="module")
def model():
    return gl.load(
        parse("g (float[n,2] x, int64[n] i, float[2] w) => (float[n,2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    )


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": {"y": floats(1)}}, r"'y' is not an input.*'x' \(float32 \[n, 2\]\)"),
        ({"inputs": {"x": np.ones((1, 2))}}, r"expects float32 \[n, 2\], but got float64"),
        ({"inputs": {"x": floats([1, 2, 3])}}, r"expects float32 \[n, 2\], but got shape \[1, 3\]"),
        ({"inputs": {"i": [0.5]}}, "expects int64"),
        ({"inputs": {"x": [[1, 2], [3]]}}, "expects float32"),
        ({"inputs": {"x": floats([1, 2]), "x:0": floats([1, 2])}}, "twice"),
        ({"inputs": [1, 2, 3]}, "at most 2"),
        ({"inputs": floats([1, 2])}, "as a dict"),
        ({"dims": {"m": 1}}, "'n'"),
        ({"dims": {"n": 10**12}}, "generated at most"),
        ({"memory": "2GB"}, "bytes"),
        ({"python": "no-such-python"}, "not a program"),
    ],
)
def test_a_wrong_argument_says_what_was_expected(model, arguments, message):
    with pytest.raises(gl.GraphLensError, match=message):
        model.run(**arguments)


def test_the_advice_for_a_quantised_input_keeps_its_numbers(tmp_path):
    model = gl.load(DATA / "tflite/int8_conv/model.tflite")
    key, x = model.inputs.key[0], np.full(model.inputs["shape"][0], 0.4, np.float32)
    with pytest.raises(gl.GraphLensError, match="quantised") as caught:
        model.run([x])
    stored = eval(str(caught.value).partition("convert it with ")[2].rstrip("."))
    np.savez(tmp_path / "x.npz", **{key: stored})
    np.testing.assert_allclose(model.read_run(tmp_path / "x.npz").dequantized(key), x, atol=0.02)


def test_missing_inputs_are_generated_to_fit_the_given_ones(model):
    run = model.run({"x": [[1, 2]] * 3})
    assert run["i"].shape == (3,)
    assert [tensor.key for tensor in run.generated] == ["i"]
    assert "Generated inputs: 'i'" in repr(run)
    same(run["y"], floats(*[[1, 4]] * 3))


def test_generation_follows_the_seed(model):
    first, again, other = (model.run(seed=seed, dims={"n": 5})["x"] for seed in (1, 1, 2))
    same(first, again)
    assert first.shape == (5, 2) and (first != other).all()


def test_an_input_replaces_its_default_in_that_run_only(model):
    run = model.run({"x": floats([1, 1]), "w": floats(5, 6)})
    run["y"][:] = 0
    same(run["y"], floats([5, 6]))
    same(run["w"], floats(5, 6))
    same(model.constant("w"), floats(1, 2))


def test_statistics_agree_with_numpy():
    x = (1e4 + np.random.default_rng(0).normal(size=200_000)).astype(np.float32)
    x[:6] = [np.nan, np.inf, -np.inf, 0, 0, 0]
    row = gl.load(parse("g (float[?] x) => (float[?] y) { y = Identity(x) }")).run([x]).stats.loc["y"]
    finite = x[3:].astype(np.float64)
    assert list(row[["min", "max", "mean", "std"]]) == pytest.approx(
        [0, finite.max(), finite.mean(), finite.std()], rel=1e-10
    )
    assert list(row[["nan", "inf", "zeros", "size"]]) == [1, 2, 3, 200_000]


def test_values_from_an_npz(model, tmp_path):
    np.savez(tmp_path / "values.npz", y=floats([3, 4]))
    run = model.read_run(tmp_path / "values.npz")
    same(run["y"], floats([3, 4]))
    assert "y" in run and "x" not in run
    with pytest.raises(gl.ValueUnavailable, match="is not in"):
        run["x"]


def test_an_npz_of_bfloat16(tmp_path):
    np.savez(tmp_path / "v.npz", x=np.array([1.5], ml_dtypes.bfloat16))
    run = gl.load(parse("g (bfloat16[1] x) => (bfloat16[1] y) { y = Identity(x) }")).read_run(tmp_path / "v.npz")
    assert run["x"].tolist() == [1.5]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"z": floats(1)}, "no tensor answers"),
        ({"y": floats(1, 2, 3)}, "another model"),
        ({"y": np.array([print], object)}, "plain arrays"),
    ],
)
def test_an_npz_that_does_not_fit(model, tmp_path, arrays, message):
    np.savez(tmp_path / "values.npz", **arrays)
    with pytest.raises(gl.GraphLensError, match=message):
        model.read_run(tmp_path / "values.npz")


def test_a_dict_s_unknown_keys_and_wrong_shapes_are_named_and_the_rest_is_read(model):
    run = model.read_run({"x": floats([1, 2]), "y": floats(1, 2, 3), "z": floats(1)})
    same(run["x"], floats([1, 2]))
    same(run["y"], floats(1, 2, 3))
    assert "float32 [3] for 'y'" in run.notes[0] and "'z'" in run.notes[1]
    with pytest.raises(gl.ValueUnavailable, match="recorded as int8"):
        model.read_run({"y": np.int8([[1, 2]])})["y"]


def test_temporary_files_go_with_the_run(model, scratch):
    run = model.run()
    assert [path.name for path in scratch.glob("*/*")] == ["values.bin"]
    del run
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_missing_runtime_gets_its_install_command(model, tmp_path):
    venv.create(tmp_path, symlinks=sys.platform != "win32")
    with pytest.raises(gl.GraphLensError, match="pip install onnxruntime"):
        model.run(python=tmp_path / ("Scripts" if sys.platform == "win32" else "bin") / "python")


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("uint8", [np.array([300, -1])]),
        ("uint8", pd.DataFrame([[300, 1]])),
        ("int32", [np.array([2**40, 1])]),
        ("int64", [np.array([2**63, 1], np.uint64)]),
        ("int4", [[8, 1]]),
        ("float16", [np.array([1e5, 1.0])]),
        ("string", [["a", 1]]),
    ],
)
def test_numbers_that_do_not_fit_are_refused_in_any_container(dtype, value):
    model = gl.load(parse(f"g ({dtype}[1,2] x) => ({dtype}[1,2] y) {{ y = Identity(x) }}", opset=21))
    with pytest.raises(gl.GraphLensError, match=r"out of bounds|neither numbers nor strings"):
        model.run({"x": value})


def test_numbers_that_fit_are_taken_from_any_container():
    model = gl.load(parse("g (uint8[1,2] x) => (uint8[1,2] y) { y = Identity(x) }"))
    for value in ([np.array([255, 0])], pd.DataFrame([[255, 0]])):
        same(model.run({"x": value})["y"], np.array([[255, 0]], np.uint8))


def test_a_value_that_refuses_to_be_an_array_is_a_clear_error(model):
    class Stubborn:
        def __array__(self, dtype=None, copy=None):
            raise RuntimeError("it lives elsewhere")

    with pytest.raises(gl.GraphLensError, match=r"input 'x'.*it lives elsewhere"):
        model.run({"x": Stubborn()})


CACHED = """g (float[b,seq] x, float[b,past] old, float[b,TOTAL] MASK) => (float[b,?] y) {
    new = Neg(x) k = Concat<axis = 1>(old, new) y = Mul(k, MASK) }"""


@pytest.mark.parametrize(("total", "mask"), [("total", "attention_mask"), ("n", "m"), ('"past + 1"', "attention_mask")])
@pytest.mark.parametrize(
    ("arguments", "length"),
    [({}, 32), ({"dims": {"past": 0, "seq": 3}}, 3), ({"inputs": {"x": np.ones((2, 5), np.float32)}}, 21)],
)
def test_a_generated_mask_is_as_long_as_the_past_and_the_new_tokens(total, mask, arguments, length):
    run = gl.load(parse(CACHED.replace("TOTAL", total).replace("MASK", mask))).run(**arguments)
    same(run["y"], np.concatenate([run["old"], -run["x"]], 1) * run[mask])
    assert run["y"].shape[1] == length


def test_a_given_mask_decides_the_length_of_the_past():
    model = gl.load(parse(CACHED.replace("TOTAL", "total").replace("MASK", "mask")))
    assert model.run({"x": floats([1, 2]), "mask": floats([1] * 7)})["old"].shape == (1, 5)


def test_a_failure_on_generated_inputs_says_so():
    run = gl.load(parse("g (float[n] x) => (float[3,?] y) <int64[2] s = {3, -1}> { y = Reshape(x, s) }")).run()
    with pytest.raises(gl.ValueUnavailable, match=r"(?s)inputs were generated: 'x' \[16\].*dims="):
        run["y"]


def test_a_saved_run_names_no_folder(tmp_path):
    folder = tmp_path / "private"
    folder.mkdir()
    proto = parse("g (float[2] x) => (float[2] y, float[2] z) { y = Add(x, w) z = Add(x, v) }")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(floats(1, 2), name) for name in "vw")
    onnx.save(proto, folder / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0)
    (folder / "w").unlink()
    (folder / "v").write_bytes(b"\0")
    np.savez(folder / "values.npz", x=floats(1, 2))
    model = gl.load(folder / "m.onnx")
    for run in (model.run(), model.read_run(folder / "values.npz")):
        run.save(tmp_path / "run.glrun", overwrite=True)
        assert "y" not in run and b"private" not in (tmp_path / "run.glrun").read_bytes()
