"""Pairing ports by their types, and by the weights and operators that they are connected to. Nothing is run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import cached_property

import numpy as np

from ..errors import ValueUnavailable
from ..graph.grouping import grouped
from ..graph.records import SIDES, Node, Side, TensorId
from .by_name import unique_pairs
from .interface import Interface, Port, can_stand_for
from .pairing import Pairing, Partner, Partners, overruled

_LARGEST_WEIGHT = 1 << 20
"""In elements. Reading larger weights takes long, and small ones such as biases tell as much."""

_USUAL = {"weight", "operator", "port"}
"""Kinds of features. The sizes of matrices are another, which says less but outlives quantisation."""

Features = dict[tuple[Hashable, ...], int]
"""For each feature, such as a weight, the ports that are connected to it, as a bit for each position."""


class Structure:
    """What the graphs of two models say about their ports. Weights are read only when a question needs them."""

    def __init__(self, a: Interface, b: Interface) -> None:
        self._a, self._b = a, b
        self._graphs = _Connections(a), _Connections(b)

    def corrected(self, pairing: Pairing) -> Pairing:
        """The pairing, with the ports exchanged whose types or connections contradict it."""
        for side in SIDES:
            count = len(self._b.ports[side]) - sum(port.has_default for port in self._b.ports[side])
            if count > 1 or (side == "input" and len(self._a.required) > 1):
                partners = pairing.partners[side]
                defaults = {at: each for at, each in partners.items() if self._b.ports[side][each[0]].has_default}
                pairs = self._by_type(*self._ports(side)) | self._connected[side]
                # Only contradictions count here, as an output with no partner may have a namesake inside the model.
                taken = {partner.position for partner in partners.values()}
                findings = {at: Partner(to, "structure") for at, to in pairs.items() if at in partners or to in taken}
                findings = {at: each for at, each in findings.items() if at not in defaults}
                pairing = pairing.having(side, overruled(partners, _one_to_one(findings), count + len(defaults)))
        return pairing

    def completed(self, pairing: Pairing) -> Pairing:
        """The pairing, with a partner for each input that can have one. Position decides where nothing else does."""
        pairing = pairing.completed("input", self._by_type(*self._free(pairing)).items())
        if all(free := self._free(pairing)):
            pairing = pairing.completed("input", self._by_connections(pairing, *free).items())
            pairing = pairing.completed("input", self._by_type(*self._free(pairing)).items())
        return pairing.having("input", pairing.partners["input"] | self._by_position(*self._free(pairing)))

    def _by_position(self, lefts: list[Port], rights: list[Port]) -> Partners:
        """Pair each input of a with the first free one of b that its type can stand for."""
        found, rights, is_sole = {}, list(rights), len(lefts) == len(rights) == 1
        for left in lefts:
            fitting = (right for right in rights if can_stand_for(self._a.type(left), self._b.type(right)))
            if right := next(fitting, rights[0] if is_sole else None):
                rights.remove(right)
                found[left.position] = Partner(right.position, "structure" if is_sole else "position")
        return found

    def _ports(self, side: Side) -> tuple[list[Port], list[Port]]:
        """a's and b's. An input that nothing reads has no structure."""
        return (self._a.used, self._b.used) if side == "input" else (self._a.ports[side], self._b.ports[side])

    def _free(self, pairing: Pairing) -> tuple[list[Port], list[Port]]:
        """The inputs of a and of b that are read, and have no partner."""
        rights = pairing.tensors("input")
        lefts = set(rights.values())
        return [p for p in self._a.used if p.ref not in lefts], [p for p in self._b.used if p.ref not in rights]

    def _by_type(self, lefts: list[Port], rights: list[Port]) -> dict[int, int]:
        """The ports whose types fit each other's, and no other port's."""
        mine, theirs = grouped(lefts, self._a.type), grouped(rights, self._b.type)
        fits = [(left, right) for left in mine for right in theirs if can_stand_for(left, right)]
        by_left, by_right = grouped(fits, lambda fit: fit[0]), grouped(fits, lambda fit: fit[1])
        return {
            mine[left][0].position: theirs[right][0].position
            for left, right in fits
            if len(by_left[left]) == len(by_right[right]) == len(mine[left]) == len(theirs[right]) == 1
        }

    def _by_connections(self, pairing: Pairing, lefts: list[Port], rights: list[Port]) -> dict[int, int]:
        """Inputs by their usual features, and then by each kind alone."""
        outputs, found = pairing.positions("output") | self._connected["output"], dict[int, int]()
        for kinds in (_USUAL, {"weight"}, {"size"}, {"port"}):
            taken = set(found.values())
            free = [port for port in lefts if port.position not in found], [p for p in rights if p[0] not in taken]
            found |= self._alike("input", *free, outputs, kinds)
        return found

    @cached_property
    def _connected(self) -> dict[Side, dict[int, int]]:
        """The pairs that connections give with no help from names. Each side's pairs are features of the other's."""
        found: dict[Side, dict[int, int]] = {side: {} for side in SIDES}
        for side, other in (SIDES[::-1], SIDES, SIDES[::-1]):
            ports = self._ports(side)
            by_sizes, alike = self._alike(side, *ports, {}, {"size"}), self._alike(side, *ports, found[other], _USUAL)
            taken = set(alike.values())
            found[side] = {at: to for at, to in by_sizes.items() if to not in taken} | alike
        return found

    def _alike(
        self, side: Side, lefts: list[Port], rights: list[Port], opposite: dict[int, int], kinds: set[str]
    ) -> dict[int, int]:
        """The ports that alone have the same features, and fitting types. `opposite` pairs the other side's ports.

        A feature counts only if both models have it, so a weight that was changed or folded is simply no evidence.
        """
        mine = self._graphs[0].features(side, {at: at for at in opposite})
        theirs = self._graphs[1].features(side, {to: at for at, to in opposite.items()})
        shared = [key for key in mine if mine[key] and theirs.get(key) and key[0] in kinds]
        masks = list({(mine[key], theirs[key]) for key in shared})
        labelled = (_labels([pair[which] for pair in masks], ports) for which, ports in enumerate((lefts, rights)))
        pairs = unique_pairs(*labelled) if masks and len(lefts) + len(rights) > 2 else []
        return {x.position: y.position for x, y in pairs if can_stand_for(self._a.type(x), self._b.type(y))}


def _labels(masks: list[int], ports: list[Port]) -> list[tuple[bytes, Port]]:
    """Each port with its bit of every mask."""
    width = max([0, *(mask.bit_length() for mask in masks), *(port.position for port in ports)]) // 8 + 1
    packed = np.frombuffer(b"".join(mask.to_bytes(width, "little") for mask in masks), np.uint8).reshape(-1, width)
    bits = np.unpackbits(packed, axis=1, bitorder="little")
    return [(bits[:, port.position].tobytes(), port) for port in ports]


def _one_to_one(findings: Partners) -> Partners:
    claims = grouped(findings, lambda at: findings[at].position)
    return {at: partner for at, partner in findings.items() if len(claims[partner.position]) == 1}


class _Connections:
    """For each tensor of a main graph, the inputs that it comes from and the outputs that it leads to."""

    def __init__(self, interface: Interface) -> None:
        self._interface, self._network = interface, interface.network

    def features(self, side: Side, opposite: dict[int, int]) -> Features:
        """The features of one side's ports. The other side's ports in `opposite` are features too, by these labels."""
        ports, masks = self._interface.ports["output" if side == "input" else "input"], self._masks[side]
        reached: Features = {("port", label): masks[ref] for at, label in opposite.items() if (ref := ports[at].ref)}
        return {**self._features[side], **reached}

    @cached_property
    def _features(self) -> dict[Side, Features]:
        found: dict[Side, Features] = {side: defaultdict(int) for side in SIDES}
        for node in self._nodes:
            for ref, feature in self._features_of(node):
                for side in SIDES:
                    found[side][feature] |= self._masks[side].get(ref, 0)
        return found

    def _features_of(self, node: Node) -> Iterator[tuple[TensorId, tuple[Hashable, ...]]]:
        info = self._network.op_info(node)
        for ref in node.refs:
            if node.kind == "constant":
                sizes = sorted(dim for dim in self._network.slot(ref).shape or () if isinstance(dim, int) and dim > 1)
                if len(sizes) > 1:
                    yield ref, ("size", *sizes)
                if math.prod(sizes) <= _LARGEST_WEIGHT and (digest := self._digest(ref)):
                    yield ref, ("weight", digest)
            # Converters add and drop changes of layout, but a split keeps the order of its parts.
            elif node.kind == "op" and not info.passes_through and (info.family != "layout" or len(node.outputs) > 1):
                yield ref, ("operator", info.meaning, ref[1])

    def _digest(self, ref: TensorId) -> Hashable:
        """Equal for weights that have the same numbers in float16, in any layout. None if it is no such weight."""
        if "float" in (self._network.slot(ref).dtype or ""):
            with suppress(ValueUnavailable), np.errstate(all="ignore"):
                bits = np.asarray(self._interface.model.constant(ref)).astype(np.float16).ravel().view(np.uint16)
                return bits.size, int(bits.sum(dtype=np.uint64)), int(np.square(bits, dtype=np.uint64).sum())
        return None

    @cached_property
    def _nodes(self) -> list[Node]:
        return self._network.in_order(self._network.main)

    @cached_property
    def _masks(self) -> dict[Side, dict[TensorId, int]]:
        """For each tensor, the ports of each side that it is connected to. A weight has the inputs that it meets."""
        network = self._network
        inputs, outputs = defaultdict[TensorId, int](int), defaultdict[TensorId, int](int)
        for masks, ports in ((inputs, self._interface.required), (outputs, self._interface.ports["output"])):
            for port in ports:
                if port.ref:
                    masks[port.ref] |= 1 << port.position
        # An exporter reads a shape from any tensor that has it.
        needs = [(node, [] if network.op_info(node).reads_shape else network.needs(node)) for node in self._nodes]
        for node, sources in needs:
            for source in sources:
                for ref in node.refs:
                    inputs[ref] |= inputs[source]
        varying = {ref for ref, mask in inputs.items() if mask}
        for node, sources in reversed(needs):
            for source in sources:
                for ref in node.refs:
                    outputs[source] |= outputs[ref]
                    inputs[source] |= 0 if source in varying else inputs[ref]
        return {"input": inputs, "output": outputs}
