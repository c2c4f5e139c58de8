"""The HTML of the Tensor tab, which the explorer and the report share."""

from __future__ import annotations

from ..graph.records import TensorId
from ..naming.findings import Finding
from .assets import render
from .state import ExplorerState


def model_summary(state: ExplorerState) -> str:
    """Return the HTML that describes the model while no tensor is selected."""
    return render("model_summary", lines=state.loaded.summary())


def tensor_details(state: ExplorerState, ref: TensorId, findings: list[Finding]) -> str:
    """Return the HTML for a tensor: its type, indices, producer and readers, and the `findings` about it."""
    about = {"type": state.type(ref), "flat_index": state.loaded.format.flat_index, "findings": findings}
    return render("inspector", network=state.network, ref=ref, **about)
