"""Patching a copy of the proto."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from onnx import ModelProto, helper

from ...errors import GraphLensError
from ...graph.grouping import grouped
from ...graph.records import SIDES, TensorId, UseSite
from ...naming.plan import Plan
from .binding import Definitions
from .generation import verify_required_names
from .protos import bodies, copied, delete, opsets
from .read import ParsedModel
from .renaming import write_names


class Drop(NamedTuple):
    """A patch that deletes an entry of a graph's list or, with no graph, of the model's.

    A patch that is not a ModelPatch either is a function that edits the bodies, before anything is renamed.
    """

    graph: int | None
    field: str
    entry: int


class ModelPatch(NamedTuple):
    """A patch of what lies outside the graphs, such as a version."""

    edit: Callable[[ModelProto], None]


def edited_proto(parsed: ParsedModel, defined: Definitions, plan: Plan) -> ModelProto:
    """A copy of the model with the plan's edits made. Whatever the plan does not mention stays as it is."""
    network, proto = parsed.network, copied(parsed.proto)
    if proto.training_info:
        raise GraphLensError(f"{network.label}: has training graphs, whose names graphlens cannot keep in step.")
    target = bodies(proto)
    for patch in plan.patches:
        if isinstance(patch, ModelPatch):
            patch.edit(proto)
        elif not isinstance(patch, Drop):
            patch(target)

    def use_name(site: UseSite, _: TensorId | None = None) -> str:
        return plan.name(ref) if (ref := plan.source(site)) else network.use(site).name

    names = {ref: plan.name(plan.merged.get(ref, ref)) for ref in network.refs()}
    write_names(parsed, defined, target, names, use_name)
    for number, name in plan.node_names.items():
        node = network.nodes[number]
        assert node.file_index is not None
        target[node.graph].proto.node[node.file_index].name = name
    for site, name in plan.copies.items():
        target[site.graph].proto.node.append(helper.make_node("Identity", [use_name(site)], [name], name=name))
        target[site.graph].set_port_name("output", site.number, name)
    for body in (target[graph] for graph in {site.graph for site in plan.copies}):
        while body.owner:
            body = target[body.owner[0]]
        importer = proto if body.role == "main" else body.proto
        if "" not in opsets(importer):  # type: ignore[arg-type]
            importer.opset_import.append(helper.make_opsetid("", opsets(proto).get("", 18)))  # type: ignore[union-attr]
    verify_required_names(parsed, target)
    for side in SIDES:
        ports, order = getattr(proto.graph, side), plan.ports(network.main, side)
        if len(order) == len(ports) and order != sorted(order):  # A shorter list comes with a Drop.
            moved = [copied(ports[at]) for at in order]
            del ports[:]
            ports.extend(moved)
    drops = [patch for patch in plan.patches if isinstance(patch, Drop)]
    drops += [Drop(network.nodes[node].graph, *parsed.initializers[node]) for node, _ in plan.merged]
    drops.sort(key=lambda drop: drop.graph is None)  # Functions go last, since other drops reach into them.
    for (graph, field), group in grouped(drops, lambda drop: (drop.graph, drop.field)).items():
        delete(getattr(proto if graph is None else target[graph].proto, field), (drop.entry for drop in group))
    return proto
