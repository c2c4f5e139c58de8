"""Where a tensor comes from and goes to, and its indices."""

from __future__ import annotations

from ..graph.records import Ref
from ..naming.findings import Finding
from .assets import render
from .state import ExplorerState


def model_summary(state: ExplorerState) -> str:
    return render("model_summary", lines=state.model._summary())


def tensor_details(state: ExplorerState, ref: Ref, findings: list[Finding]) -> str:
    about = {"type": state.type(ref), "flat_index": state.model._format.flat_index, "findings": findings}
    return render("inspector", network=state.network, ref=ref, **about)
