"""What can be wrong in an IR. Edges go by id, so a faulty name misleads callers, and never changes a value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from ...graph.grouping import repeats
from ...graph.records import SIDES, TensorId
from ...graph.text import listed
from ...naming.findings import EXPORT_AGAIN, Finding, keys, references_to_nothing, rule
from ...naming.fixes import renaming, renaming_nodes
from ...naming.plan import Plan
from .edit import AllNamesOnResults
from .network import IrNetwork
from .targets import TARGET, compiled_names, legacy_name, loaded_names, result_names

_REFUSED = (TARGET.name,)


class RuleContext(Protocol):
    network: IrNetwork


@rule("warning", title="Tensors share a name")
def duplicate_tensor_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """Tensors of one graph have a name in common. OpenVINO silently adds a suffix to all but one when it reads the
    file, so the name finds only that one."""
    network, loaded = model.network, loaded_names(model.network)
    for graph in network.graphs:
        named = ((name, ref) for ref in network.refs(graph) for name in network.slot(ref).names)
        for name, holders in repeats(named, lambda holder: holder[0]).items():
            refs = [ref for _, ref in holders]
            keeper = min(refs, key=lambda ref: (loaded.get((ref, name)) != name, (ref, name) not in loaded))
            moved = [f"{network.key(r)!r} as {new!r}" for r in refs if (new := loaded.get((r, name), name)) != name]
            effect = f"loads {listed(moved)}" if moved else "adds a suffix to all but one"
            yield Finding(
                name, graph.id, refs, f"{keys(network, refs)} have the name {name!r}. {TARGET.name} {effect}.",
                "Change that name on all but one, and keep their other names.",
                partial(_rename, name, [ref for ref in refs if ref != keeper]), explains_collisions=True,
            )  # fmt: skip


@rule("warning", title="A name leads to another tensor")
def displaced_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """The suffix that OpenVINO adds to a repeated name makes it the name of another input or output. A caller that
    asks for that one gets the wrong tensor."""
    network, loaded = model.network, loaded_names(model.network)
    takers = {new: (ref, name) for (ref, name), new in loaded.items() if new != name}
    for (ref, name), new in loaded.items():
        if name in takers and takers[name][0] != ref:
            taker, repeated = takers[name]
            yield Finding(
                name, 0, [taker, ref],
                f"{TARGET.name} gives the name {name!r} to {network.key(taker)!r}, and loads its owner as {new!r}.",
                f"It ends once the name {repeated!r} is repaired.", explains_collisions=True,
            )  # fmt: skip


@rule("warning", title="Compiling loses a name")
def lost_port_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """A tensor is several outputs, or an input and an output, under different names. The compiled model keeps only
    those of the last Result."""
    network = model.network
    for ref, positions in network.output_positions.items():
        names = [name for position in positions for name in result_names(network, position)]
        names += network.slot(ref).names if ref in network.input_positions else ()
        kept = compiled_names(network, ref)
        if lost := [name for name in dict.fromkeys(names) if name not in kept]:
            yield Finding(
                lost[0], 0, [ref],
                f"A compiled model knows {network.key(ref)!r} only as {listed(map(repr, kept))}, after output "
                f"{positions[-1]}, and not as {listed(map(repr, lost))}.",
                "Give each of its Results all these names.", partial(_share_names, ref, lost),
            )  # fmt: skip


@rule("error", title="Version 10 needs distinct names")
def legacy_name_clash(model: RuleContext, _: object) -> Iterator[Finding]:
    """One name stands for two inputs or outputs in IR version 10, where friendly names count too. OpenVINO refuses
    the file."""
    network = model.network
    if network.version > 10:
        return
    loaded = loaded_names(network)
    ports = [use.source for side in SIDES for use in network.main.ports(side) if use.source]
    claims = [
        (name, ref)
        for ref in ports
        for name in dict.fromkeys([legacy_name(network, ref), *(loaded[ref, n] for n in network.slot(ref).names)])
    ]
    for name, holders in repeats(claims, lambda claim: claim[0]).items():
        refs = list(dict.fromkeys(ref for _, ref in holders))
        if len(refs) > 1:
            owners = [ref for ref in refs if name in network.slot(ref).names] or refs[:1]
            nodes = [network.nodes[ref[0]] for ref in refs if ref not in owners and legacy_name(network, ref) == name]
            message = f"{keys(network, refs)} all answer to {name!r}, so OpenVINO refuses the file."
            yield Finding(name, 0, refs, message, "Rename the layers.", renaming_nodes(nodes), _REFUSED)
        elif name in (loaded[refs[0], own] for own in network.slot(refs[0]).names):
            message = (
                f"{keys(network, refs)} is several inputs or outputs named {name!r}, so OpenVINO refuses the file."
            )
            yield Finding(name, 0, refs, message, EXPORT_AGAIN, refused_by=_REFUSED)


@rule("note", title="Layers share a friendly name")
def duplicate_friendly_name(model: RuleContext, _: object) -> Iterator[Finding]:
    """Layers of one graph share a friendly name. Lookups by tensor name are not affected, but `add_outputs` with a
    layer's name finds only one of them."""
    network = model.network
    for graph in network.graphs:
        for name, nodes in repeats(network.nodes_of(graph), lambda node: node.name).items():
            yield Finding(
                name, graph.id, network.first_refs(node.id for node in nodes),
                f"Layers {listed(node.file_index for node in nodes)} of {graph.title} have the friendly name {name!r}.",
                "Rename all but the first.", renaming_nodes(nodes[1:]),
            )  # fmt: skip


