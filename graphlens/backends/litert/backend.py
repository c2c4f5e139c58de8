"""The kernel's side of LiteRT."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...errors import Advice
from ...execution.backend import Backend, LoadTrials, NodeRefusal, Procedure, RunRequest
from .options import Options

if TYPE_CHECKING:
    from ...formats.tflite.document import TFLiteDocument
    from ..tflite.program import Program


def _prepare(document: TFLiteDocument, request: RunRequest[Options]) -> Program:
    from ..tflite.prepare import prepare

    return prepare(document.network, request)


def _refused_nodes(document: TFLiteDocument, trials: LoadTrials) -> list[NodeRefusal]:
    if document.network.dangling:
        return []
    procedure: Procedure[TFLiteDocument, Options, Program, dict[int, str]]
    procedure = Procedure(_prepare, f"{__package__}.probes:refused_operators")
    return [NodeRefusal(node, message) for node, message in trials.ask(procedure).items()]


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
    refused_nodes=_refused_nodes,
    presets=(("XNNPACK", {"delegate": "xnnpack"}),),
)
