"""The kernel's side of onnxruntime's profiler."""

from __future__ import annotations

from typing import Any

from ...execution.backend import Profiler, RunRequest


def _prepare(document: Any, request: RunRequest) -> object:
    from ..onnx.prepare import prepare  # Imports onnx, which is slow.

    return prepare(document, request, whole=True, inlines=True)


PROFILER = Profiler(_prepare, f"{__package__}.profiling_worker")
