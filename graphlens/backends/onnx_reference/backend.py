"""The kernel's side of onnx's reference evaluator."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...execution.backend import Backend, RunRequest

if TYPE_CHECKING:
    from ...formats.onnx.document import OnnxDocument
    from ..onnx.program import Program


def _prepare(document: OnnxDocument, request: RunRequest[None]) -> Program:
    from ..onnx.prepare import prepare  # Imports onnx, which is slow.

    return prepare(document, request)


ONNX_REFERENCE = Backend(
    name="onnx-reference",
    title="onnx's reference evaluator",
    formats=("onnx",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="onnx",
    install="Install it with: pip install onnx",
    takes_overrides=True,
    takes_seed=True,
    runs_regions=True,
    runs_inner_regions=True,
    as_default="onnxruntime is not installed, so onnx's reference evaluator ran the model. "
    "For the faster runtime: pip install onnxruntime",
)
