"""The kernel's side of OpenVINO."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...execution.backend import Backend, LoadTrials, NodeRefusal, RunRequest
from .options import Options

if TYPE_CHECKING:
    from ...formats.onnx.document import OnnxDocument
    from ...formats.openvino.document import OpenVinoDocument
    from ..onnx.program import Program
    from .program import IrProgram, RegionProgram


def _prepare(
    document: OpenVinoDocument | OnnxDocument, request: RunRequest[Options]
) -> IrProgram | RegionProgram | Program:
    from ...formats.openvino.document import OpenVinoDocument
    from .prepare import prepare

    if isinstance(document, OpenVinoDocument):
        return prepare(document, request)
    from ..onnx.prepare import prepare as prepare_onnx  # Imports onnx, which is slow.

    return prepare_onnx(document, request, whole=True)


def _refused_nodes(document: OpenVinoDocument | OnnxDocument, trials: LoadTrials) -> Iterator[NodeRefusal]:
    from ...formats.openvino.document import OpenVinoDocument
    from .probes import refused_layers

    if isinstance(document, OpenVinoDocument):
        return refused_layers(document, trials)
    from ..onnx.probes import refused_nodes

    return refused_nodes(document, trials)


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
    refused_nodes=_refused_nodes,
)
