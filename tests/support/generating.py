"""A tiny GPT-2, its export with a cache, and a loop that generates text from that."""

import warnings

import numpy as np

import graphlens as gl
import needs

PROMPT, STEPS, LAYERS = [[3, 14, 15, 9]], 4, 1
CACHE = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


def language_model():
    torch, transformers = needs.package("torch"), needs.package("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 32, "n_positions": 64, "n_embd": 16, "n_layer": LAYERS, "n_head": 2}
    config = transformers.GPT2Config(**sizes, initializer_range=0.5, bos_token_id=None, eos_token_id=None)
    config._attn_implementation = "eager"
    return transformers.GPT2LMHeadModel(config).eval()


def exported(model, path, positions):
    """`positions` is "given" as an input, "counted" on from the cache, or "restarted" at 0 in each call."""
    import torch
    from transformers import DynamicCache

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, input_ids, attention_mask, position_ids, *past):
            if positions != "given":
                position_ids = torch.arange(input_ids.shape[1])[None]
                position_ids = position_ids + past[0].shape[2] if positions == "counted" else position_ids
            cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
            result = self.model(input_ids, cache, attention_mask=attention_mask, position_ids=position_ids)
            return result.logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))

    ids, past = torch.tensor(PROMPT), [f"past_key_values.{name}" for name in CACHE]
    axes = {name: {0: "batch", 1: "length"} for name in ["input_ids", *["position_ids"] * (positions == "given")]}
    axes |= {"attention_mask": {0: "batch", 1: "total"}} | {name: {0: "batch", 2: "past"} for name in past}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            Decoder().eval(),
            (ids, torch.ones(1, 7, dtype=torch.int64), ids.clone(), *(torch.zeros(1, 2, 3, 8) for _ in past)),
            path,
            dynamo=False,
            input_names=["input_ids", "attention_mask", "position_ids", *past],
            output_names=["logits", *(f"present.{name}" for name in CACHE)],
            dynamic_axes=axes,
        )
    return path


def generated(path, restart=False):
    """A recording of a greedy loop, and its tokens. With `restart` the loop counts positions from 0 in each call."""
    session = needs.package("onnxruntime").InferenceSession(path)
    tokens, ids, past = list(PROMPT[0]), np.array(PROMPT), [np.zeros((1, 2, 0, 8), np.float32)] * len(CACHE)
    with gl.record() as recording:
        for _ in range(STEPS):
            start = 0 if restart else past[0].shape[2]
            feed = {f"past_key_values.{name}": value for name, value in zip(CACHE, past, strict=True)}
            feed |= {"input_ids": ids, "attention_mask": np.ones((1, len(tokens)), np.int64)}
            feed["position_ids"] = start + np.arange(ids.shape[1])[None]
            logits, *past = session.run(None, {each.name: feed[each.name] for each in session.get_inputs()})
            ids = logits[:, -1:].argmax(-1)
            tokens.append(int(ids[0, 0]))
    return recording, tokens
