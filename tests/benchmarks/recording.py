"""What recording costs the program that is recorded."""

import time
from contextlib import nullcontext
from statistics import median

import numpy as np

import graphlens as gl
from needs import hub_model


def recording(_):
    import onnxruntime

    session = onnxruntime.InferenceSession(hub_model("minilm"))

    def seconds(feed, context):
        start = time.perf_counter()
        with context():
            for _ in range(50):
                session.run(None, feed)
        return time.perf_counter() - start

    for tokens in (16, 128):
        feed = {port.name: np.ones((1, tokens), np.int64) for port in session.get_inputs()}
        rounds = [(seconds(feed, gl.record), seconds(feed, nullcontext)) for _ in range(7)]
        ours, peer = map(median, zip(*rounds, strict=True))
        yield f"50 calls of minilm ({tokens} tokens) while recording, against the same without", ours, peer, "s", 1.2


BENCHMARKS = [recording]
