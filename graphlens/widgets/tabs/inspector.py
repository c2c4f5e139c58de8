"""The descriptions of a tensor and of the model, which the explorer and the report share."""

from __future__ import annotations

from collections.abc import Callable

from ...graph.records import TensorId
from ...graph.text import parse_ref
from ...naming.findings import Finding
from ..base.assets import render
from ..controller import Controller, ExplorerPanel
from ..state import ExplorerState
from .groups import GroupDetails


def model_summary(state: ExplorerState, group: GroupDetails | None = None) -> str:
    """Return the HTML that describes the model and, where they are given, its run and one of its groups."""
    store = state.values.store if state.values else None
    return render("model_summary", lines=state.loaded.summary, network=state.network, store=store, group=group)


def tensor_details(
    state: ExplorerState, ref: TensorId, findings: list[Finding], *, is_live: bool = False, with_weights: bool = True
) -> str:
    """Return the HTML for a tensor: its type, indices, origin, producer and readers, and the `findings` about it.

    Only if it `is_live`, in the explorer, does it offer to rename the tensor or quote source code.
    Without `with_weights`, it does not quote the elements of a weight that differs from a's.
    """
    network = state.network
    origin = state.alignment.matching.origin(ref) if state.alignment else network.origin(network.nodes[ref[0]])
    return render(
        "inspector",
        network=network,
        ref=ref,
        type=state.type(ref),
        flat_index=state.loaded.format.flat_index,
        findings=findings,
        causes=[row for row in state.causes if row.tensor_b == ref],
        is_estimate=bool(state.diagnosis and state.diagnosis.is_estimate),
        changes=state.changes_at.get(ref[0], []),
        a=state.alignment and state.alignment.a.network,
        with_weights=with_weights,
        origin=origin,
        quotes_source=is_live,
        context=origin.source.context() if is_live and origin and origin.source else [],
        is_overridden=bool(state.values and ref in state.values.store.overridden),
        can_rename=is_live and state.loaded.is_editable,
    )


class Inspector(ExplorerPanel):
    """Describes the selected tensor, under every tab that shows one."""

    def __init__(self, controller: Controller, rename: Callable[[], None]) -> None:
        super().__init__(
            controller,
            "inspector",
            pick=lambda ref: controller.select(parse_ref(ref)),
            tab=controller.open_tab,
            rename=lambda _: rename(),
        )

    def draw(self) -> None:
        controller, ref = self.controller, self.controller.selected
        if ref is None or not controller.tab.shows_tensor:
            self.html = ""
            return
        is_listed = controller.tab.kind == "problems"
        findings = [] if is_listed else [finding for finding in controller.problems if ref in finding.refs]
        self.html = tensor_details(controller.state, ref, findings, is_live=True)
