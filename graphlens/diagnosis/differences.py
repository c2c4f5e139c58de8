"""The places at which b computes something else than a, each of which an experiment can apply alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from ..comparison.compared_model import ComparedModel
from ..comparison.matching.by_name import Pair
from ..comparison.numerics.layouts import Layout
from ..comparison.regions.cuts import A, B, Cut
from ..comparison.regions.faults import Fault, FaultKind, fault_of
from ..comparison.regions.replay import Replay
from ..comparison.regions.rounding import rounded_activations
from ..comparison.regions.wording import origins
from ..graph.grouping import grouped
from ..graph.reach import reached
from ..graph.records import Node, TensorId
from ..graph.text import listed, quoted


@dataclass(eq=False)
class ChangedRegion:
    """The regions of some cuts, or only their weights."""

    cuts: tuple[Cut, ...]
    kind: FaultKind
    refs: Pair
    nodes: frozenset[int]
    """It goes when all these nodes of a are restored."""
    text: str = ""
    """Empty for regions that agree when they are replayed, and so can only be at fault together with others."""
    weights: Mapping[TensorId, tuple[TensorId, Layout]] = field(default_factory=dict)
    """If it is only the weights of a region that differs in more: b's tensors for them, by a's."""
    on_top_of: ChangedRegion | None = None
    """If it is the rest of such a region, which cannot run without b's weights: the difference that they are."""
    is_rounding: bool = False
    """Whether b only holds numbers more coarsely."""


def new_faults(replay: Replay, known: Mapping[Cut, Fault]) -> Iterator[tuple[Cut, Fault]]:
    """The regions that lead to an output and differ on a replay's sample, other than the `known` ones.

    A region that rounds its activations counts even if b's were rounded already, as a's are not.
    """
    alignment = replay.alignment
    useful = alignment.before(alignment.outputs)
    for cut, pair in alignment.pairs.items():
        if cut in useful and cut not in known and (measured := replay.errors.get(cut)):
            is_coarse = cut.rounds or (not alignment.inside(pair) and rounded_activations(replay, pair))
            if measured.distance.exceeds_rounding or is_coarse:
                yield cut, fault_of(replay, pair)


def changed_regions(a: ComparedModel, faults: list[Fault]) -> list[ChangedRegion]:
    """In the faults' order. Regions that were narrowed to the same nodes are one difference."""
    found: list[ChangedRegion] = []

    def place(fault: Fault) -> object:
        if fault.weights or not fault.nodes:
            return fault
        return fault.refs[B] if fault.is_added else (fault.kind, *fault.nodes)

    for group in grouped(faults, place).values():
        first, cuts = group[0], tuple(fault.pair.cut for fault in group)
        nodes = frozenset(node.id for fault in group for node in fault.nodes)
        whole = ChangedRegion(cuts, first.kind, first.refs, nodes, first.text, is_rounding=first.is_rounding)
        if first.weights:
            text = f"{first.about_weights} {origins(a, first.nodes)}".strip()
            found.append(replace(whole, kind="weight", text=text, weights=first.weights))
            whole.on_top_of = found[-1]
        found.append(whole)
    _assign_roundings(a, found)
    return found


def _assign_roundings(a: ComparedModel, found: list[ChangedRegion]) -> None:
    """Put each rounding of a tensor down to the quantised nodes for whose sake it is there.

    onnxruntime rounds what such a node reads and gives. NNCF rounds only what it reads, and may do so before a pooling
    or a change of layout. The file does not say which nodes were quantised: a Softmax between two quantised MatMuls
    looks so too. So a node with one input counts only if other evidence says that its operator was.
    """
    network = a.network
    givers = {each: cut.rounds.refs[A][0] for each in found if (cut := each.cuts[0]).rounds}
    weighted = {node for each in found if each.kind == "weight" for node in each.nodes}
    rounds_results = weighted <= set(givers.values())

    def passed_on(ref: TensorId) -> list[TensorId]:
        readers = (network.nodes[node] for node in network.consumers(ref) if not rounds_results)
        return [each for node in readers if _keeps_steps(a, node) for each in node.refs]

    rounded = {each: reached([each.cuts[0].refs[A]], passed_on) for each in givers}
    all_rounded, rounded_results = set().union(*rounded.values()), set(givers.values())

    def real_inputs(node: Node) -> set[TensorId]:
        return {ref for ref in network.needs(node) if "float" in str(a.type(ref)[0])}

    def looks_quantised(node: Node) -> bool:
        fits = node.id in rounded_results if rounds_results else not _keeps_steps(a, node)
        return node.id in weighted or (node.kind == "op" and fits and real_inputs(node) <= all_rounded)

    readers = {each: sorted({n for ref in rounded[each] for n in network.consumers(ref)}) for each in givers}
    near = {
        each: list(filter(looks_quantised, a.in_order({*readers[each], *[giver] * rounds_results})))
        for each, giver in givers.items()
    }
    certain = {n.op for nodes in near.values() for n in nodes if n.id in weighted or len(real_inputs(n)) > 1}
    ops = certain | {node.op for nodes in near.values() if certain.isdisjoint(n.op for n in nodes) for node in nodes}
    for each, nodes in near.items():
        owners = [node for node in nodes if node.op in ops]
        others = [givers[each]] if rounds_results else readers[each] or [givers[each]]
        each.nodes = frozenset(node.id for node in owners) or frozenset(others)
        if owners:
            titles = (f"{node.op} {quoted(node.name)}" if node.name else node.title for node in owners)
            each.text = f"{each.text[:-1]}, for {listed(titles, 3)}."
        each.text = f"{each.text} {origins(a, [network.nodes[givers[each]]])}".strip()


def _keeps_steps(a: ComparedModel, node: Node) -> bool:
    """Whether the node only selects or moves numbers, so that rounded ones stay rounded."""
    info = a.network.op_info(node)
    return info.family == "layout" or info.meaning == "max pool"
