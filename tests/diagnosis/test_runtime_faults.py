"""Real faults of onnxruntime 1.32 and OpenVINO 2026.5. Each test first checks that the bare runtime still has it."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import graphlens as gl
import needs
from diagnosed import bare, normal, parsed

OPTIMISED = gl.Runtime("onnxruntime", optimize="all")
NORM = """g (float[4,4] x) => (float[4,4] y) <float two = {{2}}, float eps = {{0.00001}}> {{
    mean = ReduceMean<axes=[-1], keepdims={keep}>(x) centred = Sub({operands}) square = Pow(centred, two)
    variance = ReduceMean<axes=[-1], keepdims={keep}>(square) shifted = Add(variance, eps) deviation = Sqrt(shifted)
    unit = Div(centred, deviation) scaled = Mul(unit, gain) normed = Add(scaled, bias) y = Tanh(normed) }}"""
WIDE = """g (float[4,1] x) => (float[4,4] y) <float two = {2}, float eps = {0.00001}> {
    square = Pow(x, two) power = ReduceMean<axes=[-1]>(square) shifted = Add(power, eps) root = Sqrt(shifted)
    unit = Div(x, root) scaled = Mul(unit, gain) y = Tanh(scaled) }"""
AFFINE = {"gain": normal(0, 4), "bias": normal(1, 4)}
FAULTS = {
    "integer inverse": (
        parsed("g (int64[4] n, int64[4] k) => (int64[4] y) <int64 one = {1}> { i = Div(one, n) p = Mul(i, k) y = Neg(p) }"),
        {"n": np.array([2, 3, 1, 5]), "k": np.array([10, 9, 7, 20])},
    ),
    "swapped Sub": (parsed(NORM.format(keep=1, operands="mean, x"), 17, **AFFINE), {"x": normal(2, 4, 4)}),
    "keepdims": (parsed(NORM.format(keep=0, operands="x, mean"), 17, **AFFINE), {"x": normal(2, 4, 4)}),
    "wide scale": (parsed(WIDE, 17, gain=normal(0, 4)), {"x": normal(2, 4, 1)}),
    "float64 Clip": (
        parsed("g (double[8] x) => (double[8] y) <double lo = {-1}, double hi = {1}> { n = Neg(x) r = Relu(n) y = Clip(r, lo, hi) }"),
        {"x": normal(2, 8).astype(np.float64)},
    ),
    "large Mod": (
        parsed("g (int64[4] n) => (int64[4] y) <int64 m = {11}> { a = Abs(n) rest = Mod(a, m) y = Neg(rest) }"),
        {"n": np.array([5, 1111111119, 987654321, 2000000011])},
    ),
}  # fmt: skip


def is_right(model, feed, disabled=()):
    try:
        return np.allclose(bare(model, feed, "ORT_ENABLE_ALL", disabled)[0], bare(model, feed)[0], atol=1e-5)
    except Exception:
        return False


@pytest.mark.parametrize(
    ("fault", "wrong", "among", "innocent", "passes"),
    [
        ("integer inverse", "p", "i", "y", {"DivMulFusion"}),
        ("swapped Sub", "normed", "centred", "y", {"LayerNormFusionL1"}),
        ("keepdims", "normed", "mean", "y", {"LayerNormFusionL1", "SimplifiedLayerNormFusion"}),
        ("wide scale", "scaled", "unit", "y", {"SimplifiedLayerNormFusion"}),
        ("float64 Clip", "y", "r", "n", {"FuseReluClip"}),
    ],
)
def test_a_fault_of_the_optimiser_is_located_and_cured(fault, wrong, among, innocent, passes, tmp_path):
    model, feed = FAULTS[fault]
    if is_right(model, feed):
        pytest.skip("this onnxruntime does not have the fault")
    onnx.save(model, tmp_path / "model.onnx")
    diagnosis = gl.diagnose(tmp_path / "model.onnx", OPTIMISED, inputs=feed)
    keys = list(diagnosis.causes.key)
    assert keys[0] == wrong and among in keys and innocent not in keys
    assert set(diagnosis.causes.kind) == {"pass"}
    assert not diagnosis.comparison.agrees

    remedy = diagnosis.remedy()
    assert set(remedy.disable) == passes and remedy.error < 1e-5
    assert is_right(model, feed, remedy.disable)
    assert not any(is_right(model, feed, passes - {name}) for name in passes)
    exec(remedy.code, names := {})
    np.testing.assert_allclose(names["session"].run(None, feed)[0], bare(model, feed)[0], atol=1e-5)

    diagnosis.reproducer().save(tmp_path / "report")
    part, inputs = onnx.load(tmp_path / "report/model.onnx"), dict(np.load(tmp_path / "report/inputs.npz"))
    assert len(part.graph.node) == len(keys) and not is_right(part, inputs)


@pytest.mark.parametrize(("fault", "node"), [("large Mod", "rest"), ("keepdims", "mean"), ("wide scale", "scaled")])
def test_a_fault_of_openvino_is_located(fault, node):
    needs.openvino()
    model, feed = FAULTS[fault]
    diagnosis = gl.diagnose(model, "openvino", inputs=feed)
    if diagnosis.error < 1e-5:
        pytest.skip("this OpenVINO does not have the fault")
    assert node in set(diagnosis.causes.key) and "y" not in set(diagnosis.causes.key)
    assert set(diagnosis.causes.kind) == {"operator"}
    remedy = diagnosis.remedy()
    assert remedy.disable == [] and f"{node}_node" in remedy.exclude and remedy.error < 1e-5


def test_a_sound_optimisation_has_no_cause():
    model = parsed(NORM.format(keep=1, operands="x, mean"), 17, **AFFINE)
    diagnosis = gl.diagnose(model, OPTIMISED)
    assert diagnosis.causes.empty and diagnosis.remedy().disable == []
    assert "agree" in repr(diagnosis) and "Generated inputs: 'x'" in repr(diagnosis)
    with pytest.raises(gl.GraphLensError, match="no cause"):
        diagnosis.reproducer()


def test_the_command_writes_a_script_that_shows_the_fault_without_graphlens(tmp_path):
    model, feed = FAULTS["integer inverse"]
    if is_right(model, feed):
        pytest.skip("this onnxruntime does not have the fault")
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **feed)
    words = [
        "diagnose",
        "model.onnx",
        "--runtime",
        "onnxruntime:optimize=basic",
        "--inputs",
        "x.npz",
        "--reproducer",
        "report",
    ]
    done = subprocess.run([sys.executable, "-m", "graphlens", *words], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Remedy: disable DivMulFusion." in done.stdout
    shown = subprocess.run([sys.executable, "reproduce.py"], cwd=tmp_path / "report", capture_output=True, text=True)
    assert "Mismatched elements: 3 / 4" in shown.stderr
