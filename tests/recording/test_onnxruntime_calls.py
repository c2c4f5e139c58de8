"""Recording programs that use onnxruntime. What holds for every runtime is tested here too."""

import contextlib
import errno
import gc
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphlens as gl
import needs
from graphlens.values.tensor_file import TensorFile
from samples import floats, parse, same

SQUARES = "g (float[n] x) => (float[n] y, float[n] z) { minus = Neg(x) y = Mul(minus, minus) z = Add(y, minus) }"


@pytest.fixture(scope="module")
def ort():
    return needs.package("onnxruntime")


@pytest.fixture
def session(ort, tmp_path):
    (path := tmp_path / "squares.onnx").write_bytes(parse(SQUARES).SerializeToString())
    return ort.InferenceSession(path)


def test_a_loop_that_reuses_its_buffer_is_kept_call_by_call(session):
    x = floats(0, 0)
    with gl.record() as recording:
        for step in range(3):
            x[:] = step, 5
            (y,) = session.run(["y"], input_feed={"x": x})
            same(y, floats(step**2, 25))
            y[:] = -1
    session.run(None, {"x": x})
    calls = recording.calls
    assert (
        calls.drop(columns=["seconds", "source"]).values.tolist()
        == [["squares.onnx", "onnxruntime", {"x": (2,)}, None]] * 3
    )
    assert calls.source.str.fullmatch(r"test_onnxruntime_calls\.py:\d+").all() and (calls.seconds > 0).all()
    same(recording.outputs(1)["y"], floats(1, 25))
    same(recording.run(2)["minus"], floats(-2, -5))
    assert "optimize='all'" in recording.run(-1).runtime and recording.model(0) is recording.model(2)
    assert [part.inputs(0)["x"][0] for part in (recording[1:], recording[calls.index == 2], recording[[1]])] == [
        1,
        2,
        1,
    ]


def test_every_way_to_call(ort):
    (options := ort.SessionOptions()).intra_op_num_threads = 2
    session, done = ort.InferenceSession(parse(SQUARES).SerializeToString(), options), threading.Event()
    early, buffer = session.io_binding(), floats(4)
    early.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(floats(3)))
    early.bind_output("y")
    with gl.record() as recording:
        session.run(None, {"x": [1]})
        session.run_with_ort_values(["y"], {"x": ort.OrtValue.ortvalue_from_numpy(floats(2))})
        session.run_with_iobinding(early)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, [1], buffer.ctypes.data)
        binding.bind_output("z")
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        buffer[0] = 5
        session.run_with_iobinding(binding)
        session.run_async(["y"], feed := {"x": floats(6)}, lambda *_: done.set(), None)
        assert done.wait(60) and feed
    assert not recording.notes
    for call in range(6):
        same(recording.inputs(call)["x"], floats(call + 1))
        same(recording.outputs(call)["y"], floats((call + 1) ** 2))


def test_calls_from_threads_keep_their_own_values(session):
    with gl.record() as recording, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: session.run(["y"], {"x": floats(x)}), range(100)))
    pairs = sorted((recording.inputs(call)["x"].item(), recording.outputs(call)["y"].item()) for call in range(100))
    assert pairs == [(x, x * x) for x in range(100)]


def test_a_call_that_raises_is_kept_and_nothing_stays_patched(ort):
    text = "g (float[n] x, int64[1] i) => (float[1] y) { minus = Neg(x) [pick] y = Gather(minus, i) }"
    session = ort.InferenceSession(parse(text).SerializeToString())
    before = dict(vars(ort.InferenceSession)), dict(vars(ort.IOBinding)), list(sys.meta_path)
    with pytest.raises(Exception, match="out of data bounds"), gl.record() as recording:
        session.run(None, {"x": floats(1, 2), "i": np.array([7])})
    assert (dict(vars(ort.InferenceSession)), dict(vars(ort.IOBinding)), sys.meta_path) == before
    assert "out of data bounds" in recording.calls.error[0]
    same((run := recording.run())["minus"], floats(-1, -2))
    assert run.failures.name.tolist() == ["pick"]


@pytest.mark.parametrize("feed", [{"x": object()}, {"x": [[1], [2, 3]]}, {"x": np.zeros(2)}, {"misspelt": floats(1)}])
def test_a_call_with_a_wrong_input_is_kept(session, feed):
    with gl.record() as recording, contextlib.suppress(Exception):
        session.run(None, feed)
    assert recording.calls.error[0] in recording.run().notes[0]


def test_recordings_may_overlap(ort, session):
    first, second = gl.record().__enter__(), gl.record().__enter__()
    session.run(None, {"x": floats(1)})
    first.__exit__(None, None, None)
    session.run(None, {"x": floats(2)})
    second.__exit__(None, None, None)
    assert (len(first), len(second)) == (1, 2) and "run" not in vars(ort.InferenceSession)


def test_a_replay_that_gives_other_outputs_shows_no_inner_value(ort):
    text = "g (float[8] x) => (float[8] y) { noise = RandomNormalLike(x) y = Add(x, noise) }"
    session, feed = ort.InferenceSession(parse(text).SerializeToString()), {"x": np.zeros(8, np.float32)}
    with gl.record() as recording:
        outputs = [session.run(None, feed)[0] for _ in range(2)]
    same((run := recording.run(1))["y"], outputs[1])
    assert "noise" not in run and "another 'y'" in run.notes[0]


def test_a_model_that_is_exported_again_is_still_the_recorded_one(session, tmp_path):
    with gl.record() as recording:
        session.run(None, {"x": floats(3)})
    (tmp_path / "squares.onnx").write_bytes(parse(SQUARES.replace("Neg", "Abs")).SerializeToString())
    same(recording.run()["minus"], floats(-3))


def test_the_program_goes_on_at_the_limit_and_with_the_disk_full(session, monkeypatch):
    def program():
        return [session.run(["y"], {"x": floats(x)})[0].item() for x in range(4)]

    with gl.record(limit=2) as limited:
        assert program() == [0, 1, 4, 9]
    assert len(limited) == 2 and "limit of 2 calls" in repr(limited)

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with gl.record() as cut:
        program()
        monkeypatch.setattr(TensorFile, "write", full)
        assert program() == [0, 1, 4, 9]
    assert len(cut) == 4 and "No space left" in cut.notes[0]


def test_memory_stays_flat(session):
    feed = {"x": np.zeros(256, np.float32)}
    with gl.record():
        session.run(None, feed)
        tracemalloc.start()
        for _ in range(1000):
            session.run(None, feed)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert held < 1000 * 300  # Python fills some caches. Holding each call would take over 1,000 bytes.


def test_a_runtime_that_is_imported_inside_the_block(ort, session, tmp_path):
    code = f"""import sys, graphlens as gl
with gl.record() as recording:
    assert not {{"onnxruntime", "openvino", "torch"}} & set(sys.modules)
    import onnxruntime as ort
    ort.InferenceSession({str(tmp_path / "squares.onnx")!r}).run(None, {{"x": [3]}})
print(recording.outputs()["y"], "run" in vars(ort.InferenceSession))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["[9.]", "False"]


def test_mistakes_are_named(session):
    with pytest.raises(TypeError, match="PyTorch modules"):
        gl.record(session)
    with gl.record() as recording, pytest.raises(gl.GraphLensError, match="no calls"):
        recording.run()
    with pytest.raises(gl.GraphLensError, match="made once"), recording:
        pass
    with pytest.raises(gl.GraphLensError, match="0 calls"):
        recording[[3]]
