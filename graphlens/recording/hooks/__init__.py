"""Where each runtime's calls can be seen. A hook never imports its runtime: it is handed the program's own module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from ..recorder import Recorder
from .litert import CompiledModelHooks, InterpreterHooks
from .onnxruntime import OnnxRuntimeHooks
from .openvino import OpenVinoHooks


def install(recorder: Recorder, modules: Sequence[Any], files: Sequence[Any]) -> None:
    """Report to `recorder` the calls to these nn.Modules and to all runtimes, until it closes.

    `files` are models that may be behind a session whose runtime does not tell.
    """
    hooks: dict[str, Callable[[ModuleType], object]] = {
        "onnxruntime": partial(OnnxRuntimeHooks, recorder),
        "openvino": partial(OpenVinoHooks, recorder, files),
        "ai_edge_litert.interpreter": partial(InterpreterHooks, recorder, files),
        "ai_edge_litert.compiled_model": partial(CompiledModelHooks, recorder, files),
        "tensorflow.lite.python.interpreter": partial(InterpreterHooks, recorder, files),
    }
    for name, hook in hooks.items():
        recorder.patches.when_imported(name, hook)
    if modules:
        from .pytorch import ModuleHooks  # Whoever has a module has imported torch.

        ModuleHooks(recorder, modules)
