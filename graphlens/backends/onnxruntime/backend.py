"""The kernel's side of onnxruntime."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from ...execution.backend import Backend, LoadTrials, NodeRefusal, Procedure, RunRequest
from ...graph.network import Network
from .options import Options, Script

if TYPE_CHECKING:
    from ...formats.onnx.document import OnnxDocument
    from ..onnx.program import Program


def _prepare(document: OnnxDocument, request: RunRequest[Options], whole: bool = False) -> Program:
    from ..onnx.prepare import prepare  # Imports onnx, which is slow.

    whole = whole or request.options.rewrites_graph or _confirms_float16(document.network, request)
    return prepare(document, request, whole=whole, inlines=True)


def _confirms_float16(network: Network, request: RunRequest[Options]) -> bool:
    """Whether the run may need the model in one piece, for the reason that float16.py gives."""
    if request.options.strict or request.region or not all(network.slot(ref).dtype for ref in request.overridden):
        return False
    return any(slot.dtype == "float16" for node in network.nodes if node.kind == "op" for slot in node.outputs.values())


def _refused_nodes(document: OnnxDocument, trials: LoadTrials) -> Iterator[NodeRefusal]:
    from ..onnx.probes import refused_nodes

    return refused_nodes(document, trials)


def script_runner(script: Script) -> Procedure[OnnxDocument, Options, Script, None]:
    """Runs code that calls onnxruntime's quantisers. Importing those would load the runtime into the kernel."""
    return Procedure(lambda *_: script, f"{__package__}.scripts:run")


TIMER: Procedure[OnnxDocument, Options, Program, float] = Procedure(
    partial(_prepare, whole=True), f"{__package__}.timing:run"
)
"""Gives the seconds that one inference takes."""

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
    takes_seed=True,
    runs_regions=True,
    runs_inner_regions=True,
    profiler=Procedure(partial(_prepare, whole=True), f"{__package__}.profiling:run"),
    optimizer_passes=Procedure(partial(_prepare, whole=True), f"{__package__}.passes:list_passes"),
    try_loading=f"{__package__}.loading:try_loading",
    refused_nodes=_refused_nodes,
    own_defaults={"optimize": "all"},
    presets=(("optimised", {"optimize": "all"}), ("strict float16", {"strict": True})),
)
