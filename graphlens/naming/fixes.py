"""The repairs that rules of several formats offer."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..graph.records import Node, TensorId, UseSite
from .plan import Plan

Fix = Callable[[Plan], None]


def renaming(refs: Sequence[TensorId]) -> Fix:
    """Returns a repair that gives each of these tensors a fresh name."""

    def mend(plan: Plan) -> None:
        for ref in refs:
            plan.rename(ref)

    return mend


def renaming_nodes(nodes: Sequence[Node]) -> Fix:
    """Returns a repair that gives each of these nodes a fresh name."""

    def mend(plan: Plan) -> None:
        for node in nodes:
            plan.rename_node(node.id)

    return mend


def copying(outputs: Sequence[UseSite], stem: str | None = None) -> Fix:
    """Passes each of a graph's outputs through a node of its own, named after `stem` or else after its tensor."""

    def mend(plan: Plan) -> None:
        for site in outputs:
            plan.copy_output(site, stem and plan.fresh(stem))

    return mend


def copying_by_position(positions: Sequence[int]) -> Fix:
    """Passes each of the model's outputs at these positions through a node named `<producer>_<position>`."""

    def mend(plan: Plan) -> None:
        for position in positions:
            site = UseSite(0, None, position)
            if site not in plan.copies and (ref := plan.source(site)):
                plan.copy_output(site, name_by_position(plan, ref, position))

    return mend


def name_by_position(plan: Plan, ref: TensorId, position: int) -> str:
    """Takes a fresh node name for an output, which ends in the output's position unless that name is in use."""
    return plan.fresh(f"{plan.network.nodes[ref[0]].name or 'output'}_{position}")
