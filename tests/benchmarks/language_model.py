"""SmolLM2-135M against its 4-bit copy on 32 tokens, beside loading and running both in onnxruntime."""

import os

import numpy as np

from diagnosis import exported, to_four_bits
from measure import READY, ROUNDS, Program, medians, side_by_side, with_peak


def language_model(folder):
    import torch

    feed = {"input_ids": np.arange(1000, 1032)[None]}
    arguments = {"attention_mask": torch.ones(1, 32, dtype=torch.int64), "use_cache": False}
    a = exported(folder / "smollm.onnx", "AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M", feed, **arguments)
    to_four_bits(a, b := folder / "quantised.onnx")
    given = f"import numpy as np\npaths, feed = {[str(a), str(b)]}, {{'input_ids': np.arange(1000, 1032)[None]}}"
    peer = f"import onnxruntime as ort\n{given}", "for path in paths: ort.InferenceSession(path).run(None, feed)"
    for call, target in (("compare", 4), ("diagnose", 10)):
        program = Program(f"{READY}\n{given}", f"repr(gl.{call}(*paths, inputs=feed))")
        rounds = [(*with_peak(program), *side_by_side(peer, rounds=1)) for _ in range(ROUNDS)]
        ours, peak, bare = medians((cost.seconds, peak, bare.seconds) for cost, peak, bare in rounds)
        yield f"SmolLM2 against its 4-bit copy: `{call}`, against loading and running both", ours, bare, "s", target
        yield "The same, peak memory with workers, against the two files", peak, sum(map(os.path.getsize, (a, b))) / 2**30, "GiB", 2  # fmt: skip


BENCHMARKS = [language_model]
