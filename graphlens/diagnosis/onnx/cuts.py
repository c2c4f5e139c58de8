"""The places at which a computation can pass from one model's nodes to the other's.

A cut is a tensor of a and one of b that stand for the same numbers. Each model computes it from earlier cuts by a few
nodes, its cone. Where the two cones are not the same, the models have a difference, and either cone can be used.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from onnx import NodeProto

from ...comparison.compared_model import ComparedModel
from ...graph.records import Quantization, Shape, TensorId
from ...graph.types import is_array_type
from .wiring import NoExperiment, Wiring, standard_opset

A, B = 0, 1
QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_FOLDED = ("Relu", "Clip")  # A quantiser drops these, as its range does their work.


@dataclass(eq=False)
class Cut:
    wires: tuple[str, str]
    dtypes: tuple[str | None, str | None]
    quantization: Quantization | None = None
    """Of b's tensor, where that holds integers for a's real numbers."""
    rounds: Cut | None = None
    """If b's cone only quantises and dequantises: the cut that it does this to."""
    cones: tuple[list[int], list[int]] = ([], [])
    sources: tuple[dict[str, Cut], dict[str, Cut]] = field(default_factory=lambda: ({}, {}))
    """The earlier cuts that each cone reads, by wire."""

    @property
    def converts(self) -> bool:
        return self.dtypes[A] != self.dtypes[B]


