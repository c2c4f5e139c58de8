"""Patching a copy of the proto, and saving it with its weights."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import ModelProto, helper

from ...errors import GraphLensError, ValueUnavailable
from ...files.atomic import Files
from ...files.content import Span
from ...graph.records import Ref, Site
from ...naming.plan import Plan
from .binding import Definitions
from .protos import bodies, copied, delete, opsets, stored_tensors
from .read import Reading
from .renaming import write_names
from .weights import is_external, is_referenced, point_to

_ALIGNMENT = 4096
_PROTOBUF_LIMIT = (2 << 30) - (64 << 20)


class Drop(NamedTuple):
    """A patch that deletes an entry of a graph's list or, with no graph, of the model's.

    Any other patch is a function that edits the bodies, before anything is renamed.
    """

    graph: int | None
    field: str
    entry: int


def edited_proto(reading: Reading, defined: Definitions, plan: Plan) -> ModelProto:
    network, proto = reading.network, copied(reading.proto)
    if proto.training_info:
        raise GraphLensError(f"{network.label}: has training graphs, whose names graphlens cannot keep in step.")
    target = bodies(proto)
    for patch in plan.patches:
        if not isinstance(patch, Drop):
            patch(target)

    def use_name(site: Site, _: Ref | None = None) -> str:
        return plan.name(ref) if (ref := plan.source(site)) else network.use(site).name

    write_names(
        reading, defined, target, {ref: plan.name(plan.merged.get(ref, ref)) for ref in network.refs()}, use_name
    )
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
    drops = [patch for patch in plan.patches if isinstance(patch, Drop)]
    drops += [Drop(network.nodes[node].graph, *reading.initializers[node]) for node, _ in plan.merged]
    lists = defaultdict(list)
    for drop in drops:
        lists[drop.graph, drop.field].append(drop.entry)
    for (graph, field), entries in sorted(lists.items(), key=lambda item: item[0][0] is None):
        delete(getattr(proto if graph is None else target[graph].proto, field), entries)
    return proto


def files(reading: Reading, path: Path) -> Files:
    """External data stays where it is if the model is saved beside the original, and is copied otherwise."""
    proto, weights = copied(reading.proto), reading.weights
    referenced = list(filter(is_referenced, stored_tensors(bodies(proto))))
    inline = [tensor for tensor in referenced if not is_external(tensor)]
    stays = weights.path is not None and weights.path.parent.resolve() == path.parent.resolve()
    moved = [] if stays else list(filter(is_external, referenced))
    if sum(weights.span(tensor).length for tensor in inline) > _PROTOBUF_LIMIT:
        inline, moved = [], moved + inline
    for tensor in inline:
        weights.embed(tensor)
    data_path = path.with_name(f"{path.name}.data")
    try:
        spans = [weights.span(tensor) for tensor in moved]
    except ValueUnavailable as error:
        raise GraphLensError(f"{error} Without it, the model can be saved only in its own folder.") from error
    offset = 0
    for tensor, span in zip(moved, spans, strict=True):
        point_to(tensor, data_path.name, offset, span.length)
        offset += span.length + -span.length % _ALIGNMENT
    form = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) or "protobuf"
    with warnings.catch_warnings(action="ignore"):
        serialised = onnx.serialization.registry.get(form).serialize_proto(proto)
    return {**({data_path: _aligned(spans)} if spans else {}), path: [serialised]}


def _aligned(spans: list[Span]) -> Iterator[bytes]:
    for span in spans:
        yield from span.chunks()
        yield bytes(-span.length % _ALIGNMENT)
