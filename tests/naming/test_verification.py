"""An edit is read back, and refused if it changed the wiring."""

import pytest

import graphlens as gl
from graphlens.formats.onnx.document import OnnxDocument
from samples import parse

SOUND = "g (float[2] x, float[2] w) => (float[2] y) { t = Neg(x) u = Abs(w) y = Sub(t, u) }"


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("g (float[2] x, float[2] w) => (float[2] z) { t = Neg(x) u = Abs(w) z = Sub(u, t) }", "what .* reads"),
        ("g (float[2] x, float[2] w) => (float[2] z) { t = Neg(x) z = Sub(t, w) }", "which nodes"),
        ("g (float[2] x, float[2] w) => (float[2] z) { t = Neg(x) u = Abs(w) z = Add(t, u) }", "Sub"),
        (
            "g (float[2] x, float[2] w) => (float[2] z, float[2] t) { t = Neg(x) u = Abs(w) z = Sub(t, u) }",
            "the outputs",
        ),
    ],
)
def test_a_writer_that_does_more_than_the_plan_is_caught(monkeypatch, written, message):
    model, wrong = gl.load(parse(SOUND)), gl.load(parse(written))._inner.document
    monkeypatch.setattr(OnnxDocument, "edited", lambda self, plan: wrong)
    with pytest.raises(gl.GraphLensError, match=f"would change {message}"):
        model.rename({"y": "z"})
