"""The tensors that onnxruntime's last optimisation level keeps in blocks of channels (NCHWc), under names of its own.

Which tensor such a name stands for is told by its readers. Its producer would not tell, since that takes in the
additions and activations after it, but a reader still gets what it got at the level below.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from typing import Iterator

from ...formats.wire import encode
from ..onnx.program import Instruction, Program
from .optimized import first_size, integer_attribute, node_name

_DOMAIN = "com.microsoft.nchwc"
_SUFFIXES = ("_nchwc", "_bn_nchwc")
"""A blocked node is named after the output of the node that it replaces, with one of these."""
_SUM = 3
"""The input that a blocked Conv adds to its result."""
_INT = 2


def has_blocked_nodes(program: Program) -> bool:
    return any(node.domain == _DOMAIN for node in program.main.instructions)


def with_plain_copies(blocked: Program, plain: Program) -> Program:
    """The program, with a node that copies each blocked tensor to keep into the usual layout, under its own name.

    `plain` is the same model at the level below, which has no blocked layout.
    """
    nodes, tensors, instructions = blocked.main.instructions, _BlockedTensors(blocked, plain), []
    present = {*blocked.feeds, *blocked.constants, *(tensor for node in nodes for tensor in node.writes)}
    for node in nodes:
        instructions.append(node)
        for tensor in filter(tensors.channels.__contains__, node.writes):
            if (name := tensors.name(tensor)) in blocked.keep and name not in present:
                present.add(name)
                instructions.append(_plain_copy(tensor, name, tensors.channels[tensor]))
    return dataclasses.replace(blocked, main=dataclasses.replace(blocked.main, instructions=instructions))


class _BlockedTensors:
    def __init__(self, blocked: Program, plain: Program) -> None:
        self._constants = plain.constants
        self._producers = {tensor: node for node in plain.main.instructions for tensor in node.writes}
        self._readers: dict[str, list[Instruction]] = defaultdict(list)
        for node in plain.main.instructions:
            for tensor in node.reads:
                self._readers[tensor].append(node)
        self._names: dict[str, set[str]] = defaultdict(set)
        for node in reversed(blocked.main.instructions):
            for tensor, name in self._former_arguments(node):
                self._names[tensor].add(name)
        self.channels: dict[str, int] = {}
        """Without the padding of the last block. They come from the weights, since an annotation may be wrong."""
        for node in blocked.main.instructions:
            if count := self._channels_of(node):
                self.channels.update((tensor, count) for tensor in node.writes[:1] if tensor not in self._producers)

    def name(self, tensor: str) -> str:
        """The plain tensor that a blocked one holds, if its readers agree on that."""
        return min(self._names[tensor]) if len(self._names[tensor]) == 1 and tensor not in self._producers else ""

    def _replaced(self, node: Instruction) -> Instruction | None:
        """The plain node that a blocked convolution, pooling or upsampling began as."""
        stems = (node_name(node)[: -len(suffix)] for suffix in _SUFFIXES if node_name(node).endswith(suffix))
        found = [self._producers[stem] for stem in stems if stem in self._producers]
        return found[0] if len(found) == 1 else None

    def _former_arguments(self, node: Instruction) -> Iterator[tuple[str, str]]:
        """Arguments of the node, each with the plain tensor that stood in its place."""
        if node.domain != _DOMAIN:  # An Add, a Concat or an activation works in either layout, and stays.
            former = self._producers.get(self.name(node.writes[0])) if node.writes else None
            if former and (former.op, len(former.arguments)) == (node.op, len(node.arguments)):
                yield from zip(node.arguments, former.arguments)
        elif node.op == "ReorderOutput":
            if not integer_attribute(node, "channels_last"):
                yield node.arguments[0], node.writes[0]
        elif former := self._replaced(node):
            yield node.arguments[0], former.arguments[0]
            result = former.writes[0]
            if [(each.op in ("Add", "Sum"), len(each.arguments)) for each in self._readers[result]] == [(True, 2)]:
                yield from zip(node.arguments[_SUM:], (w for w in self._readers[result][0].arguments if w != result))

    def _channels_of(self, node: Instruction) -> int:
        """0 if that is not known."""
        if (node.domain, node.op) == (_DOMAIN, "Conv"):
            former = self._replaced(node)
            weight = self._constants.get(former.arguments[1]) if former else None
            return first_size(weight) if weight else 0
        counts = [self.channels.get(tensor, 0) for tensor in node.arguments[: None if node.op == "Concat" else 1]]
        return sum(counts) if all(counts) else 0


def _plain_copy(tensor: str, name: str, channels: int) -> Instruction:
    op, attribute = "ReorderOutput", encode(1, "channels") + encode(3, channels) + encode(20, _INT)
    proto = encode(1, tensor) + encode(2, name) + encode(4, op) + encode(5, attribute) + encode(7, _DOMAIN)
    return Instruction((-1,), op, _DOMAIN, op, [tensor], [tensor], [name], proto)
