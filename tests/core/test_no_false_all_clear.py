"""Where the values agree and b may still be wrong, the explorer and the report say so, and keep saying it."""

import numpy as np
import onnx
import pytest

import graphlens as gl
from components import click, part, settled
from diagnosed import bare, normal, parsed, warm

X = normal(0, 4, 8)
PORTS = "g (int64[2] n, int64[2] k) => (int64[2] y) <int64 one = {1}>"
FEED = {"n": np.array([2, 3]), "k": np.array([10, 9])}


def optimised_wrongly():
    """The optimiser takes 1 / n * k for k / n, which is another number for integers."""
    b = parsed(PORTS + "{ i = Div(one, n) y = Mul(i, k) }")
    if np.array_equal(bare(b, FEED, "ORT_ENABLE_ALL"), bare(b, FEED)):
        pytest.skip("this onnxruntime does not have the fault")
    return parsed(PORTS + "{ i = Div(one, n) j = Abs(i) y = Mul(j, k) }"), b, FEED


def refused():
    a, b = (parsed("g (float[4,8] x) => (float[4,8] y) { s = Sin(x) y = Tanh(s) }") for _ in "ab")
    b.graph.value_info.append(onnx.helper.make_tensor_value_info("s", onnx.TensorProto.FLOAT16, [4, 8]))
    return a, b, [X]


def not_run():
    text = """g (float[4,8] x, bool c) => (float[4,8] y) {{ y = If(c) <
        then_branch = yes () => (float[4,8] p) {{ p = {}(x) }}, else_branch = no () => (float[4,8] q) {{ q = Neg(x) }}> }}"""
    return parsed(text.format("Relu")), parsed(text.format("Tanh")), [X, np.array(False)]


@pytest.mark.parametrize(
    ("case", "words"), [(optimised_wrongly, "the optimiser is why"), (refused, "refuses b"), (not_run, "did not run")]
)
def test_the_alert_outlasts_the_notice_and_another_run(case, words, tmp_path):
    a, b, inputs = case()
    comparison = gl.compare(warm(a), warm(b), inputs=inputs)
    explorer = gl.explore(comparison)
    first = explorer.run
    click(part(explorer, "notice"), "dismiss")
    assert words in part(explorer, "caveats").html
    click(part(explorer, "toolbar"), "run")
    assert settled(explorer).run is not first and words in part(explorer, "caveats").html
    gl.report(comparison, tmp_path / "page.html")
    assert words in (tmp_path / "page.html").read_text().partition('<div class="gl-notices"')[2]


def test_the_diagnosis_of_an_optimisers_fault_shows_the_wrong_values():
    a, b, inputs = optimised_wrongly()
    explorer = gl.explore(gl.diagnose(warm(a), warm(b), inputs=inputs))
    assert explorer.run["y"].tolist() == bare(b, inputs, "ORT_ENABLE_ALL")[0].tolist()
    explorer.select("y")
    assert "diverges" in part(explorer, "value").html
