"""What each difference between two models is, and which of a's nodes it is put down to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from onnx import NodeProto

from ...graph.records import Node, TensorId
from ...graph.text import listed, setting_text, shortened
from ...values.quantization import dequantize
from ..result import CauseKind
from .cuts import A, B, Cut, Cuts

_WEIGHT_ONLY = ("MatMulNBits", "MatMulBnb4", "MatMulFpQ4", "GatherBlockQuantized")
_SAME_WEIGHT = 0.5
"""The relative error up to which a constant of b is taken for a rounded copy of a's, and not for a transposed one."""


@dataclass(eq=False)
class Difference:
    cut: Cut
    kind: CauseKind
    tensor: TensorId
    nodes: frozenset[int]
    """It goes when all these nodes of a are restored."""
    text: str
    weights: dict[str, str] = field(default_factory=dict)
    """If it is only the weights of a cone that differs in more: b's wires for them, by a's."""
    on_top_of: Difference | None = None
    """If it is the rest of such a cone, which cannot run without b's weights: the difference that they are."""


def differences(cuts: Cuts) -> list[Difference]:
    """In the order of the cuts."""
    found = [each for cut in cuts.in_order if not cuts.is_same(cut) for each in _Cones(cuts, cut).differences()]
    _assign_roundings(cuts, found)
    return found


class _Cones:
    def __init__(self, cuts: Cuts, cut: Cut) -> None:
        self._cuts, self._cut = cuts, cut
        self._a, self._b = cuts.wirings
        self._protos = [
            [wiring.nodes[at] for at in cone if wiring.nodes[at].output[0] not in wiring.fixed]
            for wiring, cone in zip(cuts.wirings, cut.cones, strict=True)
        ]
        self._tensor = self._a.refs[cut.wires[A]]
        self._is_quantized = any(each.quantization for each in (cut, *cut.sources[B].values())) or any(
            "Quantize" in node.op_type and node.op_type not in _WEIGHT_ONLY for node in self._protos[B]
        )

    def differences(self) -> Iterator[Difference]:
        cuts, cut = self._cuts, self._cut
        if cut.rounds:
            stored = cuts.dtype(B, self._protos[B][0].output[0])
            yield Difference(cut, "activation", self._tensor, frozenset(), f"b rounds it to {stored}.")
            return
        nodes = self._nodes_at_fault()
        tensor = self._tensor if nodes[-1].id == self._tensor[0] else nodes[-1].refs[0]
        place = tensor, frozenset(node.id for node in nodes)
        changed = self._changed_constants()
        real = [wire for wire in changed if "float" in str(cuts.dtype(A, wire))]
        packed = [node for node in self._protos[B] if node.op_type in _WEIGHT_ONLY]
        if real and (packed or cuts.is_same(cut, with_constants=False)):
            yield Difference(cut, "weight", *place, self._about_weights(real, packed))
            return
        weights, copies = None, self._rounded_copies(real)
        if copies:
            yield (weights := Difference(cut, "weight", *place, self._about_weights(list(copies), []), copies))
        kind: CauseKind = "activation" if self._is_quantized else "operator"
        yield Difference(cut, kind, *place, self._about_operators(changed), on_top_of=weights)

    def _nodes_at_fault(self) -> list[Node]:
        """Of a's cone: the layers that b quantises, the nodes that it lacks or changes, or else where it departs."""
        a, b, network = self._a, self._b, self._a.network
        mine, theirs = [node for node in self._protos[A] if node.output[0] in a.refs], self._protos[B]
        nodes = [network.nodes[a.refs[node.output[0]][0]] for node in mine]
        lacking = Counter(node.op for node in nodes) - Counter(node.op_type for node in theirs)
        kept = set(map(b.description, theirs))
        tests = [
            [self._is_quantized and network.op_info(node).family == "layer" for node in nodes],
            [not self._is_quantized and node.op in lacking for node in nodes],
            [not self._is_quantized and a.description(node) not in kept for node in mine],
        ]
        if chosen := next((list(compress(nodes, test)) for test in tests if any(test)), None):
            return chosen
        departing = (node for node, other in zip(nodes, theirs, strict=False) if node.op != other.op_type)
        return [next(departing, network.nodes[self._tensor[0]])]

    def _constants(self, side: int) -> list[str]:
        wiring = self._cuts.wirings[side]
        read = (wire for at in self._cut.cones[side] for wire in wiring.reads[at])
        return [wire for wire in dict.fromkeys(read) if wire in wiring.stored]

    def _changed_constants(self) -> list[str]:
        """Those of a's that b's cone does not read in the same place. If it only swaps some, that is all of them."""
        kept = set(map(self._b.digest, self._constants(B)))
        mine = self._constants(A)
        swaps = self._cuts.is_same(self._cut, with_constants=False)
        return [wire for wire in mine if self._a.digest(wire) not in kept] or (mine if swaps else [])

    def _rounded_copies(self, wires: list[str]) -> dict[str, str]:
        """For a's weights, the constants of b's cone that hold them quantised or in another float type."""
        cuts, copies = self._cuts, {}
        for left in (wire for wire in wires if self._a.stored[wire].dims):
            for right in (w for w in self._constants(B) if self._b.stored[w].dims == self._a.stored[left].dims):
                quantization, dtype = cuts.quantization(right), str(cuts.dtype(B, right))
                if quantization or ("float" in dtype and dtype != cuts.dtype(A, left)):
                    mine = self._a.weights.array(self._a.stored[left]).astype(np.float32, copy=False)
                    theirs = dequantize(self._b.weights.array(self._b.stored[right]), quantization)
                    with np.errstate(all="ignore"):
                        gap = np.linalg.norm(mine - theirs.astype(np.float32))
                        if gap <= _SAME_WEIGHT * np.linalg.norm(mine) or (np.isinf(gap) and not quantization):
                            copies[left] = right
        return copies

    def _about_weights(self, wires: list[str], packed: list[NodeProto]) -> str:
        cuts, names = self._cuts, listed((repr(shortened(wire, 80)) for wire in wires), 3)
        subject = f"its weight{'s' * (len(wires) > 1)} {names}"
        if packed:
            bits = next((attribute.i for attribute in packed[0].attribute if attribute.name == "bits"), 4)
            return f"b stores {subject} in {bits} bits."
        largest = self._a.stored[max(wires, key=lambda wire: np.prod(self._a.stored[wire].dims))]
        dtypes = [cuts.dtype(B, wire) for wire in self._constants(B) if self._b.stored[wire].dims == largest.dims]
        if dtypes and cuts.dtype(A, wires[0]) not in dtypes:
            return f"b stores {subject} as {dtypes[0]}."
        return f"b has other values for {subject}."

    def _about_operators(self, changed: list[str]) -> str:
        cut, (mine, theirs) = self._cut, ([node.op_type for node in protos] for protos in self._protos)
        if self._is_quantized:
            return f"b rounds the activations around it to integers, in {listed(dict.fromkeys(theirs))}."
        narrow = {each.dtypes[B] for each in (cut, *cut.sources[B].values()) if each.converts}
        narrow |= {self._cuts.dtype(B, node.output[0]) for node in self._protos[B]} & {"float16", "bfloat16"}
        narrow -= {self._cuts.dtype(A, node.output[0]) for node in self._protos[A]}
        if narrow and [op for op in mine if op != "Cast"] == [op for op in theirs if op != "Cast"]:
            return f"b computes it in {listed(sorted(map(str, narrow)))}."
        if mine != theirs:
            return f"b has {listed(theirs) or 'nothing'} where a has {listed(mine) or 'nothing'}."
        if edits := list(self._attribute_edits()):
            return f"b has {listed(edits, 3)}."
        if changed:
            return f"b has other values for {listed((repr(shortened(wire, 80)) for wire in changed), 3)}."
        return "b gives it other inputs, or does something else inside it."

    def _attribute_edits(self) -> Iterator[str]:
        for protos in zip(*self._protos, strict=True):
            left, right = [
                wiring.refs.get(node.output[0]) for wiring, node in zip(self._cuts.wirings, protos, strict=True)
            ]
            if left and right:
                old, new = self._a.network.nodes[left[0]].attrs(), self._b.network.nodes[right[0]].attrs()
                for name in (name for name in old | new if old.get(name) != new.get(name)):
                    was, now = (setting_text(attrs.get(name, "the default"), 40) for attrs in (old, new))
                    yield f"{name} = {now} instead of {was}"


