"""The kernel's side of OpenVINO."""

from __future__ import annotations

from typing import Any

from ...execution.backend import Backend, RunRequest
from .options import Options


def _prepare(document: Any, request: RunRequest) -> object:
    from ...formats.openvino.document import OpenVinoDocument
    from .prepare import prepare

    if isinstance(document, OpenVinoDocument):
        return prepare(document, request)
    from ..onnx.prepare import prepare as prepare_onnx  # Imports onnx, which is slow.

    return prepare_onnx(document, request, whole=True)


OPENVINO = Backend(
    name="openvino",
    title="OpenVINO",
    formats=("onnx", "openvino"),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="openvino",
    install="Install it with: pip install openvino",
    options=Options,
    takes_overrides=True,
    runs_regions=True,
    try_loading=f"{__package__}.worker:try_loading",
)
