"""Remedies for real quantised models, judged by bare onnxruntime on samples that nothing else saw.

Six nodes of minilm chosen by `diagnose` are set against brute force: quantising each node alone with the real tool.
Remedies within a size are made by their own code. Times are CPU times.
"""

import contextlib
import logging
import os
import time
import warnings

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


def weight_matmuls(source):
    graph = onnx.load(source).graph
    stored = {tensor.name for tensor in graph.initializer}
    return [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in stored]


def to_int8(source, path, calibration, nodes):
    model = onnx.load(source)
    quantize_static(model, path, Reader(calibration), nodes_to_quantize=nodes, op_types_to_quantize=["MatMul"])


def to_four_bits(source, path, left_out=(), is_symmetric=True):
    model = onnx.load(source)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=is_symmetric, nodes_to_exclude=list(left_out))
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def quantised_minilm(folder):
    logging.disable(logging.WARNING)
    source, path = hub_model("minilm"), str(folder / "quantised.onnx")
    (calibration, seen, unseen), layers = feeds(), weight_matmuls(source)

    def int8(nodes):
        to_int8(source, path, calibration, nodes)

    def four_bits(nodes):
        to_four_bits(source, path, [name for name in layers if name not in nodes])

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


def mended(title, source, path, seen, growth, folder):
    """Runs the code of the best remedy within `growth` times b's size. Returns its model, and rows of what that costs."""
    start = cpu_seconds()
    diagnosis = gl.diagnose(source, path, samples=seen)
    middle = cpu_seconds()
    remedy = diagnosis.remedy(size=growth * os.path.getsize(path))
    seconds = f"{cpu_seconds() - middle:.0f} s of CPU after a diagnosis of {middle - start:.0f} s"
    with contextlib.chdir(folder):
        exec(remedy.code, {"reader": Reader(seen)})
    actions = "; ".join(f"{action} ({len(nodes)})" for action, nodes in remedy.actions[["action", "nodes"]].values)
    sizes = (os.path.getsize(each) / 1e6 for each in (folder / "mended.onnx", path))
    times = (1000 * each for each in (remedy.seconds, diagnosis.remedy(nodes=0).seconds))
    return folder / "mended.onnx", [
        (f"{title}: size against b's, with {actions}; found in {seconds}", *sizes, "MB", growth),
        (f"{title}: one inference against b's", *times, "ms", 3),
    ]


def sized_remedies_minilm(folder):
    logging.disable(logging.WARNING)
    source, path, (calibration, seen, unseen) = hub_model("minilm"), str(folder / "quantised.onnx"), feeds()
    right = outputs(source, unseen)
    for title, quantise, growth, target in (
        ("int8 minilm", lambda: to_int8(source, path, calibration, weight_matmuls(source)), 1.02, 0.04),
        ("4-bit minilm", lambda: to_four_bits(source, path), 1.05, 0.160),
    ):
        quantise()
        model, costs = mended(title, source, path, seen, growth, folder)
        yield (
            f"{title} (error {error(right, path, unseen):.3f}): error against the target",
            error(right, model, unseen),
            target,
            "",
            1,
        )
        yield from costs


def exported(path, kind, name, example, **arguments):
    """A pretrained transformers model as an ONNX file that takes `example`, a dict of one array, and gives logits."""
    if path.exists():
        return path
    import torch
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32)

        def forward(self, given):
            return self.model(given, **arguments).logits

    ((input_name, value),) = example.items()
    with warnings.catch_warnings(action="ignore"):
        names = {"input_names": [input_name], "output_names": ["logits"]}
        torch.onnx.export(Logits().eval(), (torch.from_numpy(value),), path, dynamo=False, **names)
    return path


def log_probabilities(path, samples):
    logits = np.concatenate(outputs(path, samples))
    logits -= logits.max(-1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def sized_remedies_smollm(folder):
    """The diagnosis sees 64 tokens of SENTENCES. Perplexity is on 1,024 tokens of Python's own manual."""
    from pydoc_data.topics import topics

    import torch
    from huggingface_hub import hf_hub_download

    logging.disable(logging.WARNING)
    name = "HuggingFaceTB/SmolLM2-135M"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))

    def passages(text, count):
        tokens = np.array(tokenizer.encode(" ".join(text.split())).ids[: 32 * count]).reshape(count, 1, 32)
        return [{"input_ids": each} for each in tokens]

    def perplexity(path):
        tokens = np.concatenate([each["input_ids"] for each in unseen])[:, 1:, None]
        return float(np.exp(-np.take_along_axis(log_probabilities(path, unseen)[:, :-1], tokens, -1).mean()))

    seen, unseen = passages(" ".join(SENTENCES), 2), passages(topics["objects"] + topics["execmodel"], 32)
    arguments = {"attention_mask": torch.ones(1, 32, dtype=torch.int64), "use_cache": False}
    source = exported(folder / "smollm.onnx", "AutoModelForCausalLM", name, seen[0], **arguments)
    to_four_bits(source, path := folder / "quantised.onnx", is_symmetric=False)
    asymmetric = perplexity(path)
    to_four_bits(source, path)
    model, costs = mended("4-bit SmolLM2", source, path, seen, 1.05, folder)
    title = f"4-bit SmolLM2 (perplexity {perplexity(path):.1f}, in float {perplexity(source):.1f})"
    yield f"{title}: perplexity against the asymmetric setting's", perplexity(model), asymmetric, "", 1
    yield from costs


def sized_remedies_resnet(folder):
    """On crops of scikit-learn's two photographs: four to calibrate, four for the diagnosis and eight to judge."""
    from sklearn.datasets import load_sample_images

    logging.disable(logging.WARNING)
    mean, deviation = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
    pictures = [((each / 255 - mean) / deviation).transpose(2, 0, 1) for each in load_sample_images().images]
    corners = [(top, left) for top in (40, 220) for left in (160, 320, 0, 480)]
    crops = [each[None, :, top : top + 160, left : left + 160] for top, left in corners for each in pictures]
    samples = [{"pixel_values": np.ascontiguousarray(crop, np.float32)} for crop in crops]
    source = exported(folder / "resnet.onnx", "AutoModelForImageClassification", "microsoft/resnet-50", samples[0])
    quantize_static(onnx.load(source), path := folder / "quantised.onnx", Reader(samples[:4]))
    model, costs = mended("int8 ResNet-50", source, path, samples[4:8], 1.02, folder)
    right = log_probabilities(source, samples[8:])
    after, before = (
        (np.exp(right) * (right - log_probabilities(each, samples[8:]))).sum(-1).mean() for each in (model, path)
    )
    yield "int8 ResNet-50: KL divergence against b's", after, before, "", 0.1
    yield from costs


BENCHMARKS = [quantised_minilm, sized_remedies_minilm, sized_remedies_smollm, sized_remedies_resnet]
