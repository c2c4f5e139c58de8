"""What the Model tab says about one group: its costs, and how they divide among its parts."""

from __future__ import annotations

from typing import NamedTuple

from ...diagram.labels import MEASURE_TITLES, cost_label
from ...graph.text import listed
from ...hierarchy.costs import MEASURES, Measure
from ...hierarchy.group import Group
from ...hierarchy.tree import GroupTree
from ..state import ExplorerState

SUMMED_AT_ONCE = 5_000
"""In a model whose costs are summed in the background, a group of up to this many nodes does not wait for that."""

_PARTS_LISTED = 12


class Part(NamedTuple):
    """An inner group. `costs` has a text and a share of the outer group's, for each of the details' `columns`."""

    id: int
    label: str
    costs: list[tuple[str, float]]


class GroupDetails(NamedTuple):
    """A group, in words and figures that are ready to show."""

    label: str
    is_model: bool
    class_name: str | None
    operators: str
    totals: list[str]
    differences: list[tuple[str, str]]
    """For a repeat, each member that is unlike the others, and how."""
    columns: list[str]
    parts: list[Part]
    unlisted: int
    """How many parts are left out, as the cheapest."""
    basis: str
    """What the MACs, memory and time were measured on, if that is worth saying."""


def group_details(state: ExplorerState, tree: GroupTree, group: Group, *, with_costs: bool = True) -> GroupDetails:
    """Describe a group of the tree. Without costs, nothing that takes long is worked out."""
    measures = MEASURES if with_costs else ()
    totals = {measure: total for measure in measures if (total := state.costs.of_group(measure, tree, group))}
    differing = tree.differing(group) if group.members and with_costs else []
    columns: list[Measure] = [measure for measure in totals if measure != "memory"]

    def part(inner: Group) -> Part:
        values = {measure: state.costs.of_group(measure, tree, inner) or 0 for measure in columns}
        costs = [(_figure(measure, value), value / totals[measure]) for measure, value in values.items()]
        return Part(inner.id, inner.label, costs)

    def parts_of(outer: Group) -> list[Part]:
        inner = [(child, part(child)) for child in outer.children if isinstance(child, Group)]
        inner = [(child, it) for child, it in inner if any(share for _, share in it.costs)]
        # One row with the whole cost would only repeat the totals, so list what is inside it.
        if len(inner) == 1 and all(share == 1 for _, share in inner[0][1].costs):
            return parts_of(inner[0][0]) or [inner[0][1]]
        return [it for _, it in inner]

    parts = parts_of(group)
    dearest = sorted(parts, key=lambda part: -max(share for _, share in part.costs))[:_PARTS_LISTED]
    return GroupDetails(
        group.label,
        group is tree.root,
        tree.class_of(group),
        listed((f"{count:,} {op}" for op, count in tree.contents(group).ops.most_common()), 6),
        [cost_label(measure, total) + " of memory" * (measure == "memory") for measure, total in totals.items()],
        [(member.label, tree.difference(group, member)) for member in differing],
        [MEASURE_TITLES[measure] for measure in columns],
        [part for part in parts if part in dearest],
        len(parts) - len(dearest),
        state.costs.basis if totals.keys() - {"parameters"} else "",
    )


def _figure(measure: Measure, value: float) -> str:
    """Return a cost without the unit that its column's heading gives."""
    return cost_label(measure, value).removesuffix(" params").removesuffix(" MACs") if value else ""