def _assign_roundings(cuts: Cuts, found: list[Difference]) -> None:
    """A quantiser rounds a tensor for as long as it quantises the node that gives it, or any that reads it.

    The file does not say which nodes those are. A Softmax between two quantised MatMuls looks quantised too, so a node
    with one input counts only if other evidence says that its operator was quantised.
    """
    a, network = cuts.wirings[A], cuts.wirings[A].network
    roundings = [each for each in found if each.cut.rounds]
    givers = {each: a.refs[each.cut.rounds.wires[A]] for each in roundings if each.cut.rounds}
    rounded_in, rounded_out = {each.tensor for each in roundings}, {ref[0] for ref in givers.values()}
    weighted = {node for each in found if each.kind == "weight" for node in each.nodes}

    def real_inputs(node: Node) -> list[TensorId]:
        return [ref for ref in network.needs(node) if "float" in str(cuts.dtype(A, a.wires[ref]))]

    def neighbours(rounding: Difference) -> list[Node]:
        nodes = map(network.nodes.__getitem__, (givers[rounding][0], *network.consumers(rounding.tensor)))
        return [
            node
            for node in nodes
            if node.id in weighted
            or (node.id in rounded_out and node.kind == "op" and rounded_in >= {*real_inputs(node)})
        ]

    near = {rounding: neighbours(rounding) for rounding in roundings}
    certain = {
        node.op for nodes in near.values() for node in nodes if node.id in weighted or len(real_inputs(node)) > 1
    }
    ops = certain | {node.op for nodes in near.values() if certain.isdisjoint(n.op for n in nodes) for node in nodes}
    for rounding, nodes in near.items():
        owners = [node for node in nodes if node.op in ops]
        rounding.nodes = frozenset(node.id for node in owners) or frozenset([givers[rounding][0]])
        if owners:
            titles = (f"{node.op} {shortened(node.name, 80)!r}" if node.name else node.title for node in owners)
            rounding.text = f"{rounding.text[:-1]}, for {listed(dict.fromkeys(titles), 3)}."
