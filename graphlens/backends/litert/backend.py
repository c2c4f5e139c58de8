"""The kernel's side of LiteRT."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Advice
from ...execution.backend import Backend, RunRequest
from .options import Options

if TYPE_CHECKING:
    from ...formats.tflite.document import TFLiteDocument
    from ..tflite.program import Program


def _prepare(document: TFLiteDocument, request: RunRequest[Options]) -> Program:
    from ..tflite.prepare import prepare

    return prepare(document.network, request)


LITERT = Backend(
    name="litert",
    title="LiteRT",
    formats=("tflite",),
    prepare=_prepare,
    worker=f"{__package__}.worker",
    package="ai_edge_litert",
    install=Advice.option(
        "python",
        "Install it with: pip install ai-edge-litert. Or pass {} the interpreter of an environment that has it.",
    ),
    options=Options,
    takes_overrides=True,
    runs_regions=True,
    try_loading=f"{__package__}.worker:try_loading",
    presets=(("XNNPACK", {"delegate": "xnnpack"}),),
)
