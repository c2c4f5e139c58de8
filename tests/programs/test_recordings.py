"""Comparing and diagnosing two recordings, and a recording as the samples."""

import base64
import contextlib
import io
import re

import numpy as np
import onnxruntime
import pytest

import graphlens as gl
import needs
from components import part
from samples import floats, parse
from stateful import stateful_attention

IMAGE = np.random.default_rng(0).random((1, 3, 8, 8), np.float32)
COLOURS = """colours (float[1,3,8,8] image) => (float[1,3,8,8] y) <float[3,1,1] gain = {1, 2, 4}> {
    scaled = Mul(image, gain) y = %s(scaled) }"""
# Each step's token is the largest score, which depends on the position.
DECODER = """decoder (int64[1] token, float[past] cache) => (float[3] scores, float[all] present)
    <float[3] pitch = {1, 2, 3}> {
    real = Cast<to=1>(token) present = Concat<axis=0>(cache, real) length = Shape(%s)
    position = Cast<to=1>(length) phase = Mul(position, pitch) scores = Sin(phase) }"""


def session(text):
    return onnxruntime.InferenceSession(parse(text).SerializeToString())


def classified(*images, op="Sqrt"):
    model = session(COLOURS % op)
    with gl.record() as recording:
        for image in images:
            with contextlib.suppress(Exception):
                model.run(None, {"image": np.ascontiguousarray(image)})
    return recording


def decoded(counted="present", steps=4, choose=np.argmax):
    model, token, cache = session(DECODER % counted), 0, floats()
    with gl.record() as recording:
        for _ in range(steps):
            scores, cache = model.run(None, {"token": np.array([token]), "cache": cache})
            token = choose(scores)
    return recording


@pytest.fixture(scope="module")
def restarted():
    """b takes the position from the new token alone, which is right in the first call."""
    return decoded(), decoded("real")


def test_equal_programs_agree():
    comparison = gl.compare(decoded(), decoded())
    assert comparison.agrees and comparison.samples.agrees.all() and "All 4 calls agree" in repr(comparison)
    assert comparison.samples.shapes[2] == {"token": (1,), "cache": (2,)}


def test_the_first_call_that_differs_names_the_node_and_later_ones_blame_none(restarted):
    comparison = gl.compare(*restarted)
    assert comparison.samples.agrees.tolist() == [True, False, False, False]
    assert comparison.samples.inputs_agree.tolist() == [True, True, False, False]
    assert comparison.agrees is False and comparison.culprit.key == "length"
    assert "Call 1 is the first" in repr(comparison) and "At call 2 the programs pass different" in repr(comparison)
    assert gl.diagnose(*restarted).causes.key.tolist() == ["length"]


def test_the_strip_marks_the_calls_and_opens_at_the_first_that_differs(restarted, tmp_path):
    explorer = gl.explore(comparison := gl.compare(*restarted))
    assert explorer.call == 1 and explorer.selection.key == "length"
    marks = re.findall(r'aria-label="Call \d, ([^"]*)"', part(explorer, "calls").html)
    assert marks == ["agrees", "differs", "has other inputs", "has other inputs"]
    explorer.call = 3
    assert np.array_equal(explorer.run["scores"], restarted[1].outputs(3)["scores"])
    explorer.close()
    gl.report(comparison, tmp_path / "calls.html")


