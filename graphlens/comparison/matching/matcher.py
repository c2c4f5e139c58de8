"""Finding which tensor of one model is which of the other. Stronger evidence always goes first."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

from ...graph.bulk import in_bulk
from ...graph.reach import reached
from ...graph.records import SIDES, Node, TensorId
from ...ports.pairing import Pairing
from ..compared_model import ComparedModel
from .by_name import Pair, extent, leftover_pairs, name_pairs
from .by_origin import is_export, origin_pairs, origins_differ
from .by_value import CLOSE, EQUAL, value_pairs
from .counterparts import weight_pairs
from .frontier import ALIKE, SAME, SAME_SIZE, Frontier
from .fusion import closest_ends, differ_in_readers, has_matched_view
from .matching import Matching
from .namesakes import alike_namesakes, folded_namesakes, is_doubtful
from .parts import part_weight_pairs
from .refutation import refuted

_MAX_SKIPPED = 10
_SLIGHT, _ANY = range(2)
"""The nodes to step over: first those that converters often insert or fuse, and only in the end any."""


def match(a: ComparedModel, b: ComparedModel, ports: Pairing, *, weights: bool = True) -> Matching:
    """Align two models from their paired `ports` on, using their runs' values where names and structure do not tell.

    Without `weights`, the constants that are left over are not paired by value, which takes long for large ones.
    """
    matcher = _Matcher(a, b, ports)
    matcher.match()
    if weights:
        matcher.match_weights()
    return matcher.matching


class _Matcher:
    """Fills in a `Matching`. Tensors that count as the same share a class, and nodes are matched by their inputs'."""

    def __init__(self, a: ComparedModel, b: ComparedModel, ports: Pairing) -> None:
        self.a, self.b = self._sides = a, b
        self.matching = found = Matching(a, b, ports)
        self.across_formats, self.how, self.partners, self.classes = (
            found.across_formats,
            found.how,
            found.partners,
            found.classes,
        )
        self._numbers = count()
        self._frontier = Frontier(self._sides, self.across_formats)
        self._waking = {(which, node.id): node for which, side in enumerate(self._sides) for node in side.nodes}
        self._awaited: dict[tuple[int, int], list[TensorId]] = {}
        """For each node, inputs that may still lack a class. With these, a wide node is not scanned once per input."""
        self._to_trace: deque[Pair] = deque()
        self._traced: set[tuple[int, int]] = set()
        self._skippable: tuple[deque[tuple[int, Node]], deque[tuple[int, Node]]] = (deque(), deque())
        self._doubted: set[Pair] = set()
        self._skips: dict[tuple[int, TensorId], int] = {}

    def _match_ports(self) -> None:
        """Outputs that kept their places are matched later, since a converter may have added nodes before them."""
        ports = self.matching.ports
        for side in SIDES if ports.reorders_outputs else SIDES[:1]:
            for row in ports.rows[side]:
                if row.a and row.b and row.a.ref and row.b.ref and not (row.a.has_default and row.b.has_default):
                    how = row.evidence if row.evidence in ("name", "value") else "structure"
                    self._accept_ports((row.a.ref, row.b.ref), str(how))
        self._accept(((left, right) for right, left in ports.weights.items()), "name")

    def _accept_ports(self, pair: Pair, how: str) -> None:
        """If only one of two outputs comes through a conversion, such as a dequantiser, the partner is before that."""
        inner = self.a.unconverted(pair[0]), self.b.unconverted(pair[1])
        is_free = all(
            self._sides[at].node(ref).kind == "op" and ref not in self.partners[at] for at, ref in enumerate(inner)
        )
        if is_free and (inner[0] == pair[0]) != (inner[1] == pair[1]):
            self._pair(*inner, how, number := next(self._numbers))
            for which, ref in enumerate(pair):
                self._classify(which, ref, number)
        else:
            self._accept([pair], how)

    def _match_names(self) -> None:
        a, b = self._sides
        # An exporter's numbering drifts from the program's, so there a shared name can be chance.
        named = [pair for pair in name_pairs(a, b) if not origins_differ(a, b, pair)]
        self._doubted = {pair for pair in named if is_doubtful(a, b, pair)}
        for pair, ends in folded_namesakes(a, b, named):
            if pair[0] not in self.partners[0] and pair[1] not in self.partners[1]:
                self._accept([ends], "structure")
                self.matching.unfused[ends[1]] = pair
        self._accept((pair for pair in named if pair not in self._doubted), "name")

    @in_bulk()
    def match(self) -> None:
        self._match_ports()
        self._accept(origin_pairs(self.a, self.b), "origin")  # Not checked by value, which a fault upstream spoils.
        self._match_names()
        steps: list[Callable[[], bool]] = [
            partial(self._forward, SAME),
            _once(self._outputs_by_value),
            _once(partial(self._results_by_value, EQUAL)),
            # Across formats, like operators need not give the same tensor, so there values are the better evidence.
            _once(lambda: self._results_by_value(CLOSE) if self.across_formats else None),
            _once(lambda: self._accept(alike_namesakes(self.a, self.b, self._doubted), "structure")),
            partial(self._forward, ALIKE),
            partial(self._skip, _SLIGHT),
            self._backward,
            _once(self._remaining_outputs),
            _once(lambda: None if self.across_formats else self._results_by_value(CLOSE)),
            # An exporter makes several nodes of one operator, and those between have no counterpart of any size.
            lambda: not is_export(self.a, self.b) and self._forward(SAME_SIZE),
            partial(self._skip, _ANY),
        ]
        while any(step() for step in steps):
            pass
        for left, right in refuted(self.matching):
            del self.how[left, right], self.partners[0][left], self.partners[1][right]
            del self.classes[0][left], self.classes[1][right]
            self.matching.unfused.pop(right, None)

    def match_weights(self) -> None:
        results = [pair for pair in self.how if self.across_formats and self.b.node(pair[1]).kind == "op"]
        for pair in results:
            self._accept(part_weight_pairs(self.a, self.b, pair, self.partners), "structure")
        for left, right in [] if self.across_formats else list(self.how):
            if self.b.node(right).op != self.a.node(left).op and self.b.node(right).kind == "op":
                weights = weight_pairs(self.a, self.b, self.a.node(left), self.b.node(right))
                self._accept((pair for pair in weights if pair[1] in self.b.model.encodings), "structure")
        self._by_value(self._free(self.a.refs("constant"), self.b.refs("constant")), EQUAL)

    def _accept(self, pairs: Iterable[Pair], how: str) -> None:
        for left, right in pairs:
            if left not in self.partners[0] and right not in self.partners[1]:
                self._pair(left, right, how, next(self._numbers))

    def _pair(self, left: TensorId, right: TensorId, how: str, number: int) -> None:
        self.how[left, right] = how
        self.partners[0][left], self.partners[1][right] = right, left
        self._to_trace.append((left, right))
        for which, ref in enumerate((left, right)):
            self._frontier.remove(which, self._sides[which].node(ref))
            self._skips.pop((which, ref), None)
            self._classify(which, ref, number)
        bodies = [
            {side.network.graphs[g].role: side.network.graphs[g] for g in side.node(ref).bodies}
            for side, ref in zip(self._sides, (left, right), strict=True)
        ]
        for role in bodies[0].keys() & bodies[1].keys():
            ports = zip(bodies[0][role].inputs, bodies[1][role].inputs, strict=False)
            self._accept(((x.source, y.source) for x, y in ports if x.source and y.source), "structure")

    def _classify(self, which: int, ref: TensorId, number: int) -> None:
        """The class goes with the tensor into a function, and out of it."""
        side, taken = self._sides[which], self.partners[which]

        def aliases(ref: TensorId) -> list[TensorId]:
            return [alias for alias in side.flow.aliases.get(ref, ()) if alias not in taken]

        for same in sorted(reached([ref], aliases)) if ref in side.flow.aliases else [ref]:
            self.classes[which][same] = number
            self._waking |= {(which, node): side.network.nodes[node] for node in side.network.consumers(same)}

    def _free(self, left: Iterable[TensorId], right: Iterable[TensorId]) -> tuple[list[TensorId], list[TensorId]]:
        mine, theirs = self.partners
        return [ref for ref in left if ref not in mine], [ref for ref in right if ref not in theirs]

    def _is_open(self, which: int, node: Node) -> bool:
        return node.kind == "op" and bool(node.outputs) and not any(ref in self.partners[which] for ref in node.refs)

    def _is_ready(self, which: int, node: Node) -> bool:
        side = self._sides[which]
        if (awaited := self._awaited.get((which, node.id))) is None:
            sources = (use.source for use in node.inputs.values())
            awaited = self._awaited[which, node.id] = [ref for ref in sources if ref and not side.is_fixed(ref)]
        while awaited and awaited[-1] in self.classes[which]:
            awaited.pop()
        return not awaited

    def _input_classes(self, which: int, node: Node) -> dict[int, int | None] | None:
        """By slot, of the inputs that are not constants. None while one that the model's inputs reach has no class."""
        side, classes = self._sides[which], dict[int, int | None]()
        for slot, use in node.inputs.items():
            if use.source is None:
                return None
            if side.node(use.source).kind != "constant" and not self._stands_for_weight(which, use.source):
                classes[slot] = self.classes[which].get(use.source)
                if classes[slot] is None and not side.is_fixed(use.source):
                    return None
        return classes

    def _stands_for_weight(self, which: int, ref: TensorId) -> bool:
        """Whether it is an input that is a constant in the other model."""
        partner = self.partners[which].get(ref) if self._sides[which].node(ref).kind == "input" else None
        return partner is not None and self._sides[1 - which].node(partner).kind == "constant"

    def _sole_input_class(self, which: int, node: Node, classes: dict[int, int | None] | None) -> int | None:
        """For a node that could be stepped over: it has one input, weights aside, and is no call that we see into."""
        side = self._sides[which]
        if classes is None or node.id in side.flow.calls:
            return None
        varying = {classes[slot] for slot in classes if (ref := node.inputs[slot].source) and not side.is_fixed(ref)}
        numbers = varying or set(classes.values())
        return numbers.pop() if len(numbers) == 1 else None

    def _forward(self, level: int) -> bool:
        """Nodes that do the same to matched inputs give matching outputs."""
        waking, self._waking = self._waking, {}
        for (which, _), node in waking.items():
            if (
                self._is_ready(which, node)
                and self._is_open(which, node)
                and (classes := self._input_classes(which, node)) is not None
            ):
                side, other = self._sides[which], self._sides[1 - which]
                if not (self.across_formats and has_matched_view(side, other, node.refs[0], self.partners[which])):
                    self._frontier.add(which, node, classes)
                info = side.network.op_info(node)
                # An export rebuilds masks and positions from sizes. Stepping over those would take them for the input.
                is_size = info.reads_shape and is_export(self.a, self.b)
                if not is_size and self._sole_input_class(which, node, classes) is not None:
                    is_slight = info.passes_through or (self.across_formats and info.fusible)
                    self._skippable[_SLIGHT if is_slight else _ANY].append((which, node))
        if (found := self._frontier.take(level)) is None:
            return False
        twins = [[side.network.nodes[node] for node in nodes] for side, nodes in zip(self._sides, found, strict=True)]
        for slot in twins[0][0].outputs:
            number = next(self._numbers)
            left, right = ([(node.id, slot) for node in nodes if slot in node.outputs] for nodes in twins)
            for pair in zip(left, right, strict=False):
                may_be_fused = (
                    self.a.run and level != SAME and (self.across_formats or differ_in_readers(self.a, self.b, pair))
                )
                ends = closest_ends(self.a, self.b, pair, self.partners) if may_be_fused else pair
                if ends[1] in self.partners[1]:
                    self._classify(0, ends[0], self.classes[1][ends[1]])
                    continue
                if ends != pair:
                    self.matching.unfused[ends[1]] = pair
                if ends[0] in self.partners[0]:
                    self.matching.doubles[ends[1]] = ends[0]
                    self._classify(1, ends[1], self.classes[0][ends[0]])
                else:
                    self._pair(*ends, "structure", number)
            for which, spare in enumerate((left[len(right) :], right[len(left) :])):
                for ref in spare:
                    self._classify(which, ref, number)
        for which, nodes in enumerate(twins):
            for node in nodes:
                self._frontier.remove(which, node)
        return True

    def _backward(self) -> bool:
        """Matched outputs of the same operator come from matching inputs."""
        before = len(self.how)
        while self._to_trace and len(self.how) == before:
            left, right = self._to_trace.popleft()
            mine, theirs = self.a.node(left), self.b.node(right)
            if (mine.id, theirs.id) in self._traced or left[1] != right[1]:
                continue
            self._traced.add((mine.id, theirs.id))
            siblings = (((mine.id, slot), (theirs.id, slot)) for slot in mine.outputs if slot in theirs.outputs)
            is_layout = self.a.network.op_info(mine).family == "layout" and len(mine.outputs) == len(theirs.outputs)
            if is_layout and self.a.meaning(left) == self.b.meaning(right):  # A split is one in any format.
                self._accept(siblings, "structure")
            if mine.op != theirs.op or mine.inputs.keys() != theirs.inputs.keys():
                continue
            sources = [(use.source, theirs.inputs[slot].source) for slot, use in mine.inputs.items()]
            unpaired = [
                (x, y) for x, y in sources if x and y and x not in self.partners[0] and y not in self.partners[1]
            ]
            ops = [(self.a.node(x).op, self.b.node(y).op) for x, y in unpaired]
            if not self.a.network.op_info(mine).commutative or len(set(ops)) == len(ops):
                self._accept((pair for pair, (x, y) in zip(unpaired, ops, strict=True) if x == y), "structure")
            self._accept(siblings, "structure")
        return len(self.how) > before

    def _skip(self, queue: int) -> bool:
        """Take a node for inserted, or for part of a fused one, so that what follows it can match again."""
        while self._skippable[queue]:
            which, node = self._skippable[queue].popleft()
            number = self._sole_input_class(which, node, self._input_classes(which, node))
            if number is None or not self._is_open(which, node) or node.refs[0] in self.classes[which]:
                continue
            depth = 1 + max(self._skips.get((which, ref), 0) for ref in self._sides[which].network.needs(node))
            if depth <= _MAX_SKIPPED:
                self._skips[which, node.refs[0]] = depth
                self._classify(which, node.refs[0], number)
                return True
        return False

    def _by_value(self, free: tuple[list[TensorId], list[TensorId]], limit: float) -> None:
        if self.a.run and self.b.run and all(free):
            self._accept(value_pairs(self.a, self.b, *free, limit), "value")

    def _results_by_value(self, limit: float) -> None:
        self._by_value(self._free(self.a.refs("op"), self.b.refs("op")), limit)

    def _outputs_by_value(self) -> None:
        """Before the rest, or an output's equal further up would take its partner."""
        self._by_value(self._free(self.a.network.output_positions, self.b.network.output_positions), EQUAL)

    def _remaining_outputs(self) -> None:
        a, b = self._sides
        outputs = a.network.output_positions, b.network.output_positions
        namesakes = (pair for pair in sorted(self._doubted) if pair[0] in outputs[0] and pair[1] in outputs[1])
        self._accept(namesakes, "name")
        self._by_value(self._free(*outputs), CLOSE)
        self._accept(leftover_pairs(a, b, *self._free(*outputs), extent), "structure")


def _once(step: Callable[[], None]) -> Callable[[], bool]:
    """A step that looks at the whole graph, and so is taken only the first time that it is reached."""
    pending = [step]

    def take() -> bool:
        if taken := bool(pending):
            pending.pop()()
        return taken

    return take