class Cuts:
    """All cuts of two models that were run and aligned. `outputs` pairs their output positions."""

    def __init__(
        self,
        compared: tuple[ComparedModel, ComparedModel],
        partners: dict[TensorId, TensorId],
        outputs: list[tuple[int, int]],
    ) -> None:
        self._compared = compared
        self.opset = max(standard_opset(each.model) for each in compared)
        a, b = self.wirings = Wiring(compared[A].model, A, self.opset), Wiring(compared[B].model, B, self.opset)
        self.partners = {b.wires[right]: a.wires[left] for left, right in partners.items()}
        """a's wire by b's."""
        self._ends: tuple[dict[str, Cut], dict[str, Cut]] = ({}, {})
        self._cuts: list[Cut] = []
        self.inputs = [self._input(wire) for wire in b.inputs]
        if lone := [wire for wire in a.inputs if wire not in self._ends[A]]:
            raise NoExperiment(f"b has no input for {lone[0]!r}")
        for cut in self.inputs:
            self._add_rounding(cut, cut.wires[A])
        for wire in (wire for node in b.nodes for wire in node.output):
            if wire in self.partners and wire not in b.fixed and a.producer(self.partners[wire]):
                self._add_pair(self.partners[wire], wire)
        self._output_pairs = [(a.outputs[left], b.outputs[right]) for left, right in outputs]
        self.output_wires = [right for _, right in self._output_pairs]
        self.outputs: list[Cut] = []
        self.in_order = self._ordered()
        """Each after those that its cones read. Inputs are not among them."""

    def dtype(self, side: int, wire: str) -> str | None:
        ref = self.wirings[side].refs.get(wire)
        return self._compared[side].type(ref)[0] if ref else None

    def shape(self, side: int, wire: str) -> Shape | None:
        return self._compared[side].shape(self.wirings[side].refs[wire])

    def is_same(self, cut: Cut, with_constants: bool = True) -> bool:
        """Whether both cones do the same."""

        def signature(side: int) -> object:
            def given(wire: str) -> object:
                return id(cut.sources[side][wire]), self.dtype(side, wire)

            return self.wirings[side].signature(cut.wires[side], cut.cones[side], given, with_constants)

        return not cut.converts and signature(A) == signature(B)

    def _input(self, wire: str) -> Cut:
        left = self.partners.get(wire)
        if left not in self.wirings[A].inputs or not (cut := self._add(left or "", wire)):
            raise NoExperiment(f"a has no input of the same layout as b's {wire!r}")
        return cut

    def _add_pair(self, left: str, right: str) -> None:
        a, b = self.wirings
        right = self._unconverted(left, right)
        if left in self._ends[A] or right in self._ends[B] or left in a.fixed:
            return
        last = a.producer(left)
        if last and last.op_type in _FOLDED and b.op(right) != last.op_type and self._dequantized(right):
            if cut := self._ends[A].get(last.input[0]) or self._add(last.input[0], right):
                self._add_rounding(cut, left)
        elif cut := self._add(left, right):
            readers = a.readers(left)
            is_folded = len(readers) == 1 and readers[0].op_type in _FOLDED and left not in a.outputs
            kept = (node.op_type for wire in self._dequantized(right) for node in b.readers(wire))
            self._add_rounding(cut, readers[0].output[0] if is_folded and readers[0].op_type not in kept else left)

    def _unconverted(self, left: str, right: str) -> str:
        """b's tensor before the casts and quantisers that a lacks."""
        a, b = self.wirings
        while (node := b.producer(right)) and node.op_type in ("Cast", QUANTIZE, DEQUANTIZE):
            source = node.input[0]
            if node.op_type == a.op(left) and self.partners.get(source) != left:
                break
            is_real = self.dtype(B, source) in _FLOATS or self.quantization(source) or b.op(source) == QUANTIZE
            if not is_real or self.dtype(A, left) not in _FLOATS or source in b.fixed:
                break
            right = source
        return right

    def quantization(self, wire: str) -> Quantization | None:
        """Of one of b's tensors, if a DequantizeLinear can undo it."""
        b, run = self.wirings[B], self._compared[B].run
        encoding = b.model.encodings.get(b.refs[wire]) if wire in b.refs else None
        if not (run and encoding and self.dtype(B, wire) in ("int8", "uint8")):
            return None
        found = run.quantization(b.refs[wire])
        return found if found and found.scale and all(b.wires[ref] in b.fixed for ref in encoding.scales) else None

    def _cut(self, left: str, right: str) -> Cut | None:
        """None unless either tensor can be made from the other."""
        cut = Cut((left, right), (self.dtype(A, left), self.dtype(B, right)))
        if cut.converts and cut.dtypes[A] in _FLOATS:
            cut.quantization = self.quantization(right)
            return cut if cut.quantization or cut.dtypes[B] in _FLOATS else None
        return cut if not cut.converts or all("int" in str(dtype) for dtype in cut.dtypes) else None

    def _add(self, left: str, right: str) -> Cut | None:
        (a, b), cut = self.wirings, self._cut(left, right)
        if cut is None or left not in a.refs or right not in b.refs or not is_array_type(cut.dtypes[A]):
            return None
        if self.shape(A, left) != self.shape(B, right):
            return None
        if a.refs[left] in a.model.encodings:  # The same integers may stand for other numbers in b.
            return None
        self._cuts.append(cut)
        self._ends[A][left] = self._ends[B][right] = cut
        for node in b.readers(right) if cut.converts else ():  # Those that turn it back into a's dtype.
            undoes = node.op_type == (DEQUANTIZE if cut.quantization else "Cast") and node.input[0] == right
            if undoes and self.dtype(B, node.output[0]) == cut.dtypes[A]:
                self._ends[B][node.output[0]] = cut
        return cut

    def _dequantized(self, wire: str) -> list[str]:
        """What the readers of one of b's tensors get, if they all get it quantised and dequantised alike."""
        b = self.wirings[B]
        quantizers = b.readers(wire)
        if wire in b.outputs or not quantizers or any(node.op_type != QUANTIZE for node in quantizers):
            return []
        readers = [reader for node in quantizers for reader in b.readers(node.output[0])]
        if any(node.op_type != DEQUANTIZE for node in readers) or not (_alike(quantizers) and _alike(readers)):
            return []
        return [node.output[0] for node in readers if node.input[0] not in b.outputs]

    def _add_rounding(self, cut: Cut, left: str) -> None:
        """Make the quantiser after a cut a difference of its own. `left` is what a's readers get in its place."""
        a, results = self.wirings[A], self._dequantized(cut.wires[B])
        if not results or any(node.op_type == QUANTIZE for node in a.readers(cut.wires[A])):
            return
        if rounding := self._add(left, results[0]):
            rounding.rounds = cut
            self._ends[B].update(dict.fromkeys(results, rounding))

    def _ordered(self) -> list[Cut]:
        while True:
            self.outputs = [self._output(*wires) for wires in self._output_pairs]
            cuts = [cut for cut in dict.fromkeys([*self._cuts, *self.outputs]) if cut not in self.inputs]
            for cut in cuts:
                self._trace(cut)
            earlier = {cut: [*cut.sources[A].values(), *cut.sources[B].values()] for cut in cuts}
            try:
                TopologicalSorter(earlier).prepare()
                return [cut for cut in _depth_first(self.outputs, earlier) if cut not in self.inputs]
            except CycleError as cycle:  # b does some things in another order, so they can be swapped only together.
                looped = set(cycle.args[1])
                gone = {cut for cut in self._cuts if cut in looped or cut.rounds in looped}
                self._cuts = [cut for cut in self._cuts if cut not in gone]
                for ends in self._ends:
                    for wire in [wire for wire, cut in ends.items() if cut in gone]:
                        del ends[wire]

    def _output(self, left: str, right: str) -> Cut:
        """Outputs must be a cut, even if their shapes differ."""
        if left in self._ends[A] and self._ends[A][left] is self._ends[B].get(right):
            return self._ends[A][left]
        if not (cut := self._cut(left, right)):
            raise NoExperiment(f"the output {left!r} has another type in b")
        return cut

    def _trace(self, cut: Cut) -> None:
        cones, sources = [], []
        for side, (wiring, wire) in enumerate(zip(self.wirings, cut.wires, strict=True)):
            ends = _EndsOf(cut, self._ends[side], side)
            cones.append(wiring.cone(wire, ends))
            read = [each for at in cones[-1] for each in wiring.reads[at]] or [wire]
            sources.append({each: ends[each] for each in read if each in ends})
        cut.cones, cut.sources = (cones[A], cones[B]), (sources[A], sources[B])


class _EndsOf:
    """The cuts by wire, as one cut's cone sees them. A rounding shares a's wire with the cut before it."""

    def __init__(self, cut: Cut, ends: dict[str, Cut], side: int) -> None:
        self._cut, self._ends, self._side = cut, ends, side

    def __getitem__(self, wire: str) -> Cut:
        before = self._cut.rounds
        return before if before and wire == before.wires[self._side] else self._ends[wire]

    def __contains__(self, wire: object) -> bool:
        if wire not in self._ends:
            return False
        end = self[str(wire)]
        return end is not self._cut and end.rounds is not self._cut


def _alike(nodes: list[NodeProto]) -> bool:
    return all((node.input[1:], node.attribute) == (nodes[0].input[1:], nodes[0].attribute) for node in nodes)


def _depth_first(outputs: list[Cut], earlier: dict[Cut, list[Cut]]) -> list[Cut]:
    """The cuts that lead to the outputs, with those of one branch next to each other."""
    done: dict[Cut, None] = {}
    pending = outputs[::-1]
    while pending:
        waiting = [cut for cut in earlier.get(pending[-1], ()) if cut not in done]
        if waiting:
            pending += waiting[::-1]
        else:
            done.setdefault(pending.pop())
    return list(done)
