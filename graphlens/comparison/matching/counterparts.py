"""What the tensors and nodes that only b has stand for, given those that are matched one to one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...graph.records import Node, TensorId
from ..compared_model import ComparedModel
from .by_name import Pair

Partners = tuple[Mapping[TensorId, TensorId], Mapping[TensorId, TensorId]]


class Counterparts:
    """`Matching` describes the results: `tensors`, `inserted` and `nodes`."""

    def __init__(
        self,
        a: ComparedModel,
        b: ComparedModel,
        partners: Partners,
        classes: tuple[Mapping[TensorId, int], Mapping[TensorId, int]],
        unfused: Mapping[TensorId, Pair],
        doubles: Mapping[TensorId, TensorId],
    ) -> None:
        self.tensors, self.inserted, self.nodes = {**doubles, **partners[1]}, dict[TensorId, bool](), dict[int, int]()
        for right, left in list(self.tensors.items()):
            mine, theirs = unfused.get(right) or _workers(a, b, left, right, partners)
            if a.node(mine).kind == b.node(theirs).kind == "op":
                self.nodes.setdefault(theirs[0], mine[0])
            if right not in unfused:
                self.tensors.setdefault(theirs, left)
        is_one_format = a.vocabulary == b.vocabulary
        for node, counterpart in self.nodes.items():
            ours, others = a.network.nodes[counterpart], b.network.nodes[node]
            if a.network.op_info(ours).meaning != b.network.op_info(others).meaning:
                continue
            if new := [ref for ref in _sources(others) if ref not in self.tensors]:
                is_alike = is_one_format and a.op_signature(ours) == b.op_signature(others)
                # The first wins, as a shape that is read from a tensor has its class too.
                by_class = {classes[0][ref]: ref for ref in reversed(_sources(ours)) if ref in classes[0]}
                weights = {right: left for left, right in weight_pairs(a, b, ours, others)} if is_one_format else {}
                for ref in new:
                    if found := weights.get(ref) or (not b.is_given(ref) and by_class.get(classes[1].get(ref, -1))):
                        self.tensors[ref] = found
                        self._note_insertion(b, ref, is_alike)
        self._through_conversions(a, b)

    def _note_insertion(self, b: ComparedModel, ref: TensorId, is_alike: bool) -> None:
        """With the inserted nodes before it, as far as they only move or convert numbers."""
        chain = {ref: None}
        while b.network.op_info(node := b.node(next(reversed(chain)))).family == "layout":
            source = next(iter(_sources(node)), ref)
            if source in self.tensors or source in chain or b.is_given(source):
                break
            chain[source] = None
        is_weight = b.is_fixed(ref) and b.node(b.unconverted(ref)).kind != "op"
        if not (is_weight or all(map(b.converted_from, chain))):
            self.tensors |= dict.fromkeys(chain, self.tensors[ref])
            self.inserted |= dict.fromkeys(chain, is_alike)

    def _through_conversions(self, a: ComparedModel, b: ComparedModel) -> None:
        """First against the flow: a quantiser that takes in a Relu stands for its result, as its reader shows."""
        converted = [(node.refs[0], source) for node in b.nodes if node.outputs and (source := _from(b, node))]
        for ref, source in reversed(converted):
            is_own = ref in self.tensors and not a.converted_from(self.tensors[ref])
            if is_own and (b.converted_from(source) or b.node(source).kind == "constant"):
                self.tensors.setdefault(source, self.tensors[ref])
        for ref, source in converted:
            # A cast to integers is a computation, not another way to store the same numbers.
            keeps_numbers = b.meaning(ref) != "cast" or "float" in (b.type(ref)[0] or "")
            if source in self.tensors and source not in self.inserted and keeps_numbers:
                self.tensors.setdefault(ref, self.tensors[source])


def weight_pairs(a: ComparedModel, b: ComparedModel, mine: Node, theirs: Node) -> Iterator[Pair]:
    """The weights that play the same part in two nodes of one format. They may come through conversions."""

    def weights(side: ComparedModel, node: Node) -> dict[int, TensorId]:
        sources = {slot: use.source for slot, use in node.inputs.items() if use.source}
        return {slot: ref for slot, ref in sources.items() if side.node(side.unconverted(ref)).kind == "constant"}

    def matrices(side: ComparedModel, found: dict[int, TensorId]) -> list[TensorId]:
        return [ref for ref in found.values() if len(side.shape(side.unconverted(ref)) or ()) > 1][:1]

    left, right = weights(a, mine), weights(b, theirs)
    if mine.op == theirs.op:
        if a.network.op_info(mine).commutative and len(left) == len(right) == 1:
            yield from zip(left.values(), right.values(), strict=True)
        else:
            yield from ((ref, right[slot]) for slot, ref in left.items() if slot in right)
    elif a.network.op_info(mine).meaning == b.network.op_info(theirs).meaning:
        yield from zip(matrices(a, left), matrices(b, right), strict=False)  # The others may be scales.


def _workers(a: ComparedModel, b: ComparedModel, left: TensorId, right: TensorId, partners: Partners) -> Pair:
    """A quantiser gives an output's name to the last conversion. The work is done by the node before those."""
    mine, theirs = a.unconverted(left), b.unconverted(right)
    is_free = (mine == left or mine not in partners[0]) and (theirs == right or theirs not in partners[1])
    if a.meaning(left) != b.meaning(right) and a.meaning(mine) == b.meaning(theirs) and is_free:
        return mine, theirs
    return left, right


def _sources(node: Node) -> list[TensorId]:
    return [use.source for use in node.inputs.values() if use.source]


def _from(side: ComparedModel, node: Node) -> TensorId | None:
    return side.converted_from((node.id, 0)) if 0 in node.outputs else None
