"""Shrunk transformers architectures against their exports: sound ones, and with one random fault in the ONNX file.

The right module is the one that the exporter recorded for the broken node. The engine was developed on TUNED alone.
"""

import ast
import io
import logging
import os
import re
import warnings
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import onnx
from onnx import helper, numpy_helper

import graphlens as gl
from diagnosed import bare

TUNED = ["bert", "gpt2", "llama", "vit", "resnet", "t5", "distilbert", "mobilenet_v2"]
HELD_OUT = ["roberta", "electra", "albert", "deberta-v2", "gpt_neox", "opt", "qwen2", "gemma", "phi", "convnext", "dinov2", "swin"]  # fmt: skip
VISION = {"vit", "resnet", "mobilenet_v2", "convnext", "dinov2", "swin"}
SIZES = {
    "vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
    "head_dim": 8, "intermediate_size": 48, "max_position_embeddings": 32, "embedding_size": 16, "hidden_dim": 48,
    "ffn_dim": 48, "word_embed_proj_dim": 32, "d_kv": 8, "d_ff": 48, "image_size": 32, "patch_size": 8, "use_cache": False,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
}  # fmt: skip
STAGES = {
    "resnet": {"hidden_sizes": [16, 32], "depths": [1, 1], "embedding_size": 8},
    "mobilenet_v2": {"depth_multiplier": 0.25, "finegrained_output": False},
    "convnext": {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2, "patch_size": 4},
    "swin": {"embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4, "patch_size": 4},
}
KINDS = ["weight", "attribute", "dropped", "added"]
ATTRIBUTES = {"LayerNormalization": ("epsilon", 0.1), "Softmax": ("axis", -2), "Gemm": ("alpha", 1.5), "ReduceMean": ("noop_with_empty_axes", 1)}  # fmt: skip
DROPPABLE = ["Relu", "Clip", "Tanh", "Sigmoid", "Erf", "Gelu", "Softmax", "Neg", "LayerNormalization"]


def build(name):
    import torch
    import transformers

    class Net(torch.nn.Module):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def forward(self, x):
            return (self.model(x) if name in VISION else self.model(x, attention_mask=torch.ones_like(x)))[0]

    torch.manual_seed(0)
    default = transformers.AutoConfig.for_model(name)
    config = transformers.AutoConfig.for_model(name, **STAGES.get(name) or {k: v for k, v in SIZES.items() if hasattr(default, k)})  # fmt: skip
    model = (transformers.T5EncoderModel(config) if name == "t5" else transformers.AutoModel.from_config(config)).eval()
    for weight in model.parameters():  # Norms start as ones, which an exporter would merge, and the rest too small.
        weight.data = torch.randn_like(weight) / weight[0].numel() ** 0.5 if weight.ndim > 1 else weight + torch.randn_like(weight) / 5  # fmt: skip
    return Net(model).eval(), torch.randn(1, 3, 32, 32) if name in VISION else torch.randint(3, 64, (1, 7))


def exported(module, x, dynamo):
    import torch

    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        if dynamo:
            return torch.onnx.export(module, (x,), input_names=["x"], verbose=False).model_proto
        torch.onnx.export(module, (x,), stream := io.BytesIO(), input_names=["x"], dynamo=False)
        return onnx.load_from_string(stream.getvalue())


def module_of(node):
    if scopes := next((each.value for each in node.metadata_props if each.key.endswith("name_scopes")), None):
        return ast.literal_eval(scopes)[-2]
    parts = node.name.split("/")[1:-1]  # A Sequential's name is repeated in those of its items.
    return ".".join(
        part for part, inner in zip(parts, [*parts[1:], ""], strict=False) if not inner.startswith(f"{part}.")
    )


def plant(proto, kind, rng):
    """Break a random node, and return its module. None if the model has no node of the kind."""
    graph = proto.graph
    stored = {each.name: each for each in graph.initializer if each.data_type == 1 and len(each.dims) > 1}
    layers = [node for node in graph.node if node.op_type in ("MatMul", "Gemm", "Conv") and node.input[1] in stored]
    pools = {
        "weight": [node for node in layers if sum(node.input[1] in each.input for each in graph.node) == 1],
        "attribute": [node for node in graph.node if node.op_type in ATTRIBUTES or node.op_type == "Conv"],
        "dropped": [node for node in graph.node if node.op_type in DROPPABLE],
        "added": [node for node in graph.node if node in layers or node.op_type in DROPPABLE],
    }
    if not (pool := [node for node in pools[kind] if module_of(node) and node.output[0] != graph.output[0].name]):
        return None
    module = module_of(node := pool[rng.integers(len(pool))])
    if kind == "weight":
        array = numpy_helper.to_array(tensor := stored[node.input[1]])
        wrong = array * np.float32(rng.uniform(1.1, 2)) if rng.random() < 0.5 else rng.permutation(array)
        tensor.CopyFrom(numpy_helper.from_array(wrong, tensor.name))
    elif kind == "attribute":
        old = {each.name: each for each in node.attribute}
        pads = list(old["pads"].ints) if "pads" in old else [0] * 4
        name, value = ATTRIBUTES.get(node.op_type, ("pads", [0, 0, pads[0] + pads[2], pads[1] + pads[3]]))
        if name in old:
            node.attribute.remove(old[name])
        node.attribute.append(helper.make_attribute(name, value))
    else:
        for reader in graph.node:
            other = node.input[0] if kind == "dropped" else "planted"
            reader.input[:] = [other if name == node.output[0] else name for name in reader.input]
        if kind == "dropped":
            graph.node.remove(node)
        else:
            graph.node.insert(list(graph.node).index(node) + 1, helper.make_node("Sin", node.output[:1], ["planted"]))
    return module


def trials(model, sound, x, seeds):
    """Yield the kind of each fault that changes the output, its module, and the diagnosis."""
    feed = {"x": np.asarray(x)}
    (right,) = bare(sound, feed)
    for seed in seeds:
        for kind in KINDS:
            broken = onnx.load_from_string(sound.SerializeToString())
            if module := plant(broken, kind, np.random.default_rng([seed, len(sound.graph.node), len(kind)])):
                try:
                    (got,) = bare(broken, feed)
                except Exception:
                    continue
                if got.shape != right.shape or not np.linalg.norm(got - right) < 1e-3 * np.linalg.norm(right):
                    yield kind, module, gl.diagnose(model, broken, inputs=[x])


def names(diagnosis, module):
    """Whether the first cause lies in the module, or gives it as one of at most three."""
    if diagnosis.causes.empty:
        return False
    cause = diagnosis.causes.iloc[0]
    given = re.findall(r"(?:From|;) [A-Z]\w* ([\w.]+)", cause.explanation)
    return module == cause.scope.replace("/", ".") or (module in given and len(set(given)) <= 3)


def architectures(folder):
    logging.disable(logging.WARNING)
    for title, chosen in {"tuned on": TUNED, "held out": HELD_OUT}.items():
        counts = Counter()
        for name in (each for each in chosen if each in os.environ.get("GRAPHLENS_ARCHITECTURES", each).split()):
            module, x = build(name)
            model = gl.load(module, inputs=[x])
            for dynamo in (True, False):
                try:
                    sound = exported(module, x, dynamo)
                except Exception as error:
                    print(f"{name} has no export with {dynamo=}: {type(error).__name__}")
                    continue
                is_alarm = not gl.compare(model, sound, inputs=[x]).agrees or len(gl.diagnose(model, sound, inputs=[x]).causes)  # fmt: skip
                counts.update(exports=1, alarms=bool(is_alarm))
                for kind, guilty, diagnosis in trials(model, sound, x, range(int(os.environ.get("GRAPHLENS_SEEDS", 1)))):  # fmt: skip
                    counts.update(trials=1, misses=(is_miss := not names(diagnosis, guilty)))
                    if is_miss:
                        print(f"{name}, {dynamo=}: {kind} in {guilty}, but\n{diagnosis}")
                if is_alarm:
                    print(f"{name}, {dynamo=}: a false alarm")
        if counts:
            yield (
                f"Architectures {title}: sound exports with an alarm",
                counts["alarms"],
                counts["exports"],
                "exports",
                0,
            )
            yield (
                "The same, faults whose module the first cause misses",
                counts["misses"],
                counts["trials"],
                "faults",
                0.05,
            )


BENCHMARKS = [architectures]
