"""A recording of a loop whose cache grows, between calls to another model."""

import contextlib

import numpy as np

import graphlens as gl
import needs
from samples import floats, parse

DECODER = """decoder (float[1] token, float[past] cache) => (float[all] present, float[1] total) {
    square = Mul(token, token) present = Concat<axis=0>(cache, square) total = ReduceSum(present) }"""
PICKER = (
    "picker (float[n] scores, int64[1] index) => (float[1] best) { minus = Neg(scores) best = Gather(minus, index) }"
)


def decoding(steps=3, fails=False):
    """Call i is given the token i + 1. Then come a call to the picker, which may fail, and one more step."""
    ort = needs.package("onnxruntime")
    decoder, picker = (ort.InferenceSession(parse(text).SerializeToString()) for text in (DECODER, PICKER))
    cache = floats()
    with gl.record() as recording:
        for token in range(1, steps + 2):
            if token > steps:
                with contextlib.suppress(Exception):
                    picker.run(None, {"scores": cache, "index": np.array([999 * fails])})
            cache, _ = decoder.run(None, {"token": floats(token), "cache": cache})
    return recording
