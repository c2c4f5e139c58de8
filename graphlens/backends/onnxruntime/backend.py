"""The kernel's side of onnxruntime."""

from __future__ import annotations

from typing import Any

from ...execution.backend import Backend, RunRequest
from .options import Options
from .profiling import PROFILER


def _prepare(document: Any, request: RunRequest) -> object:
    from ..onnx.prepare import prepare  # Imports onnx, which is slow.

    return prepare(document, request, whole=request.options.rewrites_graph, inlines=True)


ONNXRUNTIME = Backend(
    name="onnxruntime",
    title="onnxruntime",
    formats=("onnx",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="onnxruntime",
    install="Install it with: pip install onnxruntime",
    options=Options,
    path_options=("custom_ops",),
    takes_overrides=True,
    runs_regions=True,
    runs_inner_regions=True,
    profiler=PROFILER,
    presets=(("optimised", {"optimize": "all"}), ("strict float16", {"strict": True})),
)
