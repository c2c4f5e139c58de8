"""A worker's life: it stays warm, it ends, and it leaves nothing behind."""

import contextlib
import gc
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import onnx
import psutil
import pytest

import graphlens as gl
from graphlens.api.facade import unwrap
from graphlens.execution import pool
from graphlens.execution.capture import RunArguments, WorkerDied
from graphlens.execution.process import WorkerProcess
from samples import chain, floats, parse, same

LOOP = """g (int64 n, float[w] x) => (float[w] y) {
    y = Loop(n, , x) <body = b (int64 i, bool go, float[w] s) => (bool go, float[w] t) { t = Neg(s) }> }"""
LONG = [10**6, floats(1)]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def workers():
    """Gives the child processes that have been started since."""
    assert gl.load(chain(1)).tensor("t1").dtype  # Starts the process that infers types, which stays and is no worker.
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def stored(folder):
    return sum(path.stat().st_size for path in folder.glob("*/*"))


def test_one_worker_serves_a_model_until_it_is_dropped(workers):
    model = gl.load(chain(3))
    model.run()
    first = workers()
    for only in ("t1", "t2", "t3", "t1", None):
        same(model.run([floats(1, 2, 3, 4)], only=only)[only or "t1"], floats(1, 2, 3, 4) * (1 if only == "t2" else -1))
    assert len(first) == 1 and workers() == first
    del model
    gc.collect()
    assert not workers()


def test_an_idle_worker_ends(workers, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0.01)
    model = gl.load(chain(1))
    model.run()
    assert until(lambda: not workers())
    same(model.run([floats(1, 2, 3, 4)])["t1"], -floats(1, 2, 3, 4))


def test_a_worker_that_died_between_runs_is_replaced(workers):
    model = gl.load(chain(1))
    model.run()
    for worker in workers():
        worker.kill()
        with contextlib.suppress(ChildProcessError):  # graphlens may have seen it go first.
            os.waitid(os.P_PID, worker.pid, os.WEXITED | os.WNOWAIT)
    same(model.run([floats(1, 2, 3, 4)])["t1"], -floats(1, 2, 3, 4))


def test_a_worker_is_known_to_be_dead_while_another_thread_reaps_it(workers, monkeypatch):
    with contextlib.closing(WorkerProcess("graphlens.backends.onnxruntime.worker", None)) as process:
        monkeypatch.setattr(subprocess.Popen, "poll", lambda _: None)  # What it answers during another thread's poll.
        assert process.is_alive
        workers().pop().kill()
        assert until(lambda: not process.is_alive)


@pytest.mark.parametrize("crash", [False, True])
def test_an_interrupt_or_a_crash_leaves_nothing_behind_and_the_next_run_works(scratch, workers, crash):
    killed = []

    def progress(done, total):
        if done and not crash:
            raise KeyboardInterrupt
        if done and not killed:  # Only once: this is called again while graphlens reaps the worker.
            killed.extend(workers())
            for worker in killed:
                worker.kill()

    model = gl.load(parse(LOOP))
    with pytest.raises(WorkerDied, match="stopped early") if crash else pytest.raises(KeyboardInterrupt):
        unwrap(model).run(RunArguments(LONG), progress=progress)
    assert not workers() and not list(scratch.iterdir())
    same(model.run([3, floats(1)])["y"], floats(-1))


@pytest.mark.parametrize(
    "runtime", ["onnxruntime", gl.Runtime("onnxruntime", optimize="all"), "onnx-reference"], ids=str
)
def test_no_state_passes_to_the_next_run(runtime):
    model = gl.load(parse("g (float[9] x) => (float[9] y) { y = RandomNormalLike<seed = 1.0>(x) }"))
    same(model.run(runtime=runtime)["y"], model.run(runtime=runtime)["y"])


def test_a_warm_worker_notices_that_the_file_changed(tmp_path):
    proto = parse("g (float[n] x) => (float[n] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2 << 20, np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx")
    model = gl.load(tmp_path / "m.onnx")
    assert model.run([floats(1)])["y"][0] == 2
    (tmp_path / "m.onnx").write_bytes(b"")
    with pytest.raises(gl.GraphLensError, match="has changed"):
        model.run([floats(1)])


def test_a_worker_holds_large_weights_twice_only_for_programs_that_take_turns(tmp_path, monkeypatch):
    proto = parse("g (float[n] x) => (float[n] y) { s = Add(x, w)  y = Neg(s) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(2 << 20, np.float32), "w"))
    onnx.save(proto, tmp_path / "m.onnx")
    model, tasks, perform = gl.load(tmp_path / "m.onnx"), [], WorkerProcess.perform
    monkeypatch.setattr(WorkerProcess, "perform", lambda *args: tasks.append(args[1]) or perform(*args))
    for name, expected in [("s", 2), ("y", -2)] * 2 + [("s", 2)]:
        assert model.run([floats(1)], only=name, memory=15 << 20)[name][0] == expected
    assert [len(task.other_slots) for task in tasks] == [0, 0, 1, 1, 1]
    assert [task.program is None for task in tasks] == [False, False, False, True, True]


@pytest.mark.parametrize("end", ["terminate", "kill"])
def test_values_leave_the_disk_however_the_process_ends(tmp_path, end):
    onnx.save(parse(LOOP), tmp_path / "m.onnx")
    (folder := tmp_path / "scratch").mkdir()
    code = "import sys, graphlens as gl; m = gl.load(sys.argv[1]); kept = m.run([1, [1]]); m.run([10**6, [1]])"
    with subprocess.Popen(
        [sys.executable, "-c", code, tmp_path / "m.onnx"], env=os.environ | {"TMPDIR": str(folder)}
    ) as process:
        assert until(lambda: len(list(folder.glob("graphlens-*/values.bin"))) == 2)
        getattr(process, end)()
    assert until(lambda: not list(folder.glob("graphlens-*")))


def test_a_loop_whose_inside_is_not_asked_for_runs_in_the_runtime(scratch):
    run = gl.load(parse(LOOP)).run([1_000_001, floats(1)], only="y")  # More than the worker would step through.
    same(run["y"], floats(-1))
    assert stored(scratch) < 100


def test_a_loop_keeps_iterations_up_to_its_share_of_the_disk_and_still_ends_right(scratch):
    x = np.ones(1000, np.float32)
    run = gl.load(parse(LOOP)).run([301, x], disk=100_000)
    same(run["y"], -x)
    assert stored(scratch) <= 100_000 and 0 < len(run.occurrences("t")) < 20
    assert "Later iterations were not kept" in repr(run)


def test_a_run_stops_at_its_disk_limit(scratch):
    with pytest.raises(gl.GraphLensError, match=r"more than 10,000 bytes.*only="):
        gl.load(chain(9, width=1000)).run(disk=10_000)
    assert not list(scratch.iterdir())


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="only Linux and BSD can limit another process's files")
def test_a_disk_that_fills_up_under_the_worker_is_no_refusal_and_no_death(workers):
    model = gl.load(chain(9, width=1000))
    model.run()
    workers().pop().rlimit(psutil.RLIMIT_FSIZE, (10_000, 10_000))
    with pytest.raises(gl.GraphLensError, match="disk is full") as raised:
        model.run()
    assert type(raised.value) is gl.GraphLensError
