"""Recordings of models that keep a state, against programs that pass it in."""

import numpy as np
import onnxruntime
import pytest

import graphlens as gl
import needs
from samples import parse
from stateful import stateful_attention

STEPS = np.random.default_rng(0).standard_normal((3, 3, 2, 2, 1, 32), np.float32)
"""q, k and v for each of three calls, with two beams."""
EXPORT = """attention (float[2,2,1,32] q, float[2,2,1,32] k, float[2,2,1,32] v, float[2,2,n,32] past_keys,
    float[2,2,n,32] past_values) => (float[2,2,1,32] y, float[2,2,m,32] keys, float[2,2,m,32] values)
    <float scale = {%r}, float shift = {%r}> {
    keys = Concat<axis=2>(past_keys, k) values = Concat<axis=2>(past_values, v) turned = Transpose<perm=[0,1,3,2]>(keys)
    products = MatMul(q, turned) scores = Mul(products, scale) weights = Softmax(scores)
    attended = MatMul(weights, values) y = Add(attended, shift) }"""


def passing(shift=1.0, resets=(), beams=(0, 1), passes_empty=True):
    """A loop over an ONNX model that takes its cache. Without `passes_empty`, its first call has no such inputs."""
    text = EXPORT % (2 / 32**0.5, shift)
    first = text.replace(", float[2,2,n,32] past_keys,\n    float[2,2,n,32] past_values", "")
    first = first.replace("past_keys, ", "").replace("past_values, ", "")
    first, later = (onnxruntime.InferenceSession(parse(each).SerializeToString()) for each in (first, text))
    with gl.record() as recording:
        for number, step in enumerate(STEPS):
            if is_start := number in (0, *resets):
                cache = [np.zeros((2, 2, 0, 32), np.float32)] * 2
            session = first if is_start and not passes_empty else later
            values = [*step, *(each[list(beams)] for each in cache)]
            _, *cache = session.run(None, dict(zip((each.name for each in session.get_inputs()), values, strict=False)))
    return recording


def keeping(cache="f32", beams=(0, 1), steps=STEPS):
    settings = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": cache}
    with gl.record() as recording:
        request = needs.openvino().Core().compile_model(stateful_attention(), "CPU", settings).create_infer_request()
        for step in steps:
            request.infer([*step, np.int32(beams)])
    return recording


@pytest.fixture(scope="module")
def kept():
    return keeping()


@pytest.fixture(scope="module")
def rounded():
    return keeping("u8")


def error(a, b, call):
    expected = a.outputs(call)["y"]
    return np.linalg.norm(b.outputs(call)["y"] - expected) / np.linalg.norm(expected)


def test_a_fault_is_diagnosed_with_the_state_of_its_call(kept):
    a, b = passing(shift=2.0)[2:], kept[2:]
    diagnosis = gl.diagnose(a, b)
    assert diagnosis.causes.key.tolist() == ["y"] and diagnosis.error == pytest.approx(error(a, b, 0), rel=1e-4)
    with pytest.raises(gl.GraphLensError, match="variables are shown as inputs"):
        diagnosis.comparison.fix()


def test_a_forgotten_reset_is_found_although_the_other_program_passes_no_cache(kept):
    comparison = gl.compare(passing(resets=[2], passes_empty=False), kept)
    assert comparison.samples.agrees.tolist() == [True, True, False] and comparison.culprit is None
    assert "With its state reset, b gives a's outputs" in repr(comparison)


def test_a_cache_that_the_model_has_yet_to_reorder_is_no_difference():
    comparison = gl.compare(passing(beams=(1, 0)), keeping(beams=(1, 0)))
    assert comparison.agrees and comparison.samples.inputs_agree.all()
    assert "Only a is given" not in repr(comparison) and "call 0" in repr(comparison)


def test_a_cache_that_rounds_raises_no_alarm(rounded):
    assert error(a := passing(), rounded, 2) > 1e-3
    assert (comparison := gl.compare(a, rounded)).agrees and "KV_CACHE_PRECISION=u8" in repr(comparison)


def test_rounding_hides_no_fault_of_its_own_size(rounded):
    assert error(a := passing(shift=1.01), rounded, 2) < 0.02
    assert (comparison := gl.compare(a, rounded)).agrees is False and comparison.culprit.key == "y"


def test_rounding_hides_no_wrong_input():
    steps = STEPS.copy()
    steps[2, 0] *= 1.05
    assert error(a := passing(), b := keeping("u8", steps=steps), 2) < 0.03
    assert (comparison := gl.compare(a, b)).agrees is False and "the program, not the model" in repr(comparison)
