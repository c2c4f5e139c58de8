"""Each measurement is a fresh process, alternating with its peer. Rows are (work, ours, peer, unit, target ratio)."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import psutil
from onnx import helper

from needs import hub_model
from samples import chain

ROUNDS = 3
MIB = 1 << 20
# graphlens imports its parts on first use, so one tiny model goes first, as the peers' imports do.
READY = "import graphlens as gl, numpy as np\nwarm = gl.example('attention')\nwarm.tensors, warm.check()"
TIMED = """
import json, time
def kib(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field))
{setup}
open("/proc/self/clear_refs", "w").write("5")
before, start = kib("VmRSS"), time.perf_counter()
{work}
print(json.dumps([time.perf_counter() - start, (kib("VmHWM") - before) / 1024]))
"""


def side_by_side(*programs):
    """The median seconds and added MiB of each (setup, work)."""
    codes = [TIMED.format(setup=setup, work=work) for setup, work in programs]
    rounds = [
        [json.loads(subprocess.check_output([sys.executable, "-c", code])) for code in codes] for _ in range(ROUNDS)
    ]
    return np.median(rounds, axis=0)


def blocks(folder, count, stem="t"):
    """A residual network of `count` nodes, each block with a weight and a name scope."""
    nodes, weights, last = [], [], f"{stem}x"
    for block in range(count // 4):
        scope, names = f"/stage.{block // 50}/block.{block % 50}", [f"{stem}{block}_{i}" for i in range(5)]
        weights.append(onnx.numpy_helper.from_array(np.full(8, 1 + block / count, np.float32), names[4]))
        for at, (op, inputs) in enumerate(
            [("Mul", [last, names[4]]), ("Sin", names[:1]), ("Tanh", names[1:2]), ("Add", [names[2], last])]
        ):
            nodes.append(helper.make_node(op, inputs, [names[at]], f"{scope}/{op}"))
        last = names[3]
    ports = [[helper.make_tensor_value_info(name, 1, [1, 8])] for name in (f"{stem}x", last)]
    model = helper.make_model(
        helper.make_graph(nodes, "blocks", *ports, weights), ir_version=10, opset_imports=[helper.make_opsetid("", 18)]
    )
    onnx.save(model, path := str(folder / f"{stem}{count}.onnx"))
    return path


def importing(folder):
    ours, peer = side_by_side(("", "import graphlens"), ("", "import pandas"))
    yield "`import graphlens`, against `import pandas`", ours[0], peer[0], "s", 1


def loading(folder):
    path = hub_model("kokoro")
    ours, peer = side_by_side((READY, f"gl.load({path!r}).tensors"), ("import onnx", f"onnx.load({path!r})"))
    yield "`load` and `tensors` on kokoro, against `onnx.load`", ours[0], peer[0], "s", 1
    yield "The same, added memory", ours[1], peer[1], "MiB", 0.2
    path = blocks(folder, 100_000)
    ours, peer = side_by_side((READY, f"gl.load({path!r}).tensors"), ("import onnx_ir", f"onnx_ir.load({path!r})"))
    yield "`load` and `tensors` on 100,000 nodes, against `onnx_ir.load`", ours[0], peer[0], "s", 1


def scaling(folder):
    work = "model = gl.load({!r})\nmodel.check(), model.draw()"
    large, small = side_by_side(*((READY, work.format(blocks(folder, count))) for count in (100_000, 10_000)))
    yield "Load, check and first picture at 100,000 nodes, against 10,000", large[0], small[0], "s", 13
    yield "The same, added memory", large[1], small[1], "MiB", 13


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
    yield "Every value of minilm (128 tokens), from the file, against onnxruntime in process", ours[0], peer[0], "s", 3


def warm_runs(folder):
    path = hub_model("minilm")
    samples = """rng = np.random.default_rng(0)
ones = np.ones((1, 128), np.int64)
samples = [{"input_ids": rng.integers(1000, 20000, (1, 128)), "attention_mask": ones, "token_type_ids": 0 * ones} for _ in range(30)]"""
    direct = f"""
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession({path!r}, options)
for sample in samples: session.run(None, sample)"""
    work = f"model = gl.load({path!r})\nfor sample in samples: model.run(sample, only='last_hidden_state')['last_hidden_state']"
    ours, peer, second = side_by_side(
        (f"{READY}\n{samples}", work),
        (f"import numpy as np, onnxruntime\n{samples}", direct),
        (f"{READY}\nwarm.run()", "warm.run(seed=1)['weights']"),
    )
    yield (
        "30 samples through minilm, outputs only, from the file, against onnxruntime in process",
        ours[0],
        peer[0],
        "s",
        2,
    )
    yield "A second run of a small model, against 50 ms", second[0] * 1000, 50, "ms", 1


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


def comparing(folder):
    a, b = (shutil.copy(hub_model(name), folder / f"{name}.onnx") for name in ("minilm", "minilm_q"))
    feed = {name: np.ones((1, 128), np.int64) for name in ("input_ids", "attention_mask", "token_type_ids")}
    from polygraphy.json import save_json

    save_json([feed], str(folder / "inputs.json"))
    ours = [
        [
            sys.executable,
            "-c",
            f"import graphlens as gl, numpy as np\nprint(gl.compare({str(a)!r}, {str(b)!r}, inputs=[np.ones((1, 128), np.int64)] * 3))",
        ]
    ]
    tool = [
        sys.executable,
        str(Path(sys.executable).with_name("polygraphy")),
        "run",
        "--onnxrt",
        "--onnx-outputs",
        "mark",
        "all",
        "--load-inputs",
        "inputs.json",
    ]
    peer = [
        [*tool[:3], a, *tool[3:], "--save-outputs", "a.json"],
        [*tool[:3], b, *tool[3:], "--load-outputs", "a.json"],
    ]

    def seconds(commands):
        start = time.perf_counter()
        results = [subprocess.run(command, cwd=folder, capture_output=True, text=True) for command in commands]
        assert "last_hidden_state" in results[-1].stdout or "First divergence" in results[-1].stdout, results[-1].stderr
        return time.perf_counter() - start

    rounds = [(seconds(ours), seconds(peer)) for _ in range(ROUNDS)]
    yield (
        "minilm against minilm_q (128 tokens), files to verdict as whole processes, against Polygraphy",
        *map(median, zip(*rounds, strict=True)),
        "s",
        0.5,
    )
    setup = READY + "\na, b = gl.load({!r}), gl.load({!r})\ngl.compare(warm, warm)"
    large, small = side_by_side(
        *(
            (setup.format(blocks(folder, n), blocks(folder, n, "u")), "assert gl.compare(a, b).unmatched.empty")
            for n in (50_000, 5_000)
        )
    )
    yield "Matching 50,000 nodes with no name in common, against 5,000", large[0], small[0], "s", 15


BENCHMARKS = [importing, loading, scaling, running, warm_runs, budget, comparing]
