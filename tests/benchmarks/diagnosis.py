"""Six nodes of minilm chosen by `diagnose`, against brute force: quantising each node alone with the real tool.

Both are judged by quantising again without the six, on sentences that neither saw. Times are CPU times.
"""

import logging
import os
import time

import numpy as np
import onnx
import onnxruntime as ort
import psutil
from onnxruntime.quantization import quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from tokenizers import Tokenizer

import graphlens as gl
from diagnosed import Reader
from needs import hub_model

TIMED_NODES = int(os.environ.get("GRAPHLENS_BRUTE_FORCE", "4"))
"""Brute force is timed on this many of the 36 nodes. With all of them, its own choice is the peer's error."""
SENTENCES = """The quick brown fox jumps over the lazy dog.
Interest rates rose again in the third quarter of the year.
She planted tomatoes and basil along the southern wall.
A compiler translates source code into machine instructions.
The ferry leaves at noon unless the wind picks up.
Nobody expected the young team to win the final.
Water boils at a lower temperature in the mountains.
He forgot his umbrella on the train to the airport.
The museum opened a new wing for modern sculpture.
Please restart the server after you change the settings.
Bees communicate the direction of flowers by dancing.
The committee postponed its decision until next spring.
Our neighbour repairs old bicycles in his garage.
The patient recovered quickly after the operation.
Heavy snow closed most roads in the north of the country.
This recipe needs two eggs and a cup of flour.
The novel follows three sisters through the war.
Astronomers found a planet orbiting a nearby star.""".splitlines()


def feeds():
    """Six each for calibrating, for choosing and for judging."""
    tokenizer = Tokenizer.from_file(hub_model("minilm_tokenizer"))
    tokenizer.no_padding()
    tokens = [np.array([tokenizer.encode(sentence).ids]) for sentence in SENTENCES]
    every = [{"input_ids": t, "attention_mask": np.ones_like(t), "token_type_ids": np.zeros_like(t)} for t in tokens]
    return every[:6], every[6:12], every[12:]


def outputs(path, samples):
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = ort.GraphOptimizationLevel.ORT_DISABLE_ALL, 1
    session = ort.InferenceSession(path, options)
    return [session.run(None, feed)[0] for feed in samples]


def error(expected, path, samples):
    pairs = zip(expected, outputs(path, samples), strict=True)
    return float(np.mean([np.linalg.norm(a - b) / np.linalg.norm(a) for a, b in pairs]))


def cpu_seconds():
    """Of this process and its workers, whether they have ended or not."""
    living = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))
    return time.process_time() + sum(os.times()[2:4]) + living


def quantised_minilm(folder):
    logging.disable(logging.WARNING)
    source, path = hub_model("minilm"), str(folder / "quantised.onnx")
    calibration, seen, unseen = feeds()
    graph = onnx.load(source).graph
    stored = {tensor.name for tensor in graph.initializer}
    layers = [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in stored]

    def int8(nodes):
        quantize_static(
            onnx.load(source), path, Reader(calibration), nodes_to_quantize=nodes, op_types_to_quantize=["MatMul"]
        )

    def four_bits(nodes):
        left_out = [name for name in layers if name not in nodes]
        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True, nodes_to_exclude=left_out)
        quantizer.process()
        quantizer.model.save_model_to_file(path)

    right_seen, right_unseen = outputs(source, seen), outputs(source, unseen)
    for title, quantise, recorded in (("int8", int8, 0.165), ("4-bit", four_bits, 0.160)):

        def error_without(nodes, quantise=quantise):
            quantise([name for name in layers if name not in nodes])
            return error(right_unseen, path, unseen)

        before, start = error_without([]), cpu_seconds()
        diagnosis = gl.diagnose(source, path, samples=seen)
        chosen, ours = diagnosis.remedy(nodes=6).exclude, cpu_seconds() - start
        del diagnosis
        alone, start = {}, cpu_seconds()
        for name in layers[:: len(layers) // TIMED_NODES]:
            quantise([name])
            alone[name] = error(right_seen, path, seen)
        peer = (cpu_seconds() - start) * len(layers) / len(alone)
        best = error_without(sorted(alone, key=alone.get)[-6:]) if len(alone) == len(layers) else recorded
        yield (
            f"{title} minilm (error {before:.3f}) without six nodes, against brute force",
            error_without(chosen),
            best,
            "",
            1.1,
        )
        yield f"The same, CPU time (brute force timed on {len(alone)} of 36 nodes)", ours, peer, "s", 0.5


BENCHMARKS = [quantised_minilm]
