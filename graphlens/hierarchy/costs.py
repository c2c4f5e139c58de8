"""What nodes cost: parameters, multiply-accumulates, memory and time.

Scalars, int64 and bool constants, and int32 ones that are not quantised weights or biases, are no parameters. Batch
statistics and stored tables are. A bias adds no MACs, so ResNet-50 at 224 by 224 has 4,089,184,256.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple, get_args

from ..graph import macs
from ..graph.macs import MacRule
from ..graph.network import Network
from ..graph.operators import MEANINGS, OpInfo
from ..graph.reach import reached
from ..graph.records import Node, TensorId, Type
from .group import Group
from .inlined import is_weight
from .tree import GroupTree

Measure = Literal["parameters", "macs", "memory", "time"]
MEASURES: tuple[Measure, ...] = get_args(Measure)

_BITS = re.compile(r"\d+")


class Weights(NamedTuple):
    """The size of a set of weights: how many numbers, and how many bytes they are stored in."""

    parameters: int
    bytes: int


class Costs:
    """The costs of one model's nodes, worked out on demand. A cost that is not known is None, and so is a sum of it.

    `inlined` is a tree's. `types` gives tensors' types, and `executions` how often a tensor was computed; both come
    from the file unless there is a run. `seconds` comes from a profile. `basis` says what such costs were measured on,
    as in "on generated inputs", if a reader should know.
    """

    def __init__(
        self,
        network: Network,
        inlined: Mapping[int, str],
        types: Callable[[TensorId], Type] | None = None,
        executions: Callable[[TensorId], int | None] | None = None,
        seconds: Mapping[int, float] | None = None,
        basis: str = "",
    ) -> None:
        self.basis = basis
        self._network, self._inlined, self._executions, self._seconds = network, inlined, executions, seconds
        self._types = types or (lambda ref: network.slot(ref).type)
        self.node_macs = cache(self._node_macs)
        self.output_bytes = cache(self._output_bytes)
        self._weights_of = cache(self._read_weights)
        self._totals: dict[tuple[Measure, GroupTree, range], float | None] = {}

    def total(self, measure: Measure, nodes: list[int]) -> float | None:
        """Return one measure of these nodes together. Memory is their weights and all their outputs."""
        match measure:
            case "parameters":
                return self.weights(nodes).parameters
            case "macs":
                return self.macs(nodes)
            case "memory":
                return _sum([self.weights(nodes).bytes, *map(self.output_bytes, nodes)])
            case "time":
                return None if self._seconds is None else sum(self._seconds.get(node, 0.0) for node in nodes)

    def of_group(self, measure: Measure, tree: GroupTree, group: Group) -> float | None:
        """Return the `total` of a group's nodes. It is kept, since every picture asks again."""
        if (key := (measure, tree, group.span)) not in self._totals:  # A group often has the nodes of its only child.
            self._totals[key] = self.total(measure, tree.nodes(group))
        return self._totals[key]

    def weights(self, nodes: Iterable[int]) -> Weights:
        """Return the size of the weights that these nodes read. A shared one counts once."""
        found = {weight: size for node in nodes for weight, size in self._weights_of(node)}
        return Weights(sum(size.parameters for size in found.values()), sum(size.bytes for size in found.values()))

    def macs(self, nodes: Iterable[int]) -> int | None:
        return _sum(map(self.node_macs, nodes))

    @cached_property
    def need_a_run(self) -> bool:
        """Whether some cost depends on a size, or on a number of iterations, that is not known."""
        network = self._network
        return len(self._calls) < len(network.graphs) or any(self.output_bytes(n.id) is None for n in network.nodes)

    def _output_bytes(self, node: int) -> int | None:
        """Return the size of an operator's outputs in one execution."""
        record = self._network.nodes[node]
        sizes = (_size(self._types(ref)) for ref in record.refs if record.kind == "op")
        return _sum(size and size.bytes for size in sizes)

    def _node_macs(self, number: int) -> int | None:
        node = self._network.nodes[number]
        if (rule := self._mac_rule(node)) is None:
            return 0
        times = self._executions(node.refs[0]) if self._executions and node.graph and node.outputs else None
        times = self._calls.get(node.graph) if times is None else times
        once = macs.count(rule, node, lambda ref: self._types(ref)[1]) if times else times
        return once and times and once * times

    def _mac_rule(self, node: Node) -> MacRule | None:
        """Return None for a node that multiplies nothing itself. A function's products count in its body."""
        network, info = self._network, self._network.op_info(node)
        if node.kind != "op" or any(network.graphs[body].owner is None for body in node.bodies):
            return None
        if node.bodies or info != OpInfo(meaning=info.meaning) or info.meaning in MEANINGS:
            return info.macs
        sources = (use.source for use in node.inputs.values() if use.source)
        constants = (network.slot(ref).shape for ref in sources if network.nodes[ref[0]].kind == "constant")
        return macs.unknown if macs.may_multiply(node.op, constants) else None

    @cached_property
    def _calls(self) -> dict[int, int]:
        """How often each graph runs, for those where the file says: the main one, and functions that it calls."""
        network, calls, unknown = self._network, {0: 1}, set[int]()
        for node in network.nodes:
            for body in node.bodies:
                if node.graph == 0 and len(node.bodies) == 1 and network.graphs[body].owner is None:
                    calls[body] = calls.get(body, 0) + 1
                else:
                    unknown.add(body)
        return {graph.id: calls.get(graph.id, 0) for graph in network.graphs if graph.id not in unknown}

    def _read_weights(self, number: int) -> list[tuple[int, Weights]]:
        """Return the weights that a node reads, directly or through inlined nodes, each by the node that holds it."""
        network, node = self._network, self._network.nodes[number]
        is_layer = network.op_info(node).family in ("layer", "summary") and node.kind == "op"
        found = []
        for ref in (use.source for use in node.inputs.values() if use.source):
            if self._inlined.get(ref[0]) == "shape":
                continue
            behind = reached([ref[0]], self._derived_from) if self._inlined.get(ref[0]) == "derived" else [ref[0]]
            for source in map(network.nodes.__getitem__, behind):
                if size := self._stored(source, is_layer and source.id == ref[0]):
                    found.append((self._holder(source), size))
        return found

    def _derived_from(self, number: int) -> list[int]:
        return [ref[0] for ref in self._network.needs(self._network.nodes[number]) if ref[0] in self._inlined]

    def _stored(self, node: Node, feeds_a_layer: bool) -> Weights | None:
        """Return the size of the weight that a node stands for, if it does. Scalars and indices are no weights."""
        network = self._network
        if not node.outputs:
            return None
        dtype, shape = type = network.slot(node.refs[0]).type
        # Models whose weights were stripped fill them in, and TensorFlow's read them from variables.
        is_filled = feeds_a_layer and node.id in self._inlined and network.op_info(node).meaning == "fill"
        if not shape or not (node.kind == "constant" or is_filled or self._holder(node) != node.id):
            return None
        if dtype == "int32" and not network.slot(node.refs[0]).quantization:
            readers = (network.op_info(network.nodes[reader]) for reader in network.consumers(node.refs[0]))
            return _size(type) if any(op.macs or op.meaning == "dequantize" for op in readers) else None
        return None if dtype in ("int64", "bool") else _size(type)

    def _holder(self, node: Node) -> int:
        """Return the variable that a node reads or, if it reads none, the node."""
        first = node.inputs.get(0)
        source = self._network.nodes[first.source[0]] if first and first.source and len(node.inputs) == 1 else node
        return source.id if source.kind != "constant" and is_weight(source) else node.id


@lru_cache(maxsize=4096)
def _size(type: Type) -> Weights | None:
    dtype, shape = type
    sizes = [size for size in shape or () if isinstance(size, int) and size >= 0]
    bits = _BITS.search("8" if dtype == "bool" else dtype or "")
    if shape is None or len(sizes) < len(shape) or not bits or "<" in (dtype or ""):
        return None
    return Weights(count := math.prod(sizes), (count * int(bits[0]) + 7) // 8)


def _sum(values: Iterable[int | None]) -> int | None:
    total = 0
    for value in values:
        if value is None:
            return None
        total += value
    return total
