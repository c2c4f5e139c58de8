"""Running a model in a worker, beside onnxruntime in the same process."""

import sys
import time
from pathlib import Path

import onnx
import psutil

from measure import READY, side_by_side
from needs import hub_model
from samples import chain

MIB = 1 << 20


def running(folder):
    path = hub_model("minilm")
    inputs = (
        "inputs = {name: np.ones((1, 128), np.int64) for name in ('input_ids', 'attention_mask', 'token_type_ids')}"
    )
    direct = f"""
model = onnx.load({path!r})
model.graph.output.extend(onnx.ValueInfoProto(name=o) for n in model.graph.node for o in n.output if o != "last_hidden_state")
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)"""
    ours, peer = side_by_side(
        (
            f"{READY}\n{inputs}",
            f"model = gl.load({path!r})\nrun = model.run(inputs)\nfor key in run._inner.store.values: run[key]",
        ),
        (f"import numpy as np, onnx, onnxruntime\n{inputs}", direct),
    )
    yield (
        "Every value of minilm (128 tokens), from the file, against onnxruntime in process",
        ours.seconds,
        peer.seconds,
        "s",
        3,
    )


def repeated_runs(folder):
    path = hub_model("minilm")
    samples = """rng = np.random.default_rng(0)
ones = np.ones((1, 128), np.int64)
samples = [{"input_ids": rng.integers(1000, 20000, (1, 128)), "attention_mask": ones, "token_type_ids": 0 * ones} for _ in range(100)]"""
    worker = (
        f"{READY}\n{samples}",
        f"""model = gl.load({path!r})
def run(sample): return model.run(sample, only="last_hidden_state")["last_hidden_state"]""",
    )
    session = (
        f"import numpy as np, onnxruntime\n{samples}",
        f"""options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession({path!r}, options)
def run(sample): return session.run(None, sample)""",
    )
    sides, work = (worker, session), "for sample in samples[:{}]: run(sample)"
    ours, peer = side_by_side(*((setup, f"{load}\n{work.format(30)}") for setup, load in sides))
    yield (
        "30 samples through minilm, from the file, against onnxruntime in process",
        ours.seconds,
        peer.seconds,
        "s",
        2,
    )
    ours, peer = side_by_side(*((f"{setup}\n{load}\nrun(samples[0])", work.format(100)) for setup, load in sides))
    yield (
        "100 samples through minilm on a warm worker, against a warm onnxruntime session",
        ours.seconds,
        peer.seconds,
        "s",
        2,
    )
    [second] = side_by_side((f"{READY}\nwarm.run()", "warm.run(seed=1)['weights']"))
    yield "A second run of a small model, against 50 ms", second.seconds * 1000, 50, "ms", 1


def budget(folder):
    def worker_peak(width):
        """Of a chain of 64 operators under a budget of 256 MiB."""
        onnx.save(chain(64, width=width, op="Sin"), path := str(folder / "wide.onnx"))
        code = f"import graphlens as gl\nassert len(gl.load({path!r}).run(memory=256 << 20).stats) == 65"
        peak, process = 0, psutil.Popen([sys.executable, "-c", code])
        while process.poll() is None:
            for worker in process.children():
                try:
                    status = Path(f"/proc/{worker.pid}/status").read_text()
                    peak = max(
                        peak,
                        int(status.split("VmHWM:")[1].split()[0]) / 1024
                        if "graphlens.execution.serve" in " ".join(worker.cmdline())
                        else 0,
                    )
                except (OSError, IndexError, psutil.Error):
                    break
            time.sleep(0.005)
        assert process.returncode == 0
        return peak

    yield (
        "Worker's peak with 1 GiB of activations, against a 256 MiB budget plus its peak on tiny ones",
        worker_peak(4 * MIB),
        256 + worker_peak(4),
        "MiB",
        1,
    )


BENCHMARKS = [running, repeated_runs, budget]