def test_another_choice_of_token_is_not_the_fault_of_a_model(tmp_path):
    comparison = gl.compare(decoded(), decoded(choose=np.argmin))
    assert comparison.agrees is False and comparison.culprit is None and comparison.first_divergence is None
    assert "It is [2] in b, and [1] in a" in repr(comparison) and "chosen different tokens" in repr(comparison)
    gl.report(comparison, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "has another value" in page and "[2] in b" not in page


def test_programs_of_other_lengths_are_inconclusive():
    comparison = gl.compare(decoded(), decoded(steps=2))
    assert comparison.agrees is None and "a made 4 calls and b 2" in repr(comparison)


def test_reversed_channels_are_named_first_and_shown(tmp_path):
    a, b = classified(IMAGE, IMAGE), classified(IMAGE, IMAGE[:, ::-1])
    comparison = gl.compare(a, b)
    assert "channels reversed" in repr(comparison).splitlines()[1] and comparison.culprit is None
    pictures = re.findall(r'base64,([^"]+)"', comparison._repr_html_())
    left, right = (np.array(needs.package("PIL.Image").open(io.BytesIO(base64.b64decode(x)))) for x in pictures)
    assert np.array_equal(left[..., ::-1], right) and np.abs(left - IMAGE[0].transpose(1, 2, 0) * 255).max() < 3
    gl.report(comparison, tmp_path / "page.html")
    assert pictures[0] not in (tmp_path / "page.html").read_text("utf-8")
    diagnosis = gl.diagnose(a, b)
    got, expected = b.outputs(1)["y"], a.outputs(1)["y"]
    assert diagnosis.causes[["key", "kind"]].values.tolist() == [["image", "input"]]
    assert diagnosis.error == pytest.approx(np.linalg.norm(got - expected) / np.linalg.norm(expected), rel=1e-4)


def test_a_wrong_input_does_not_hide_a_wrong_model():
    a, b = classified(IMAGE), classified(IMAGE * 255, op="Exp")
    assert "255 times larger" in repr(comparison := gl.compare(a, b)) and comparison.culprit.key == "y"
    assert gl.diagnose(a, b).causes.kind.tolist() == ["input", "operator"]


@pytest.mark.parametrize(
    ("image", "words"), [(IMAGE.transpose(0, 2, 3, 1), "channels last"), (IMAGE.astype(float), "is float64")]
)
def test_a_call_that_fails_for_its_input_is_explained(image, words):
    verdict = repr(gl.compare(classified(IMAGE), classified(image)))
    assert words in verdict and "In b it failed" in verdict and "the program, not the model" in verdict


def test_the_layout_that_a_model_asks_for_is_no_difference():
    text = COLOURS.replace("[1,3,8,8] image", "[1,8,8,3] pixels") % "Sqrt"
    model = session(text.replace("scaled =", "image = Transpose<perm=[0,3,1,2]>(pixels) scaled ="))
    with gl.record() as recording:
        model.run(None, {"pixels": IMAGE.transpose(0, 2, 3, 1).copy()})
    comparison = gl.compare(classified(IMAGE), recording)
    assert comparison.agrees and comparison.samples.inputs_agree.all()


def called(text, **feed):
    with gl.record() as recording:
        session(text).run(None, feed)
    return recording


@pytest.mark.parametrize(("names", "kind"), [("qp", "name"), ("uv", "input")])
def test_inputs_in_the_wrong_ports_are_blamed_on_the_names_or_the_program(names, kind):
    text = "g (float[8] {0}, float[8] {1}) => (float[8] z) {{ e = Exp({0}) s = Sin({1}) z = Sub(e, s) }}"
    x, y = IMAGE[0, 0, :2]
    a, b = called(text.format(*"pq"), p=x, q=y), called(text.format(*names), **{names[0]: y, names[1]: x})
    diagnosis = gl.diagnose(a, b)
    assert diagnosis.causes.kind.tolist() == [kind] * 2 and diagnosis.comparison.culprit is None


def test_counted_inputs_that_are_alike_by_chance_do_not_pair():
    text = "g (float[1] x, int64[1] {0}) => (float[1] y) {{ y = Neg(x) }}"
    a, b = (called(text.format(name), x=floats(1), **{name: np.array([0])}) for name in ("position_ids", "beam_idx"))
    assert "Only b is given 'beam_idx'" in repr(gl.compare(a, b))


def test_a_state_that_was_not_reset_is_the_fault_of_the_program(tmp_path):
    (ov := needs.openvino()).save_model(stateful_attention(), path := tmp_path / "model.xml", compress_to_fp16=False)
    feed = dict.fromkeys("qkv", np.ones((1, 2, 1, 32), np.float32))

    def program(resets):
        with gl.record() as recording:
            settings = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
            request = ov.Core().compile_model(path, "CPU", settings).create_infer_request()
            for step in range(3):
                if resets and step == 2:
                    request.reset_state()
                request.infer(feed | {"v": feed["v"] * step, "beam_idx": np.int32([0])})
        return recording

    comparison = gl.compare(program(True), program(False))
    assert comparison.samples.agrees.tolist() == [True, True, False] and comparison.culprit is None
    assert "b's state 'keys'" in repr(comparison) and "the program, not the model" in repr(comparison)


def test_a_recording_gives_the_samples_of_the_model_that_fits():
    with gl.record() as recording:
        session(COLOURS % "Sqrt").run(None, {"image": IMAGE})
        for length in (0, 2):
            session(DECODER % "present").run(None, {"token": np.array([1]), "cache": floats(*[1] * length)})
    a, b = parse(DECODER % "present"), parse(DECODER % "real")
    assert gl.compare(a, b, samples=recording).samples.agrees.to_dict() == {1: True, 2: False}
    assert gl.diagnose(a, b, samples=recording).causes.key.tolist() == ["length"]


def test_what_does_not_go_with_recordings_is_refused(restarted):
    with gl.record() as empty:
        pass
    for arguments, options, words in [
        ((restarted[0], parse(DECODER % "real")), {}, "samples=recording"),
        (restarted, {"resize": True}, "resize"),
        ((restarted[0], empty), {}, "Recording b has no calls"),
    ]:
        for function in (gl.compare, gl.diagnose):
            with pytest.raises(gl.GraphLensError, match=words):
                function(*arguments, **options)