@rule("note", title="An input or an output has no name")
def unnamed_port(model: RuleContext, _: object) -> Iterator[Finding]:
    """An input or an output has no tensor name. A friendly name is none, so callers can find it only by position."""
    network = model.network
    for side in SIDES if network.version > 10 else ():
        unnamed = {at: use.source for at, use in enumerate(network.main.ports(side)) if use.source and not use.name}
        if refs := list(dict.fromkeys(unnamed.values())):
            message = f"There is no tensor name for {side} {listed(unnamed)}, so OpenVINO finds it only by position."
            yield Finding("", 0, refs, message, "Name it.", renaming(refs))


@rule("error", title="Something is used but not defined")
def dangling_edge(model: RuleContext, _: object) -> Iterator[Finding]:
    """An input port has no edge, or its edge comes from a layer or a port that does not exist."""
    network = model.network
    for finding in references_to_nothing(network, "", _REFUSED):
        is_unused = finding.refs and not any(node in network.loaded for node, _ in finding.refs)
        yield replace(finding, refused_by=()) if is_unused else finding


@rule("error", title="A layer depends on itself")
def edge_cycle(model: RuleContext, _: object) -> Iterator[Finding]:
    """Edges form a cycle. A loop's are in its `back_edges`, which do not count."""
    network = model.network
    for graph in network.graphs:
        done: set[int] = set()
        for node in network.in_order(graph):
            awaited = [producer for producer, _ in network.needs(node) if producer not in done]
            if awaited and node.id in network.ancestors(awaited):
                refused = _REFUSED if node.id in network.loaded else ()
                message = f"{node.title} reads its own result."
                yield Finding(node.name, graph.id, node.refs, message, EXPORT_AGAIN, refused_by=refused)
                break
            done.add(node.id)


def _rename(name: str, refs: Sequence[TensorId], plan: Plan) -> None:
    for ref in refs:
        if plan.network.slot(ref).name == name:
            plan.rename(ref)
        else:
            new = plan.fresh(name)
            plan.rename_alias(ref, name, new)


def _share_names(ref: TensorId, lost: list[str], plan: Plan) -> None:
    plan.patch(AllNamesOnResults(ref), "name every Result", 0, ref, None, ",".join(lost))
