"""What a test needs from the machine. In CI a missing part fails the test; elsewhere it skips it."""

import importlib
import os
import shutil
import sys

import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or unavailable(f"{names[0]} is not on PATH")


HUB_MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_q": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "minilm_tokenizer": ("Xenova/all-MiniLM-L6-v2", "tokenizer.json"),
    "distilgpt2": ("distilbert/distilgpt2", "model.safetensors"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def hub_model(name):
    """The path of a real model's file. Only CI downloads one unasked."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    download = os.environ.get("CI") or os.environ.get("GRAPHLENS_DOWNLOAD")
    if isinstance(path := try_to_load_from_cache(*HUB_MODELS[name]), str):  # Without asking for a newer one.
        return path
    try:
        return hf_hub_download(*HUB_MODELS[name], local_files_only=not download)
    except OSError as error:
        return unavailable(f"{name} is not downloaded; set GRAPHLENS_DOWNLOAD=1 ({type(error).__name__})")


def environment(name):
    """The interpreter of one of the runtimes' environments that .ci/runtimes creates."""
    home = os.environ.get("GRAPHLENS_RUNTIMES", os.path.expanduser("~/.cache/graphlens-runtimes"))
    python = os.path.join(home, name, "bin", "python")
    return python if os.path.exists(python) else unavailable(f"there is no {name} environment; run .ci/runtimes")


def package(name):
    """An optional package of the main environment, imported."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return unavailable(f"{name} is not installed")


def openvino():
    """The module, without its converter, which sends usage statistics when it is imported."""
    sys.modules.setdefault("openvino.tools.ovc", None)
    return package("openvino")


def openvino_converted(proto_bytes):
    """What `convert_model` makes of an ONNX model: its reader's graph, after the converter's passes."""
    model = openvino().Core().read_model(proto_bytes)
    importlib.import_module("openvino._offline_transformations").apply_moc_transformations(model, cf=False)
    return model


def openvino_outputs(model, feeds):
    """What OpenVINO itself gives in float32, for a path or an ONNX model's bytes."""
    core = openvino().Core()
    compiled = core.compile_model(core.read_model(model=model), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return list(compiled(feeds).to_tuple())
