"""What partitioning leaves behind. Repeats are told by identity, never by name."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from ....graph.grouping import repeats
from ....graph.records import Graph, Node, Side, Use
from ....graph.text import listed
from ....naming.findings import Finding, rule
from ....naming.plan import Plan

if TYPE_CHECKING:
    from ..document import MxnetDocument


@rule("warning", title="A partition takes one tensor several times")
def subgraph_repeated_input(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """A partition takes one tensor as several inputs. There is one for each use, and its backend sees them as
    unrelated."""
    network = model.network
    for node, body in _partitions(model):
        for slots in _repeated(list(node.inputs.values())):
            outer = node.inputs[slots[0]]
            assert outer.source
            inner = [body.inputs[slot] for slot in slots]
            message = (
                f"{node.title} takes {network.key(outer.source)!r} as inputs {listed(slots)}, so its subgraph sees "
                f"{listed(repr(use.name) for use in inner)} as different tensors."
            )
            refs = [outer.source, *(use.source for use in inner if use.source)]
            mend = partial(_collapse, node, body, "input", slots)
            yield Finding(outer.name, node.graph, refs, message, "Keep the first, and rewire the others' users.", mend)


@rule("warning", title="A partition returns one tensor several times")
def subgraph_repeated_output(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """A partition returns one tensor in several slots. There is one for each user, and MXNet copies it under new
    names."""
    for node, body in _partitions(model):
        for slots in _repeated(body.outputs):
            inner = body.outputs[slots[0]]
            assert inner.source
            message = (
                f"{node.title} returns {model.network.key(inner.source)!r} in slots {listed(slots)}. mxnet copies it, "
                f"and lists {listed(repr(node.outputs[slot].name) for slot in slots)} as different tensors."
            )
            yield Finding(
                inner.name, node.graph, [(node.id, slot) for slot in slots], message,
                "Keep the first, and rewire the others' users.", partial(_collapse, node, body, "output", slots),
            )  # fmt: skip


@rule("note", title="A partition's inputs were merged")
def subgraph_deduplicated(model: MxnetDocument, _: object) -> Iterator[Finding]:
    """One input of a partition serves several uses. If `dedup_subgraph` did that, it went by name, and may have merged
    different tensors. The partitioned file cannot tell: check the symbol from before."""
    network = model.network
    for node, body in _partitions(model):
        for outer, inner in zip(node.inputs.values(), body.inputs, strict=True):
            if (body.id, inner.name) in model.soundly_merged:
                continue
            if outer.source and inner.source and len(uses := network.readers.get(inner.source, ())) > 1:
                message = (
                    f"{node.title} reads {network.key(outer.source)!r} {len(uses)} times through one input. If "
                    f"dedup_subgraph merged these, and another tensor was also named {outer.name!r}, the model now "
                    "computes something else."
                )
                fix = "Check the unpartitioned symbol. If it repeats that name, fix it and partition it again."
                yield Finding(outer.name, node.graph, [outer.source, inner.source], message, fix)


def soundly_merged(model: MxnetDocument, plan: Plan) -> set[tuple[int, str]]:
    """Return the graph and name of each partition's input that, after the plan, is known to stand for one tensor.

    Those are the ones that served a single use, or were known before, and that absorb only inputs of which that holds.
    """
    network = model.network
    inputs = [(body.id, use.name, use.source) for _, body in _partitions(model) for use in body.inputs if use.source]
    doubted = {
        plan.merged.get(ref, ref)
        for graph, name, ref in inputs
        if len(network.readers.get(ref, ())) > 1 and (graph, name) not in model.soundly_merged
    }
    return {(graph, plan.node_names.get(ref[0], name)) for graph, name, ref in inputs if ref not in doubted}


def _partitions(model: MxnetDocument) -> Iterator[tuple[Node, Graph]]:
    """Fused operators and loops also hold subgraphs, but each of their inputs has a meaning of its own."""
    return ((node, body) for node in model.network.nodes if (body := model.parsed.body(node)))


def _repeated(uses: list[Use]) -> list[list[int]]:
    return list(repeats((at for at, use in enumerate(uses) if use.source), lambda at: uses[at].source).values())


def _collapse(node: Node, body: Graph, side: Side, slots: list[int], plan: Plan) -> None:
    first, *others = (body.inputs[slot].source if side == "input" else (node.id, slot) for slot in slots)
    for ref in others:
        assert ref and first
        plan.merge(ref, first)
    dropped = set(slots[1:])
    order = [at for at in plan.ports(body, side) if at not in dropped]
    plan.slot_orders[node.id, side] = plan.port_orders[body.id, side] = order
