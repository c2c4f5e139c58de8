"""Comparing two real models, beside Polygraphy."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from polygraphy.json import save_json

from measure import ROUNDS, medians
from needs import hub_model


def comparing(folder):
    a, b = (shutil.copy(hub_model(name), folder / f"{name}.onnx") for name in ("minilm", "minilm_q"))
    feed = {name: np.ones((1, 128), np.int64) for name in ("input_ids", "attention_mask", "token_type_ids")}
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
        *medians(rounds),
        "s",
        0.5,
    )


BENCHMARKS = [comparing]
